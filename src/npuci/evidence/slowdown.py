"""Whether a difference in timings is a regression: it must be large enough, and more than noise explains."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from statistics import NormalDist, fmean, median, quantiles
from typing import NamedTuple

from npuci.results.findings import Shift
from npuci.results.measurements import Timing

MIN_ROUNDS = 3  # processes a side, from which their own scatter is the measure of noise
MIN_SAMPLES = 5  # for a run's quartiles to say anything of its noise
MIN_RUNS = 4  # for past runs to say anything of the noise between runs
LEVEL_RUNS = 5
EMULATOR_NOISE = 0.15  # at least, between runs: it shares its host with builds and other jobs
UNKNOWN_NOISE = 0.03  # between runs, until there are enough of them to tell
TRIMMED = 5  # one in so many rounds is set aside at either end, so that a disturbed process hides nothing
MISSED = 0.01  # the chance, at each look, of taking a slowdown that counts for one that does not
SUSPECT_SHARES = (2 / 3, 2)  # of `min_slowdown`: what raises a suspicion without noise, and in any noise
SUSPECT_DEVIATIONS = 2
IQR_PER_SIGMA = 1.349
MAD_PER_SIGMA = 0.6745
MEDIAN_ERROR = 1.2533  # a median's standard error, in those of a mean
_LARGEST_LOGARITHM = 100  # of a ratio, so that absurd timings cannot overflow


@dataclass(frozen=True, slots=True)
class Sensitivity:
    """How large and how certain a change of speed must be to count."""

    min_slowdown: float = 0.03
    significance: float = 0.002  # the chance of a false alarm
    rounds: int = 10  # at most, a side

    def shared_by(self, chances: int) -> Sensitivity:
        """Return what holds for each of so many chances of a false alarm, so that this holds for all together."""
        return replace(self, significance=self.significance / max(chances, 1))


class Spread(NamedTuple):
    """What history keeps of one run's samples."""

    median: float
    low: float  # the quartiles
    high: float
    samples: float

    @classmethod
    def of(cls, timing: Timing) -> Spread:
        samples = timing.samples
        low, middle, high = quantiles(samples, method="inclusive") if len(samples) > 1 else samples * 3
        return cls(middle, low, high, len(samples))

    @property
    def error(self) -> float:
        """The standard error of the median's logarithm."""
        return MEDIAN_ERROR * math.log(self.high / self.low) / IQR_PER_SIGMA / math.sqrt(self.samples)


class Difference(NamedTuple):
    """The trimmed means of two sets of values, and how well their difference is known (Yuen's form of the t-test)."""

    before: float
    after: float
    error: float
    freedom: int

    @classmethod
    def of(cls, first: Sequence[float], second: Sequence[float]) -> Difference:
        means, counts, squares = [], [], 0.0
        for side in (first, second):
            cut = len(side) // TRIMMED
            kept = sorted(side)[cut : len(side) - cut]
            padded = [kept[0]] * cut + kept + [kept[-1]] * cut
            centre = fmean(padded)
            squares += math.fsum((value - centre) ** 2 for value in padded)
            means.append(fmean(kept))
            counts.append(len(kept))
        freedom = sum(counts) - 2
        return cls(means[0], means[1], math.sqrt(squares / freedom * (1 / counts[0] + 1 / counts[1])), freedom)

    @property
    def p(self) -> float:
        """The one-sided p-value, in the direction in which the means differ."""
        return _tail(math.atan2(abs(self.after - self.before), self.error * math.sqrt(self.freedom)), self.freedom)

    @property
    def at_most(self) -> float:
        """The largest increase that the values leave plausible."""
        return self.after - self.before + _deviations(MISSED, self.freedom) * self.error


def side_by_side(base: Mapping[str, Timing], head: Mapping[str, Timing], sensitivity: Sensitivity) -> list[Shift]:
    """Every timing that both sides have, measured in turn on one card. The worst comes first.

    Each timing, and each round after which measuring may stop, gets a share of the job's chance of a false alarm.
    """
    shared = [test for test, timing in head.items() if test in base and base[test].clock == timing.clock]
    of_each = sensitivity.shared_by(len(shared) * max(sensitivity.rounds - MIN_ROUNDS + 1, 1))
    # Where few rounds are allowed, it is enough that all of one side's are slower than all of the other's.
    rounds = sensitivity.rounds
    by_ranks = max(sensitivity.significance, mann_whitney(range(rounds), range(rounds, 2 * rounds)))
    shifts = (_compare(test, base[test], head[test], of_each, by_ranks) for test in shared)
    return sorted(shifts, key=lambda shift: -shift.ratio)


def is_settled(shifts: Sequence[Shift], rounds: int, suspects: Collection[str] = ()) -> bool:
    """Tell whether these rounds have answered for each of the suspects, or for every timing if none is named."""
    return rounds >= MIN_ROUNDS and not any(each.hidden for each in shifts if each.test in suspects or not suspects)


