import json
import random
from dataclasses import replace

import pytest
from figures_support import PLACE, benchmark, job, record, run, timed
from support import captured

from npuci.analysis.assessor import Assessor
from npuci.config.figures import Performance
from npuci.evidence.slowdown import Difference, Sensitivity, Spread, looks_slower, mann_whitney
from npuci.results.findings import AcceptedSlowdown, FindingKind
from npuci.results.measurements import Timing

regressions = benchmark("regressions")


def gate(result, settings, history):
    return Assessor(history, settings, history.database.path.parent).assess(result, run(99).info)


def test_p_values_match_scipy():
    stats = pytest.importorskip("scipy.stats")
    rng = random.Random(3)
    for _ in range(40):
        first, second = ([round(rng.gauss(mean, 1), 1) for _ in range(rng.randint(2, 25))] for mean in (0, 1))
        found, expected = Difference.of(first, second), stats.ttest_ind(second, first, trim=0.2)
        assert found.p == pytest.approx(expected.pvalue / 2, abs=1e-12)
        assert found.at_most == pytest.approx(expected.confidence_interval(0.98).high)
        expected = stats.mannwhitneyu(first, second, method="asymptotic").pvalue / 2
        assert min(mann_whitney(first, second), 0.5) == pytest.approx(expected)


def test_timings_without_scatter():
    assert Difference.of([1, 1, 1], [2, 2, 2]).p == pytest.approx(0)
    assert Difference.of([1, 1, 1], [1, 1, 1]).p == 0.5
    assert mann_whitney([1] * 9, [1] * 9) == 1
    assert mann_whitney([1], [2]) == 0.5


@pytest.mark.parametrize("method", regressions.METHODS[1:], ids=lambda method: method.title)
def test_5_percent_is_caught_in_one_of_nine_timings(method):
    lab = regressions.Lab(regressions.simulated(seed=1), seed=1)
    assert regressions.caught(lab, method, lab.names[0], trials=40) >= 0.95
    assert regressions.unchanged(lab, method, trials=40)[0] == 0


def test_rounds_are_taken_only_while_the_answer_is_open_and_luck_is_no_regression():
    quiet, noisy = (regressions.Lab(regressions.simulated(1, noise, processes=200), 1) for noise in (0.001, 0.1))
    assert regressions.unchanged(quiet, regressions.DEFAULT, trials=50) == (0, 0, 0)
    assert regressions.unchanged(quiet, regressions.METHODS[1], trials=50)[2] < 3.5
    assert regressions.unchanged(noisy, regressions.METHODS[1], trials=100) == (0, 1, Sensitivity().rounds)


def test_real_timings():
    file = captured("timings") / "h200.json"
    lab = regressions.Lab(regressions.half_of(json.loads(file.read_text()), first=False), seed=2)
    assert min(regressions.caught(lab, regressions.DEFAULT, name, trials=40) for name in lab.names[-4:]) >= 0.9
    assert regressions.unchanged(lab, regressions.DEFAULT, trials=200)[0] == 0


@pytest.mark.parametrize(
    ("on_main", "now", "expected"),
    [
        ([], 100, True),
        ([100] * 10, 101.5, False),
        ([100] * 10, 102.5, True),
        ([100] * 9 + [80], 85, True),
        ([100] * 9 + [130], 105, True),
        ([100, 102] * 5, 104, False),
        ([100 * 0.8**run for run in range(10)], 107 * 0.8**9, True),
    ],
)
def test_what_is_worth_measuring_again(on_main, now, expected):
    *runs, head = (Spread(level, level, level, 30) for level in (*on_main, now))
    assert looks_slower(head, runs, Sensitivity()) == expected


def in_rounds(*medians):
    return replace(timed(1), timings=(Timing("", "cold", tuple((each,) for each in medians)),))


def test_one_disturbed_process_hides_no_slowdown(history):
    head, base = in_rounds(*[105, 105.2] * 5), in_rounds(300, *[100, 100.1, 99.9] * 3)
    assert "(+5%)" in gate(job(head, base_cases=(base,)), Performance(), history).message


def test_a_few_processes_that_agree_by_luck_prove_nothing_unless_no_more_are_allowed(history):
    lucky = job(in_rounds(106, 106.1, 106, 106.1), base_cases=(in_rounds(100, 100.1, 100, 100.1),))
    assert [gate(lucky, Performance(rounds=rounds), history).ok for rounds in (10, 4)] == [True, False]


