"""Finds timings in which slowdowns that were each too small to count have added up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from npuci.analysis.speed import card_series
from npuci.evidence.slowdown import Sensitivity
from npuci.history.points import Points
from npuci.results.measurements import format_microseconds

_LEVEL_RUNS = 3  # whose median is a level, so that one odd run is none
_MIN_RUNS = 2 * _LEVEL_RUNS
_DEVIATIONS = 4


def creeping(now: Points, runs: Sequence[Points], sensitivity: Sensitivity) -> list[str]:
    """Describe each such timing, the worst first. `runs` are main's, oldest first."""
    found = []
    for test, spread, earlier in card_series(now, runs):
        if levels := creep([each.median for each in (*earlier, spread)], sensitivity):
            best, present = levels
            change = f"{format_microseconds(best)} → {format_microseconds(present)} ({present / best - 1:+.0%})"
            found.append((present / best, f"{test.split('::', 1)[-1]}: {change} since main's best"))
    return [text for _, text in sorted(found, reverse=True)]


def creep(medians: Sequence[float], sensitivity: Sensitivity) -> tuple[float, float] | None:
    """Return the best level and the present one, if they are twice `min_slowdown` apart and beyond the noise.

    A single step of that size has been reported or accepted, so the count starts anew after it.
    """
    enough = 1 + 2 * sensitivity.min_slowdown
    if len(medians) < _MIN_RUNS or median(medians[-_LEVEL_RUNS:]) < min(medians) * enough:
        return None
    levels = [median(medians[end - _LEVEL_RUNS : end]) for end in range(_LEVEL_RUNS, len(medians) + 1)]
    start = max((index for index in range(1, len(levels)) if levels[index] >= levels[index - 1] * enough), default=0)
    best, present = min(levels[start:]), levels[-1]
    # A steady rise moves every difference alike, so their scatter is the noise. The largest may be a step.
    differences = sorted((math.log(later / earlier) for earlier, later in pairwise(medians)), key=abs)[:-1]
    mean = math.fsum(differences) / len(differences)
    noise = math.sqrt(math.fsum((each - mean) ** 2 for each in differences) / (len(differences) - 1) / 2)
    return (best, present) if present >= best * max(enough, math.exp(_DEVIATIONS * noise)) else None
