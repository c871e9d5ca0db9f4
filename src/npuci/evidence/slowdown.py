"""Whether a difference in timings is a regression: it must be large enough, and more than noise explains."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from npuci.results.findings import Shift
from npuci.results.measurements import Timing, quantile

MIN_ROUNDS = 3  # processes a side, from which their own scatter is the measure of noise
MIN_SAMPLES = 5  # for a run's quartiles to say anything of its noise
MIN_RUNS = 4  # for past runs to say anything of the noise between runs
LEVEL_RUNS = 5
EMULATOR_NOISE = 0.15  # at least, between runs: it shares its host with builds and other jobs
IQR_PER_SIGMA = 1.349
MAD_PER_SIGMA = 0.6745
MEDIAN_ERROR = 1.2533  # a median's standard error, in those of a mean


@dataclass(frozen=True, slots=True)
class Sensitivity:
    """How large and how certain a change of speed must be to count."""

    min_slowdown: float = 0.1
    significance: float = 0.002


class Spread(NamedTuple):
    """What history keeps of one run's samples."""

    median: float
    low: float  # the quartiles
    high: float
    samples: float

    @classmethod
    def of(cls, timing: Timing) -> Spread:
        ordered = sorted(timing.samples)
        return cls(quantile(ordered, 0.5), quantile(ordered, 0.25), quantile(ordered, 0.75), len(ordered))

    @property
    def error(self) -> float:
        """The standard error of the median's logarithm."""
        return MEDIAN_ERROR * math.log(self.high / self.low) / IQR_PER_SIGMA / math.sqrt(self.samples)


def side_by_side(base: Mapping[str, Timing], head: Mapping[str, Timing], sensitivity: Sensitivity) -> list[Shift]:
    """Every timing that both sides have, measured in turn on one card. The worst comes first."""
    shifts = [
        compare(test, base[test], timing, sensitivity)
        for test, timing in head.items()
        if test in base and base[test].clock == timing.clock
    ]
    return sorted(shifts, key=lambda shift: -shift.ratio)


def compare(test: str, base: Timing, head: Timing, sensitivity: Sensitivity) -> Shift:
    """One timing against the base's.

    Samples from one process share its luck with memory and clocks, so with enough processes each counts once.
    """
    if min(len(base.rounds), len(head.rounds)) >= MIN_ROUNDS:
        p = student(*([math.log(_median(samples)) for samples in side.rounds] for side in (base, head)))
    else:
        p = mann_whitney(base.samples, head.samples)
    return _judged(test, base.median, head.median, p, sensitivity)


def against_runs(test: str, now: Spread, runs: Sequence[Spread], sensitivity: Sensitivity, clock: str) -> Shift:
    """One run against earlier ones, oldest first.

    The level to beat is the last run's or the recent median, whichever is nearer: one lucky night is no standard, and
    a step is reported once. The noise is the larger of that within the runs and that between them.
    """
    last, usual = runs[-1].median, _median([each.median for each in runs[-LEVEL_RUNS:]])
    level = min(last, usual, key=lambda value: abs(math.log(now.median / value)))
    noises = []
    if clock == "emulator":
        noises.append(EMULATOR_NOISE if len(runs) >= MIN_RUNS else math.inf)
    if min(now.samples, runs[-1].samples) >= MIN_SAMPLES:
        noises.append(math.hypot(now.error, runs[-1].error))
    if len(runs) >= MIN_RUNS:
        # Successive differences, unlike a standard deviation, are not inflated by an earlier step.
        noises.append(_median([abs(math.log(b.median / a.median)) for a, b in pairwise(runs)]) / MAD_PER_SIGMA)
    p = _normal_tail(abs(math.log(now.median / level)) / max(*noises, 1e-9)) if noises else 1.0
    return _judged(test, level, now.median, p, sensitivity)


def student(first: Sequence[float], second: Sequence[float]) -> float:
    """The one-sided p-value of Student's t-test, in the direction in which the means differ."""
    means = [math.fsum(side) / len(side) for side in (first, second)]
    freedom = len(first) + len(second) - 2
    squares = math.fsum(
        (value - mean) ** 2 for side, mean in zip((first, second), means, strict=True) for value in side
    )
    angle = math.atan2(abs(means[0] - means[1]), math.sqrt(squares * (1 / len(first) + 1 / len(second))))
    # For whole degrees of freedom the distribution is a finite series in that angle's cosine.
    odd = freedom % 2
    term, series = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    inside = (angle + math.sin(angle) * series) * 2 / math.pi if odd else math.sin(angle) * series
    return max(0.0, (1 - inside) / 2)


def mann_whitney(first: Sequence[float], second: Sequence[float]) -> float:
    """The one-sided p-value of the rank test, by the normal approximation with ties and continuity corrected."""
    total, pairs = len(first) + len(second), len(first) * len(second)
    ranks, below, ties = {}, 0, 0
    for value, count in sorted(Counter([*first, *second]).items()):
        ranks[value] = below + (count + 1) / 2
        below += count
        ties += count**3 - count
    wins = sum(ranks[value] for value in first) - len(first) * (len(first) + 1) / 2
    variance = pairs / 12 * (total + 1 - ties / (total * (total - 1)))
    return _normal_tail((abs(wins - pairs / 2) - 0.5) / math.sqrt(variance)) if variance > 0 else 1.0


def _judged(test: str, before: float, after: float, p: float, sensitivity: Sensitivity) -> Shift:
    real, factor = p < sensitivity.significance, 1 + sensitivity.min_slowdown
    return Shift(test, before, after, p, real and after >= before * factor, real and before >= after * factor)


def _normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def _median(values: Iterable[float]) -> float:
    return quantile(sorted(values), 0.5)