def test_what_noise_could_hide_is_said(history):
    levels = [100, 110, 96, 108, 95, 104]
    compared = gate(job(in_rounds(*levels), base_cases=(in_rounds(*levels),)), Performance(), history)
    assert (compared.ok, compared.notes) == (True, ("Noise could hide a slowdown of up to 16.8% in test_speed.",))
    for day, level in enumerate(levels):
        record(history, run(day, job(in_rounds(level))))
    (of_pull,) = record(history, run(9, job(in_rounds(103)), pull_request="7")).jobs
    assert of_pull.notes[0] == "Noise could hide a slowdown of up to 6.0% in test_speed."


@pytest.mark.parametrize(
    ("levels", "text"),
    [
        ([100] * 3 + [100 * 1.02**step for step in range(1, 11)], "100 µs → 120 µs (+20%)"),
        ([100 * 1.02 ** (day // 5) for day in range(55)], "100 µs → 122 µs (+22%)"),
        ([100] * 6 + [130] * 6, ""),
        ([100] * 6 + [104] * 6, ""),
        ([100] * 6 + [130] * 3 + [130 * 1.02 ** (day // 2) for day in range(12)], "130 µs → 144 µs (+10%)"),
        ([100 * 1.02**step for step in range(11)] + [100] * 3, ""),
        ([100] * 5 + [80] + [100] * 5, ""),
    ],
    ids=["ten in a row", "ten over time", "one step", "too little", "after a step", "won back", "a lucky run"],
)
def test_small_slowdowns_that_add_up_are_a_finding(history, levels, text):
    for day, level in enumerate(levels):
        (last,) = record(history, run(day, job(in_rounds(level)))).jobs
    assert last.ok
    assert last.assessed.text_of(FindingKind.CREEPING) == (text and f"test_speed: {text} since main's best")


def accepting(test, up_to=0.25):
    return {"accepted": (AcceptedSlowdown(test, up_to, "It is exact now."),)}


@pytest.mark.parametrize(
    ("level", "fields", "settings", "status", "noted"),
    [
        (120, {}, {}, "failed", False),
        (106, {}, {"min_slowdown": 0.1}, "passed", False),
        (106, {}, {}, "failed", False),
        (101, {}, {}, "passed", False),
        (120, accepting("test_speed"), {}, "passed", True),
        (120, accepting("t::test_s*"), {}, "passed", True),
        (120, accepting("test_speed", up_to=0.1), {}, "failed", False),
        (120, accepting("test_other"), {}, "failed", False),
        (70, {}, {}, "passed", False),
        (120, {}, {"gate": "never"}, "passed", True),
        (120, {"emulated": True}, {}, "passed", True),
        (120, {"status": "error"}, {}, "error", False),
    ],
)
def test_the_gate_with_compare(history, level, fields, settings, status, noted):
    head = job(timed(level, rounds=7), base_cases=(timed(100, rounds=7),), **fields)
    gated = gate(head, Performance(**settings), history)
    assert (gated.status, bool(gated.notes)) == (status, noted)
    assert ("t::test_speed: " in gated.message) == (status == "failed")


def test_a_base_without_the_timing_is_said(history):
    gated = gate(job(timed(200), base_cases=(timed(100, clock="wall"),)), Performance(), history)
    assert gated.ok
    assert "not compared" in gated.notes[0]


def test_history_reports_by_default_and_compares_like_with_like(history):
    record(history, run(0, job(timed(100))))
    slow, strict = job(timed(130)), Performance(gate="history")
    assert gate(slow, Performance(), history).ok
    assert "reported only" in gate(slow, Performance(), history).notes[0]
    assert not gate(slow, strict, history).ok
    for unlike in (
        job(timed(130), place=replace(PLACE, cann="9.0.0")),
        job(timed(130), place=replace(PLACE, chip="910B4")),
        job(timed(130), emulated=True),
        job(timed(130, clock="wall")),
        job(timed(130, name="test_other")),
    ):
        assert replace(gate(unlike, strict, history), assessment=None) == unlike


@pytest.mark.parametrize(("runs", "level", "noted"), [(1, 400, False), (4, 130, False), (4, 200, True)])
def test_the_emulator_is_called_slower_only_when_far_from_a_known_level(history, runs, level, noted):
    for day in range(runs):
        record(history, run(day, job(timed(100, clock="emulator", seed=day), emulated=True)))
    gated = gate(job(timed(level, clock="emulator"), emulated=True), Performance(gate="history"), history)
    assert (gated.ok, bool(gated.notes)) == (True, noted)
