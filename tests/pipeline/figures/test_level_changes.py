import math
import random

import pytest

from npuci.analysis.baseline import LOOK_BACK
from npuci.analysis.levels import level_changes
from npuci.evidence.slowdown import Sensitivity, Spread, against_runs

TEN_PERCENT = Sensitivity(min_slowdown=0.1)


def series(medians, width=0.02, samples=30):
    return [Spread(median, median * (1 - width), median * (1 + width), samples) for median in medians]


def found(medians, clock="device", **spread):
    changes = level_changes(series(medians, **spread), clock, TEN_PERCENT)
    return [(change.index, round(100 * (change.ratio - 1))) for change in changes]


def noisy(rng, levels, noise):
    return [level * math.exp(rng.gauss(0, noise)) for level in levels]


def test_runs_that_agree_overrule_their_wide_quartiles():
    medians = [1011, 1009, 1004, 1004, 1007, 1008, 1313, 1316, 1304, 1307]
    assert found(medians, width=0.6, samples=10) == [(6, 30)]


@pytest.mark.parametrize(
    ("medians", "changes"),
    [
        ([100, 100, 100, 100, 135, 100, 130, 130, 130, 130], [(6, 30)]),
        ([100] * 6 + [130, 100, 130, 130], [(8, 30)]),
        ([140] + [100] * 9, []),
        ([100, 140] + [100] * 8, []),
        ([100] * 8 + [140, 100], []),
        ([100] * 9 + [140], [(9, 40)]),
        ([100] * 9 + [107], []),
        ([100] * 8 + [107] * 2, [(8, 7)]),
        ([100] * 40 + [130] * 3 + [100] * 40, [(40, 30), (43, -23)]),
        ([100] * 5 + [103] * 5, []),
        ([100], []),
        ([100] * 3 + [130] + [170] * 3, [(3, 30), (4, 31)]),
        ([100, 131], [(1, 31)]),
        ([100, 131, 131], [(1, 31)]),
        ([100] + [131] * 9, [(1, 31)]),
    ],
)
def test_a_change_is_put_at_the_run_since_which_it_has_lasted(medians, changes):
    assert found(medians) == changes


def test_by_default_a_change_of_4_percent_is_found_and_one_of_2_is_not():
    for level, count in ((104, 1), (102, 0)):
        assert len(level_changes(series([100] * 5 + [level] * 5), "cold", Sensitivity())) == count


def test_the_emulator_needs_a_larger_change():
    assert found([100] * 6 + [130] * 4, "emulator") == []
    assert found([100] * 6 + [300] * 4, "emulator") == [(6, 200)]
    assert found([100, 100, 300, 300], "emulator") == []


def test_planted_changes_are_found_at_their_runs_despite_odd_ones():
    rng = random.Random(1)
    for _ in range(300):
        levels, edges, level = [], [], 100.0
        for _ in range(rng.randint(2, 4)):
            stretch = [level] * rng.randint(7, 25)
            if rng.random() < 0.5:
                stretch[rng.randrange(3, len(stretch) - 3)] *= rng.uniform(1.2, 2)
            edges.append(len(levels))
            levels += stretch
            level *= rng.uniform(1.15, 1.6) ** rng.choice([1, -1])
        assert [index for index, _ in found(noisy(rng, levels, 0.008))] == edges[1:], levels


def test_a_run_that_measured_the_old_level_is_never_blamed():
    rng = random.Random(2)
    blamed = 0
    for _ in range(1000):
        count, edge = rng.randint(4, 30), rng.random()
        levels = [130 if (run > edge * count) != (rng.random() < 0.15) else 100 for run in range(count)]
        for index, percent in found(noisy(rng, levels, 0.005)):
            assert levels[index] == (130 if percent > 0 else 100), levels
            blamed += 1
    assert blamed > 500


@pytest.mark.parametrize("noise", [0.005, 0.03, 0.1])
def test_noise_alone_is_hardly_ever_a_lasting_change(noise):
    rng = random.Random(3)
    alarms = 0
    for _ in range(300):
        medians = noisy(rng, [100] * rng.randint(5, 90), noise)
        alarms += any(index < len(medians) - 1 for index, _ in found(medians, width=3 * noise))
    assert alarms <= 3


def test_a_run_that_was_judged_slower_is_where_the_change_is_from_then_on():
    rng = random.Random(4)
    slower = 0
    for _ in range(200):
        edge, noise = rng.randint(5, 30), rng.uniform(0.002, 0.015)
        runs = series(noisy(rng, [100] * edge + [100 * rng.uniform(1.05, 1.5)] * 10, noise))
        judged = against_runs("", runs[edge], runs[:edge][-LOOK_BACK:], TEN_PERCENT, "device").slower
        that_night = level_changes(runs[: edge + 1], "device", TEN_PERCENT)
        assert [change.index for change in that_night] == ([edge] if judged else [])
        if judged:
            slower += 1
            for end in range(edge + 2, len(runs) + 1):
                assert [change.index for change in level_changes(runs[:end], "device", TEN_PERCENT)] == [edge]
    assert slower > 150
