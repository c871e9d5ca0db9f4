"""Finds the runs at which a series of timings moved to a new level.

A level lasts for at least two runs, so one odd run is no change, unless it is a step between two levels.
The newest run has nothing after it to confirm it, and is judged by `against_runs`, as the run itself was.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import NormalDist, median

from npuci.analysis.baseline import LOOK_BACK
from npuci.evidence.slowdown import (
    EMULATOR_NOISE,
    MAD_PER_SIGMA,
    MEDIAN_ERROR,
    MIN_RUNS,
    MIN_SAMPLES,
    Sensitivity,
    Spread,
    against_runs,
)

MIN_CHANGE = 0.05  # a smaller change of level is not worth a look, however sure
MIN_LEVEL_RUNS = 2
MAX_NOISE_WITHIN = 2  # in multiples of the scatter between runs


@dataclass(frozen=True, slots=True)
class LevelChange:
    """A move of a timing from one level to another."""

    index: int  # of the first run at the new level
    before: float  # the levels, in microseconds
    after: float

    @property
    def ratio(self) -> float:
        return self.after / self.before


def is_flat(medians: Sequence[float], sensitivity: Sensitivity) -> bool:
    """Whether the runs are too close together to hold any change. Most series are, and this is quick."""
    return max(medians) < min(medians) * (1 + min(MIN_CHANGE, sensitivity.min_slowdown))


def level_changes(series: Sequence[Spread], clock: str, sensitivity: Sensitivity) -> list[LevelChange]:
    """The changes in one test's runs, oldest first. The runs must share a chip, a CANN version and a clock."""
    if len(series) < 2 or is_flat([run.median for run in series], sensitivity):
        return []
    changes = _LevelSearch(series, clock, sensitivity).lasting_changes()
    if len(series) > 2 and _slowed_after_the_first(series, clock, sensitivity):
        level = changes[0].before if changes else median(run.median for run in series[1:])
        changes.insert(0, LevelChange(1, series[0].median, level))
    newest = against_runs("", series[-1], series[-1 - LOOK_BACK : -1], sensitivity, clock)
    if newest.slower or newest.faster:
        changes.append(LevelChange(len(series) - 1, newest.before, newest.after))
    return changes


def _slowed_after_the_first(series: Sequence[Spread], clock: str, sensitivity: Sensitivity) -> bool:
    """Whether the second run was judged slower than the only one before it, and the next ones bore that out."""
    return all(against_runs("", run, series[:1], sensitivity, clock).slower for run in series[1 : 2 + MIN_LEVEL_RUNS])


def _noise(series: Sequence[Spread], clock: str) -> float:
    """The standard deviation of the logarithm of one run's median. Infinite where nothing tells it."""
    within = [run.error for run in series if run.samples >= MIN_SAMPLES]
    if len(series) <= MIN_RUNS:
        return median(within) if within and clock != "emulator" else math.inf
    # Successive differences, unlike a standard deviation, are not inflated by a change of level.
    differences = [abs(math.log(later.median / earlier.median)) for earlier, later in pairwise(series)]
    between = median(differences) / MAD_PER_SIGMA / math.sqrt(2)
    # Wide quartiles warn of noise that a few runs may not show, but runs that agree closely overrule them.
    warned = min(median(within), MAX_NOISE_WITHIN * between) if within else 0.0
    return max(between, warned, EMULATOR_NOISE if clock == "emulator" else 1e-6)


