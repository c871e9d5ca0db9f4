"""What a push to main costs while 300 pull requests are open."""

import pytest
from busy_forge import armed, busy_forge
from many_pulls import cost_of_push, with_many_pulls


@pytest.fixture
def forge(tmp_path):
    with busy_forge(tmp_path) as forge:
        yield forge


def test_a_push_is_planned_twice_and_only_the_pull_requests_that_it_reaches_cost_requests(forge, tmp_path):
    with with_many_pulls(forge, tmp_path, reached=10, apart=290) as server:
        documents = cost_of_push(forge, server, {"docs/a.md": "words"})
        header = cost_of_push(forge, server, armed("nothing"))
        again = cost_of_push(forge, server, armed("less"))
    assert [cost.plans for cost in (documents, header, again)] == [2, 2, 2]
    assert [len(cost.outdated) for cost in (documents, header, again)] == [0, 10, 0]
    # Each that is outdated takes a look at its checks, and one post each for the target and the whole.
    assert [cost.of_pulls for cost in (documents, header, again)] == [0, 30, 0]
    assert all(cost.others <= 9 for cost in (documents, header, again))
