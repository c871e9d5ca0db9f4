"""What `assess` finds in a result, given the runs before it."""

import random
from dataclasses import replace

import pytest
from figures_support import accurate, assessor_of, job, record, run, timed

from npuci.analysis.news import current_findings
from npuci.analysis.verdict import judge
from npuci.nightly.summary import NightlySummary
from npuci.plan.requirement import NeededJob, Requirement
from npuci.report.dashboard.grid import read_grid
from npuci.results.diagnosis import Cause, Commit, Diagnosis
from npuci.results.findings import FindingKind
from npuci.results.known_failures import KnownFailure
from npuci.results.model import Case, Outcome, Status
from npuci.results.proof import Proof

CULPRIT = Commit("b" * 40, "", "Unroll")
BLAMED = Diagnosis(Cause.COMMIT, "Broken by it.", (CULPRIT,))


def assessed(history, result, **settings):
    """The run's one job. Assessing it again, now that it is stored, must change nothing."""
    (judged,) = record(history, result, **settings).jobs
    assert assessor_of(history, result, **settings).assess(judged, result.info) == judged
    return judged


def kinds(history, result, **settings):
    return [finding.kind for finding in assessed(history, result, **settings).assessment.findings]


def shown(history):
    """The findings of main's one job that the index shows, each with its run."""
    (head,) = history.heads()
    return {finding.kind: source.info.id for finding, source in current_findings(head.main, head.nightly)}


def passing(*names):
    return [Case("t", name, Outcome.PASSED) for name in names]


def test_failing_fixed_and_flaky(history):
    assert assessed(history, run(0, job())).assessment.reference is None
    broken = assessed(history, run(1, job(accurate(2.0), inputs="a"))).assessment
    assert (broken.newly_failing, broken.reference.commit) == (True, "c000000")
    assert kinds(history, run(2, job(status="error"))) == ["failing", "error"]
    still = assessed(history, run(3, job(accurate(2.0), inputs="a"))).assessment
    assert (still.has(FindingKind.STILL_FAILING), still.failing_since.commit) == (True, "c000001")
    assert kinds(history, run(4, job(inputs="b"), pull_request="7")) == ["fixed"]
    assert assessed(history, run(5, job(inputs="a"))).flaky


def test_only_mains_finished_hardware_results_are_its_baseline(history):
    record(history, run(1, job(timed(100))))
    record(history, run(0, job(status="failed")))  # an older run that finished later
    record(history, run(2, job(timed(300), status="failed"), pull_request="7"))
    record(history, run(3, job(timed(300), status="failed", emulated=True)))
    record(history, run(4, job(status="cancelled"), interrupted=True))
    (head,) = (head for head in history.heads() if not head.latest.series.emulated)
    assert (head.latest.info.id, head.main.info.id) == ("run-2", "run-1")
    found = assessed(history, run(5, job(timed(130)))).assessment
    assert (found.reference.run, found.shifts[0].ratio) == ("run-1", pytest.approx(1.3, abs=0.04))


def test_a_nightly_is_compared_with_the_last_nightly(history):
    record(history, run(0, job(timed(100)), kind="nightly"))
    record(history, run(1, job(timed(130), accurate(2.0))))
    assert kinds(history, run(2, job(timed(130), accurate(2.0)), kind="nightly")) == ["newly-failing", "slower"]


@pytest.mark.parametrize(("nights", "days"), [(100, 140), (140, 100)])
def test_a_nightly_that_is_slower_than_either_the_nights_or_the_days_fails(history, nights, days):
    for day in range(6):
        record(history, run(day, job(timed(nights, seed=day)), kind="nightly"))
    for day in range(6, 10):
        record(history, run(day, job(timed(days, seed=day))))
    night = record(history, run(10, job(timed(140)), kind="nightly"), gate="history")
    assert (night.exit_status, list(shown(history))) == (1, ["newly-failing", "slower"])
    assert kinds(history, run(11, job(timed(140, seed=1)), kind="nightly"), gate="history") == []


