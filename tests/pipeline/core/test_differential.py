"""A short form of the differential benchmark: `ci --changed` beside typing every command."""

import pytest

from benchmarks.differential import new_world, try_edits
from benchmarks.differential.releases import release


@pytest.fixture(scope="module")
def npuci(tmp_path_factory):
    with release(tmp_path_factory.mktemp("release")) as npuci:
        yield npuci


@pytest.mark.parametrize("seed", range(10))  # one of each recipe
def test_npuci_is_green_exactly_where_the_typed_commands_pass(npuci, tmp_path, seed):
    world, edits = new_world(tmp_path / "world", seed, npuci)
    outcomes = list(try_edits(world, edits, seed, npuci))
    assert [outcome for outcome in outcomes if outcome.is_wrong] == []
    assert {outcome.by_hand for outcome in outcomes} >= {"passes", "fails"}
