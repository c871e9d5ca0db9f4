"""The speed gate as users meet it: a timing that looks slower is measured again beside the base."""

import pytest
from support.repo import Repo
from support.timed import ACCEPTED, timed_test

from npuci.config.load import load_config
from npuci.plan.accepted import newly_accepted
from npuci.repo.tree import Tree


@pytest.fixture
def repo(tmp_path):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"]}, quick=False)
    repo.write(timed_test())
    repo.configure(performance={"rounds": 3})
    repo.commit()
    return repo


def change(repo, line, status, *flags):
    repo.append(repo.kernel("add"), line)
    return repo.npuci("ci", "--changed", *flags).expect(status).job


def was_timed_again(job):
    return "compare" in [step["name"] for step in job["steps"]]


def test_only_a_timing_that_looks_slower_costs_more_and_it_fails_until_it_is_accepted(repo):
    repo.npuci("ci").expect(0)
    repo.git("switch", "-qc", "topic")
    assert not was_timed_again(change(repo, "// TIME 101", 0))

    slower = change(repo, "// TIME 104", 1)
    assert "test_speed: 100 µs → 104 µs (+4%)" in slower["message"]
    assert slower["tests"]["passed"] == 2
    again = repo.npuci(*slower["rerun"].split()[1:]).expect(1).job  # the tests' stored pass does not hide it
    assert again["message"] == slower["message"]

    repo.configure(performance={"rounds": 3, "accept": [ACCEPTED]})
    assert "It is exact now." in str(repo.npuci("ci", "--changed").expect(0).job["notes"])

    # It holds on main for the push that brings it, and for no later change.
    repo.commit()
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "--squash", "topic")
    repo.commit()
    on_main = repo.npuci("ci", "--changed", "--base", "HEAD~").expect(0).job
    assert on_main["rerun"].endswith(f"--changed --base {repo.git('rev-parse', 'HEAD~')}")
    repo.git("switch", "-qc", "later")
    assert "104 µs → 109 µs" in change(repo, "// TIME 109", 1)["message"]


def test_a_job_in_shards_with_no_history_is_compared_whole(repo):
    repo.set_step("test", shards=2, require="2 passed|checked", run="python -m pytest -s {tests} --junitxml={junit}")
    repo.commit()
    job = change(repo, "// TIME 105", 1)
    assert ("(+5%)" in job["message"], job["tests"]["passed"]) == (True, 2)


def test_the_base_clears_what_only_the_history_accuses(repo):
    repo.npuci("ci").expect(0)
    repo.append(repo.kernel("add"), "// TIME 120")
    repo.commit()
    job = change(repo, "// edited", 0)
    assert was_timed_again(job)
    assert "Slower" not in str(job["notes"])


@pytest.mark.parametrize("case", ["wall", "never", "same files"])
def test_what_is_never_timed_again(repo, case):
    repo.write(timed_test("wall" if case == "wall" else "cold"))
    repo.configure(performance={"gate": "never" if case == "never" else "compare"})
    repo.append(repo.kernel("add"))
    repo.commit()
    repo.append(*(("pipeline.yaml", "# edited") if case == "same files" else (repo.kernel("add"), "// TIME 200")))
    assert not was_timed_again(repo.npuci("ci", "--changed").expect(0).job)


@pytest.mark.parametrize(("fault", "words"), [("#error", "it does not build"), ("// TIME x", "gave no timings")])
def test_a_change_that_mends_the_base_is_not_held_up_by_it(repo, fault, words):
    repo.append(repo.kernel("add"), fault)
    repo.commit()
    repo.write({repo.kernel("add"): ""})
    assert words in str(change(repo, "// TIME 100", 0)["notes"])


def test_a_test_that_fails_when_it_is_timed_again_fails_the_job(repo):
    (path, text), mark = *timed_test().items(), repo.root.parent / "ran"
    repo.write({path: f"{text}    Path({str(mark)!r}).touch(exist_ok=False)\n"})
    job = change(repo, "// edited", 1)
    assert ("not when they ran again" in job["message"], job["tests"]["failed"]) == (True, 1)


@pytest.mark.parametrize(
    ("on_base", "new"),
    [
        ("version: 1\n", (0, 1)),
        ("\ufeffperformance:\r\n  accept: [{reason: 更准, up_to: 0.10, op: add, test: test_speed}]\r\n", (0,)),
        ("performance: [", ()),
        ("performance: {accept: 3}", ()),
    ],
)
def test_an_entry_is_new_only_if_the_base_is_known_to_lack_it(repo, on_base, new):
    repo.configure(performance={"accept": [ACCEPTED, ACCEPTED | {"reason": "更准"}]})
    pipeline = load_config(repo.root).pipeline
    repo.write({"pipeline.yaml": on_base})
    assert newly_accepted(pipeline, Tree.at(repo.root, repo.commit())) == new