def test_a_step_is_reported_once_and_a_lucky_night_is_no_standard(history):
    levels = [100] * 5 + [80, 100, 100, 120, 120, 120, 145]
    found = [kinds(history, run(day, job(timed(level, seed=day)))) for day, level in enumerate(levels)]
    assert [day for day, each in enumerate(found) if "slower" in each] == [8, 11]


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        (0.3, 0.45, True),
        (0.3, 0.33, False),
        (0.03, 0.08, True),
        (0.001, 0.01, False),
        (0.85, 0.87, True),
        (0.9, 0.9, False),
    ],
)
def test_a_shrinking_margin(history, before, after, worse):
    record(history, run(0, job(accurate(before))))
    assert kinds(history, run(1, job(accurate(after)))) == ["margin"] * worse


def test_a_job_that_is_often_flaky_stays_in_view(history):
    for day in range(5):
        last = assessed(history, run(day, job(retried=day in (1, 3))))
    assert not last.flaky
    assert "flaky in 2 of main's last 4 runs" in last.assessment.text_of(FindingKind.UNSTEADY)


def test_reusing_a_result_keeps_what_was_found_in_it(history):
    record(history, run(0, job(timed(100), inputs="a")))
    for day in (1, 2, 3):
        assert kinds(history, run(day, job(timed(130), inputs="b", reused=day > 1))) == ["slower"]


@pytest.mark.parametrize(
    ("now", "text"),
    [
        (job(*passing("a")), "1 ran, and 3 on main. Not run: b, and 1 more"),
        (job(*passing("a", "b"), deselected=1), "2 ran, and 3 on main; 1 deselected. Not run: c"),
        (job(*passing("a", "b"), Case("t", "c", Outcome.SKIPPED)), "2 ran, and 3 on main. Not run: c"),
        (job(*passing("x", "y", "z")), ""),
        (job(status="blocked"), ""),
    ],
)
def test_fewer_tests_than_on_main_are_said(history, now, text):
    record(history, run(0, job(*passing("a", "b", "c"))))
    assert assessed(history, run(1, now, pull_request="7")).assessment.text_of(FindingKind.FEWER_TESTS) == text


def test_a_gates_failure_belongs_to_the_job_that_it_stopped(history):
    stopped = job(accurate(2.0), timed(9000, clock="emulator"), gate=Status.FAILED)
    nights = [job(timed(100), gate=Status.PASSED), stopped] * 2
    found = [kinds(history, run(day, each, kind="nightly")) for day, each in enumerate(nights)]
    assert found == [[], ["newly-failing"], ["fixed"], ["newly-failing"]]
    assert len(history.heads()) == 1


def test_a_new_op_that_fails_and_a_failure_after_an_interrupted_night_are_new(history):
    broken = job(status="failed")
    assert kinds(history, run(0, broken, kind="nightly", interrupted=True)) == ["newly-failing"]
    assert kinds(history, run(1, broken, kind="nightly")) == ["newly-failing"]
    assert kinds(history, run(2, broken, kind="nightly")) == ["failing"]


def test_the_nights_news_lasts_until_the_next_night_or_until_it_is_undone(history):
    record(history, run(0, job(timed(100), accurate(0.5)), kind="nightly"))
    record(history, run(1, job(timed(130), accurate(2.0)), kind="nightly"))
    record(history, run(2, job(timed(130, seed=1), accurate(2.0))))
    assert shown(history) == {"newly-failing": "run-1", "slower": "run-1"}
    record(history, run(3, job(timed(130, seed=2), accurate(0.5))))
    assert shown(history) == {"slower": "run-1", "fixed": "run-3"}
    record(history, run(4, job(timed(130, seed=3), accurate(0.5)), kind="nightly"))
    assert shown(history) == {"fixed": "run-4"}