def _compare(test: str, base: Timing, head: Timing, sensitivity: Sensitivity, by_ranks: float) -> Shift:
    """Samples from one process share its luck with memory and clocks, so with enough processes each counts once.

    That luck may be one of two levels, so that a few processes agree closely by chance and mislead the t-test. A
    regression must therefore also reach the p-value `by_ranks` in the rank test, which assumes nothing of the noise.
    """
    if min(len(base.rounds), len(head.rounds)) < MIN_ROUNDS:
        return _judged(test, base.median, head.median, mann_whitney(base.samples, head.samples), sensitivity)
    before, after = ([math.log(median(samples)) for samples in side.rounds] for side in (base, head))
    found = Difference.of(before, after)
    shift = _judged(test, math.exp(found.before), math.exp(found.after), found.p, sensitivity)
    if shift.slower and mann_whitney(before, after) > by_ranks:
        shift = replace(shift, slower=False)
    at_most = math.expm1(min(found.at_most, _LARGEST_LOGARITHM))
    return replace(shift, hidden=at_most) if at_most >= sensitivity.min_slowdown and not shift.slower else shift


def against_runs(test: str, now: Spread, runs: Sequence[Spread], sensitivity: Sensitivity, clock: str) -> Shift:
    """One run against earlier ones, oldest first.

    The level to beat is the last run's or the recent median, whichever is nearer: one lucky night is no standard, and
    a step is reported once. The noise is the larger of that within the runs and that between them.
    """
    level = min(_levels(runs), key=lambda value: abs(math.log(now.median / value)))
    noises = []
    if clock == "emulator":
        noises.append(EMULATOR_NOISE if len(runs) >= MIN_RUNS else math.inf)
    if min(now.samples, runs[-1].samples) >= MIN_SAMPLES:
        noises += [math.hypot(now.error, runs[-1].error), UNKNOWN_NOISE if len(runs) < MIN_RUNS else 0]
    if len(runs) >= MIN_RUNS:
        noises.append(_noise_between(runs))
    p = NormalDist().cdf(-abs(math.log(now.median / level)) / max(*noises, 1e-9)) if noises else 1.0
    return _judged(test, level, now.median, p, sensitivity)


def looks_slower(now: Spread, runs: Sequence[Spread], sensitivity: Sensitivity) -> bool:
    """Tell whether a timing is worth measuring beside the base. Without earlier runs nothing else can clear it.

    A wrong yes costs only card time, so less than a regression is enough. The level to beat is the recent median, or
    the last run's if that was clearly faster.
    """
    if not runs:
        return True
    (last, usual), factor = _levels(runs), 1 + least_suspect(runs, sensitivity)
    return now.median >= (last if last * factor < usual else usual) * factor


def least_suspect(runs: Sequence[Spread], sensitivity: Sensitivity) -> float:
    """Return the smallest slowdown that stands out from these runs. It has a cap, as many steps look like noise."""
    noise = _noise_between(runs) / math.sqrt(2) if len(runs) >= MIN_RUNS else 0.0
    least, most = (share * sensitivity.min_slowdown for share in SUSPECT_SHARES)
    return min(max(least, SUSPECT_DEVIATIONS * noise), most)


def _levels(runs: Sequence[Spread]) -> tuple[float, float]:
    return runs[-1].median, median([each.median for each in runs[-LEVEL_RUNS:]])


def _noise_between(runs: Sequence[Spread]) -> float:
    """Return the scatter of one run against the next. Unlike a standard deviation, a step does not inflate it."""
    return median([abs(math.log(b.median / a.median)) for a, b in pairwise(runs)]) / MAD_PER_SIGMA


def _tail(angle: float, freedom: int) -> float:
    """Return the share of Student's distribution beyond tan(angle) * sqrt(freedom).

    For whole degrees of freedom that is a finite series in the angle's cosine.
    """
    odd = freedom % 2
    term, series = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    inside = (angle + math.sin(angle) * series) * 2 / math.pi if odd else math.sin(angle) * series
    return max(0.0, (1 - inside) / 2)


@lru_cache
def _deviations(share: float, freedom: int) -> float:
    """Return the value beyond which that share of Student's distribution lies."""
    low, high = 0.0, math.pi / 2
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _tail(middle, freedom) > share else (low, middle)
    return math.tan(high) * math.sqrt(freedom)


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
    return NormalDist().cdf((0.5 - abs(wins - pairs / 2)) / math.sqrt(variance)) if variance > 0 else 1.0


def _judged(test: str, before: float, after: float, p: float, sensitivity: Sensitivity) -> Shift:
    real, factor = p < sensitivity.significance, 1 + sensitivity.min_slowdown
    return Shift(test, before, after, p, real and after >= before * factor, real and before >= after * factor)
