import random
from dataclasses import replace

import pytest
from figures_support import PLACE, benchmark, job, record, run, timed

from npuci.analysis.assessor import Assessor
from npuci.config.figures import Performance
from npuci.evidence.slowdown import mann_whitney, student

regressions = benchmark("regressions")


def gate(result, settings, history):
    return Assessor(history, settings, history.database.path.parent).assess(result, run(99).info)


def test_p_values_match_scipy():
    stats = pytest.importorskip("scipy.stats")
    rng = random.Random(3)
    for _ in range(40):
        first, second = ([round(rng.gauss(mean, 1), 1) for _ in range(rng.randint(2, 25))] for mean in (0, 1))
        assert student(first, second) == pytest.approx(stats.ttest_ind(first, second).pvalue / 2, abs=1e-12)
        expected = stats.mannwhitneyu(first, second, method="asymptotic").pvalue / 2
        assert min(mann_whitney(first, second), 0.5) == pytest.approx(expected)


def test_timings_without_scatter():
    assert student([1, 1, 1], [2, 2, 2]) == pytest.approx(0)
    assert student([1, 1, 1], [1, 1, 1]) == 0.5
    assert mann_whitney([1] * 9, [1] * 9) == 1
    assert mann_whitney([1], [2]) == 0.5


@pytest.mark.parametrize("method", regressions.METHODS)
def test_15_percent_is_caught_in_3_percent_noise(method):
    caught, alarms = regressions.rates(regressions.METHODS[method], regressions.NOISES[0], trials=200, seed=1)
    assert caught >= 0.95
    assert alarms <= 0.01


def test_luck_between_processes_is_no_regression():
    assert regressions.rates(regressions.compared(5), regressions.NOISES[-1], trials=300, seed=1)[1] <= 0.01


@pytest.mark.parametrize(
    ("level", "fields", "settings", "status", "noted"),
    [
        (120, {}, {}, "failed", False),
        (106, {}, {}, "passed", False),
        (106, {}, {"min_slowdown": 0.03}, "failed", False),
        (70, {}, {}, "passed", False),
        (120, {}, {"gate": "never"}, "passed", True),
        (120, {"emulated": True}, {}, "passed", True),
        (120, {"emulated": True}, {"gate_emulated": True}, "failed", False),
        (120, {"status": "error"}, {}, "error", False),
    ],
)
def test_the_gate_with_compare(history, level, fields, settings, status, noted):
    head = job(timed(level, rounds=5), base_cases=(timed(100, rounds=5),), **fields)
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