def test_the_culprit_stays_with_the_failure(history):
    record(history, run(0, job(), kind="nightly"))
    record(history, run(1, job(status="failed")))
    record(history, run(3, job(status="failed")))  # while the night still bisects
    record(history, run(2, job(status="failed", diagnosis=BLAMED), kind="nightly"))
    for later in (run(4, job(status="failed")), run(5, job(status="failed"), pull_request="7")):
        onset = assessed(history, later).assessment.failing_since
        assert (onset.blamed, onset.commit) == (CULPRIT.id, "c000001")
    record(history, run(6, job()))
    assert assessed(history, run(7, job(status="failed"))).assessment.failing_since.blamed == "c000007"


def test_a_pass_by_day_with_other_inputs_ends_a_nights_failure(history):
    record(history, run(0, job(inputs="a"), kind="nightly"))
    record(history, run(1, job(status="failed", inputs="b"), kind="nightly"))
    assert kinds(history, run(2, job(inputs="c"))) == ["fixed"]
    record(history, run(3, job(status="failed", inputs="d")))
    found = assessed(history, run(4, job(status="failed", inputs="d"), kind="nightly")).assessment
    assert (found.newly_failing, found.failing_since.commit, found.reference.commit) == (True, "c000003", "c000002")


def on_main(history):
    grid = read_grid(history)
    return grid.of_main.verdict, [entry.result.info.id for entry in grid.entries["add"] if "main" in entry.views]


@pytest.mark.parametrize("weaker", [{"reused": True}, {}, {"emulated": True}])
def test_a_pass_that_proves_less_ends_no_failure_of_the_night(history, weaker):
    record(history, run(0, job(accurate(0.5), inputs="a"), kind="nightly"))
    record(history, run(1, job(accurate(2.0), inputs="a"), kind="nightly"))
    for day in (2, 3):
        found = assessed(history, run(day, job(accurate(0.5), inputs="a", **weaker))).assessment
        assert ([each.kind for each in found.findings], found.failing_since.commit) == (["failing"], "c000001")
        assert on_main(history) == ("failed", ["run-1"])
    found = assessed(history, run(4, job(accurate(2.0), inputs="a"), kind="nightly")).assessment
    assert (found.newly_failing, found.failing_since.commit) == (False, "c000001")
    assert [onset.commit for onset in found.tests_failing_since.values()] == ["c000001"]

    record(history, run(5, job(accurate(0.5), inputs="a")), whole_tree=True)
    record(history, run(6, job(accurate(0.5), inputs="a", reused=True)))
    assert on_main(history) == ("passed", ["run-6"])


def test_a_night_that_ends_after_a_later_run_still_decides(history):
    record(history, run(2, job(inputs="a", reused=True)))
    record(history, run(1, job(status="failed", inputs="a"), kind="nightly"))
    assert on_main(history) == ("failed", ["run-1"])
    assert kinds(history, run(3, job(inputs="a", reused=True))) == ["failing"]
    record(history, run(1, job(inputs="a", retried=True), kind="nightly"))  # its follow-up found it flaky
    assert on_main(history) == ("passed", ["run-1"])


def test_a_night_without_cards_changes_nothing_that_cards_have_proved(history):
    record(history, run(0, job(status="failed", inputs="a"), job(op="mul", inputs="m"), kind="nightly"))
    night = record(history, run(1, job(inputs="a", emulated=True), kind="nightly", matrix=()))
    summary = NightlySummary(night, "")
    assert (summary.quiet, list(summary.lines("ops"))[1:3]) == (False, ["Main is still failing.", "Still failing (1):"])

    night = record(
        history, run(2, job(op="mul", status="failed", inputs="m", emulated=True), kind="nightly", matrix=())
    )
    assert [group for group, lines in NightlySummary(night, "").groups.items() if lines] == ["emulator_only"]
    assert read_grid(history).of_main.summary == "1 failed (add), 1 passed"


def test_an_error_takes_no_pass_away_and_is_still_shown(history):
    record(history, run(0, job(inputs="a")))
    record(history, run(1, job(status="error", inputs="a"), kind="nightly"))
    assert (on_main(history), read_grid(history).entries["add"][0].kinds) == (("passed", ["run-0"]), ["error"])
    record(history, run(2, job(status="error", inputs="b")))
    assert on_main(history) == ("error", ["run-2"])