class _LevelSearch:
    """Cuts a series into levels. It works on logarithms, and an edge is the index of a level's first run."""

    def __init__(self, series: Sequence[Spread], clock: str, sensitivity: Sensitivity) -> None:
        self._values = [math.log(run.median) for run in series]
        self._least = math.log(1 + min(MIN_CHANGE, sensitivity.min_slowdown))
        # Any run might be an edge, so each gets a share of the allowed chance of a false alarm.
        deviations = -NormalDist().inv_cdf(sensitivity.significance / len(series))
        self._margin = deviations * MEDIAN_ERROR * _noise(series, clock)

    def lasting_changes(self) -> list[LevelChange]:
        count = len(self._values)
        if count < 2 * MIN_LEVEL_RUNS or self._margin == math.inf:
            return []
        edges = self._prune([0, *self._candidates(), count])
        # Moving an edge alters its neighbours' levels, and removing one alters where the others belong.
        for _ in range(count):
            placed = self._prune(self._place(edges))
            if placed == edges:
                break
            edges = placed
        levels = [math.exp(self._level(start, end)) for start, end in pairwise(edges)]
        changes = (LevelChange(edge, *pair) for edge, pair in zip(edges[1:-1], pairwise(levels), strict=True))
        return [step for change in changes for step in self._in_steps(change)]

    def _in_steps(self, change: LevelChange) -> list[LevelChange]:
        """Splits a change in two where one run beside its edge stands clearly between both levels."""
        low, high = sorted(map(math.log, (change.before, change.after)))
        gap = max(self._least, self._margin * math.sqrt(2))
        for index in (change.index - 1, change.index):
            if low + gap < self._values[index] < high - gap:
                middle = math.exp(self._values[index])
                return [LevelChange(index, change.before, middle), LevelChange(index + 1, middle, change.after)]
        return [change]

    def _candidates(self) -> list[int]:
        """Sudden jumps, and the cuts that show a change too small or too slow to be one."""
        # A median of three removes a single odd run and leaves a change where it is.
        values = self._values
        inner = [sorted(three)[1] for three in zip(values, values[1:], values[2:], strict=False)]
        smooth = [inner[0], *inner, inner[-1]]
        jumps = {index for index in range(1, len(smooth)) if abs(smooth[index] - smooth[index - 1]) >= self._least}
        return sorted(jumps | self._cuts([0.0, *accumulate(smooth)], 0, len(smooth)))

    def _cuts(self, sums: list[float], start: int, end: int) -> set[int]:
        """Binary segmentation: the best cut of a stretch, if it stands out from the noise, and those of its parts."""

        def contrast(cut: int) -> float:
            left, right = cut - start, end - cut
            difference = (sums[end] - sums[cut]) / right - (sums[cut] - sums[start]) / left
            return abs(difference) / math.sqrt(1 / left + 1 / right)

        best = max(range(start + MIN_LEVEL_RUNS, end - MIN_LEVEL_RUNS + 1), key=contrast, default=None)
        if best is None or contrast(best) < self._margin / 2:
            return set()
        return {best} | self._cuts(sums, start, best) | self._cuts(sums, best, end)

    def _prune(self, edges: list[int]) -> list[int]:
        """Removes edges, the weakest first, until every one that is left is a real change."""
        edges = list(edges)
        strengths = [self._strength(*edges[index : index + 3]) for index in range(len(edges) - 2)]
        while strengths and min(strengths) < 1:
            weakest = strengths.index(min(strengths))
            del strengths[weakest], edges[weakest + 1]
            for index in range(max(weakest - 1, 0), min(weakest + 1, len(strengths))):
                strengths[index] = self._strength(*edges[index : index + 3])
        return edges

    def _strength(self, start: int, edge: int, end: int) -> float:
        """The change at an edge, as a multiple of the least that counts. Below 1 if either level is too short."""
        left, right = edge - start, end - edge
        old, new = self._level(start, edge), self._level(edge, end)
        strength = abs(new - old) / max(self._least, self._margin * math.sqrt(1 / left + 1 / right))
        at_old = sum(abs(value - old) < abs(value - new) for value in self._values[start:edge])
        at_new = sum(abs(value - new) < abs(value - old) for value in self._values[edge:end])
        return strength if min(at_old, at_new) >= MIN_LEVEL_RUNS else strength / (1 + strength)

    def _place(self, edges: list[int]) -> list[int]:
        """Moves each edge to where the fewest runs are on its wrong side.

        Of equally good places it takes the last: the run since which the new level has lasted.
        """
        edges = list(edges)
        for number in range(1, len(edges) - 1):
            start, edge, end = edges[number - 1 : number + 2]
            old, new = self._level(start, edge), self._level(edge, end)
            votes = [1 if abs(value - old) <= abs(value - new) else -1 for value in self._values[start : end - 1]]
            _, edges[number] = max((lead, place) for place, lead in enumerate(accumulate(votes), start + 1))
        return edges

    def _level(self, start: int, end: int) -> float:
        return median(self._values[start:end])
