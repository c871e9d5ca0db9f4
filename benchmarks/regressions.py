"""How often the speed gate catches a slowdown, how often noise fails a job, and the rounds that this costs.

Usage: python -m benchmarks regressions [--timings FILE] [--trials 2000] [--seed 1]

FILE is JSON. For each kernel it has `base` and `more_work`, each a list of processes' samples in microseconds. The
rates are from the second half of the processes, so tune on the first (`--first-half`). Without FILE, timings are
simulated. Each trial draws main's history, the job's own run and every round anew.
"""

from __future__ import annotations

import argparse
import json
import random
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import cast

from npuci.analysis.baseline import LOOK_BACK
from npuci.analysis.creep import creep
from npuci.analysis.speed import suspects
from npuci.evidence.slowdown import Sensitivity, Spread, side_by_side
from npuci.evidence.timings import timings
from npuci.execute.specs import Comparison, Control, Retiming, StepResult, TestSpec
from npuci.execute.testing.turns import in_turns
from npuci.history.points import Points
from npuci.results.measurements import Timing
from npuci.results.model import Status

CAUGHT_GOAL = 0.95  # for each of the largest kernels
LARGEST = 4
ALARMS_GOAL = 0.005
CLOCK = "queued"

Kernels = Mapping[str, Mapping[str, Sequence[Sequence[float]]]]


@dataclass(frozen=True)
class Method:
    """One way to judge a job."""

    title: str
    sensitivity: Sensitivity
    history: int  # main's runs; with none, every timing is measured beside the base


DEFAULT = Method(f"default, {LOOK_BACK} runs of main", Sensitivity(), LOOK_BACK)
METHODS = (
    Method("--compare, at 10%", Sensitivity(min_slowdown=0.1, rounds=5), 0),
    Method("--compare, or no run of main", Sensitivity(), 0),
    Method("default, 1 run of main", Sensitivity(), 1),
    DEFAULT,
)


class Lab:
    """Draws processes at random. One process times all the kernels, so they share its luck."""

    def __init__(self, kernels: Kernels, seed: int) -> None:
        self.names = sorted(kernels, key=lambda name: median(kernels[name]["base"][0]))
        self._rng = random.Random(seed)
        self._count = len(kernels[self.names[0]]["base"])
        self._timings = {
            (name, side): [Timing(name, CLOCK, (tuple(samples),)) for samples in kernels[name][side]]
            for name in kernels
            for side in ("base", "more_work")
        }
        self._spreads = {key: list(map(Spread.of, found)) for key, found in self._timings.items()}

    def points(self, slowed: Collection[str] = ()) -> Points:
        drawn = self._rng.randrange(self._count)
        return Points({(key[0], CLOCK): self._spreads[key][drawn] for key in self._keys(slowed)}, {})

    def turn(self, slowed: Collection[str] = ()) -> StepResult:
        drawn = self._rng.randrange(self._count)
        return StepResult(status=Status.PASSED, profile=tuple(self._timings[key][drawn] for key in self._keys(slowed)))

    def judge(self, method: Method, slowed: Collection[str] = ()) -> tuple[set[str], int]:
        """Return the kernels that fail the job, and the number of rounds that it took."""
        suspected = suspects(self.points(slowed), [self.points() for _ in range(method.history)], method.sensitivity)
        if not suspected:
            return set(), 0
        asked = SimpleNamespace(
            comparison=Comparison("", (), method.sensitivity), retiming=Retiming((*suspected,), True)
        )
        passed = StepResult(status=Status.PASSED)
        both = in_turns(cast(TestSpec, asked), passed, lambda: self.turn(slowed), self.turn, Control())
        shifts = side_by_side(timings((), both.base_profile), timings((), both.profile), method.sensitivity)
        return {shift.test for shift in shifts if shift.slower}, len(both.profile[0].rounds)

    def creeps(self, name: str, step: float) -> bool:
        """Tell whether ten such steps, one in every third run of main, are a finding three runs after the last."""
        medians = [
            self.points().spreads[name, CLOCK].median * step ** min(max(run // 3 - 9, 0), 10) for run in range(61)
        ]
        return creep(medians, Sensitivity()) is not None

    def _keys(self, slowed: Collection[str]) -> list[tuple[str, str]]:
        return [(name, "more_work" if name in slowed else "base") for name in self.names]


def simulated(seed: int, noise: float = 0.005, processes: int = 60) -> Kernels:
    """Make nine kernels that `more_work` slows by 5%, with that noise for each process and 2% for each sample."""
    rng = random.Random(seed)

    def process(level: float) -> list[float]:
        level *= rng.lognormvariate(0, noise)
        return [level * rng.lognormvariate(0, 0.02) for _ in range(30)]

    sides = {"base": 1, "more_work": 1.05}
    return {
        f"kernel_{size}": {
            side: [process(10 * size * factor) for _ in range(processes)] for side, factor in sides.items()
        }
        for size in range(1, 10)
    }


def half_of(kernels: Kernels, *, first: bool) -> Kernels:
    def half(processes: Sequence[Sequence[float]]) -> Sequence[Sequence[float]]:
        return processes[: len(processes) // 2] if first else processes[len(processes) // 2 :]

    return {name: {side: half(kernels[name][side]) for side in ("base", "more_work")} for name in kernels}


def caught(lab: Lab, method: Method, name: str, trials: int) -> float:
    """Return how often a job fails by this kernel, when it alone is slower."""
    return sum(name in lab.judge(method, [name])[0] for _ in range(trials)) / trials


def unchanged(lab: Lab, method: Method, trials: int) -> tuple[float, float, float]:
    """Return how often a job that is no slower fails, how often it is timed again, and its mean number of rounds."""
    totals: Counter[str] = Counter()
    for _ in range(trials):
        failing, rounds = lab.judge(method)
        totals.update(alarms=bool(failing), again=bool(rounds), rounds=rounds)
    return totals["alarms"] / trials, totals["again"] / trials, totals["rounds"] / trials


def main(argv: Sequence[str] | None = None) -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--timings", type=Path)
    parser.add_argument("--first-half", action="store_true")
    parser.add_argument("--trials", type=int, default=2000, help="of a job that is no slower; a tenth for each kernel")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(argv)
    kernels = json.loads(options.timings.read_text()) if options.timings else simulated(options.seed)
    lab, few, missed = (
        Lab(half_of(kernels, first=options.first_half), options.seed),
        max(options.trials // 10, 1),
        False,
    )
    for method in METHODS:
        alarms, again, rounds = unchanged(lab, method, options.trials)
        rates = {name: caught(lab, method, name, few) for name in lab.names}
        print(f"{method.title}\n  no slower: {alarms:.2%} fail, {again:.1%} are timed again, {rounds:.1f} rounds a job")
        print("  caught:", ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items()), flush=True)
        if method is DEFAULT:
            missed = alarms >= ALARMS_GOAL or min(rates[name] for name in lab.names[-LARGEST:]) < CAUGHT_GOAL
    for title, step in (("ten slowdowns of 2%", 1.02), ("no slowdown", 1)):
        found = {name: sum(lab.creeps(name, step) for _ in range(few)) / few for name in lab.names}
        print(f"a finding after {title}:", ", ".join(f"{name} {rate:.1%}" for name, rate in found.items()))
    print(
        f"Goal: {CAUGHT_GOAL:.0%} of the {LARGEST} largest, under {ALARMS_GOAL:.1%} fail:",
        "MISSED" if missed else "met",
    )
    return missed