@pytest.mark.parametrize("seed", range(3))
def test_the_last_results_give_the_verdict_that_all_of_them_do(history, seed):
    rng, evidence, version = random.Random(seed), [], 0
    for day in range(120):
        version += rng.random() < 0.12
        status, is_night = rng.choice(["passed"] * 4 + ["failed"] * 2 + ["error"]), rng.random() < 0.25
        reused = status == "passed" and not is_night and rng.random() < 0.5
        result = job(status=status, inputs=f"v{version}", emulated=rng.random() < 0.3, reused=reused)
        record(history, run(day, result, kind="nightly" if is_night else "ci"))
        evidence.append(Proof.of(result, result.inputs, whole_tree=is_night))
        expected = judge(Requirement("", (NeededJob(result.id, result.inputs),)), evidence)
        assert read_grid(history).of_main.summary == expected.summary, day


def test_a_long_finding_is_cut_at_a_word(history):
    (finding,) = assessed(history, run(0, job(status="blocked", message="undeclared " * 99))).assessment.findings
    assert finding.text.endswith(" undeclared…")


def test_a_failure_on_the_emulator_ends_with_a_pass_on_cards(history):
    record(history, run(0, job(status="failed", emulated=True), kind="nightly"))
    record(history, run(1, job(), kind="nightly"))
    assert [(entry.result.status, entry.kinds) for entry in read_grid(history).entries["add"]] == [("passed", [])]
    assert kinds(history, run(2, job(emulated=True), kind="nightly")) == []


def test_a_weaker_or_other_result_neither_takes_over_nor_hides_mains_failure(history):
    record(history, run(0, job(accurate(2.0), accurate(2.0, name="test_other"), inputs="a"), kind="nightly"))
    for day, own in enumerate((job(status="blocked"), job(accurate(2.0, name="test_new"))), 1):
        found = assessed(history, run(day, own, pull_request="7")).assessment
        assert (found.newly_failing, found.failing_since) == (True, None)

    night = record(history, run(3, job(status="error"), kind="nightly"))
    assert "Since c000000" in NightlySummary(night, "").groups["still_failing"][0].text
    assert "failing" in shown(history)

    record(history, run(4, job(accurate(2.0), accurate(2.0, name="test_other"), inputs="a")))
    record(history, run(5, job(accurate(2.0), inputs="a", narrowed=True)))
    assert [head.latest.info.id for head in history.heads()] == ["run-4"]


def listed(*failing):
    """A job whose tests a and b are both listed as known failures."""
    cases = [replace(c, outcome=Outcome.FAILED, known="bug") if c.name in failing else c for c in passing("a", "b")]
    return job(*cases, known_failures=(KnownFailure("add", "?", "bug"),), inputs="same")


def test_listing_a_failure_does_not_make_it_fixed_or_flaky(history):
    record(history, run(0, job(Case("t", "a", Outcome.FAILED), *passing("b"), inputs="same")))
    assert kinds(history, run(1, listed("a"))) == ["known-failure"]


def test_a_known_failure_that_passes_is_reported_also_while_others_of_its_entry_fail(history):
    results = [listed("a", "b"), listed("a"), listed("a"), listed()]
    found = [assessed(history, run(day, each)).assessment for day, each in enumerate(results)]
    assert [each.text_of(FindingKind.PASSES_AGAIN) for each in found] == [
        "",
        "b passes (bug)",
        "",
        "? passes here. Remove or narrow its entry in known_failures (bug)",
    ]


def test_each_failed_test_says_since_when_main_has_failed_it(history):
    def failing(*names):
        return job(*(replace(case, outcome=Outcome.FAILED) if case.name in names else case for case in passing(*"abc")))

    for day, each in enumerate([failing("a", "b"), failing("a"), job(status="blocked"), failing("a", "b")]):
        record(history, run(day, each))
    since = assessed(history, run(4, failing(*"abc"), pull_request="7")).assessment.tests_failing_since
    assert {test: onset.commit for test, onset in since.items()} == {"t::a": "c000000", "t::b": "c000003"}
