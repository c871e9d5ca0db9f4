"""How often a slowdown is caught, and how often noise is taken for one, on seeded, simulated timings.

Usage: python -m benchmarks regressions [--trials 2000] [--seed 1]
"""

from __future__ import annotations

import argparse
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from npuci.analysis.baseline import LOOK_BACK
from npuci.config.figures import Performance
from npuci.evidence.slowdown import Spread, against_runs, compare
from npuci.results.measurements import Timing

SAMPLES = 30
SLOWDOWN = 1.15
SETTINGS = Performance()


@dataclass(frozen=True)
class Noise:
    title: str
    sample: float
    process: float = 0.0  # shifts every sample of one process alike
    spikes: float = 0.0  # the share of samples that take two to five times as long

    def measure(self, rng: random.Random, level: float, rounds: int) -> Timing:
        def sample(shifted: float) -> float:
            return (
                shifted * rng.lognormvariate(0, self.sample) * (rng.uniform(2, 5) if rng.random() < self.spikes else 1)
            )

        levels = [100 * level * rng.lognormvariate(0, self.process) for _ in range(rounds)]
        return Timing("test", "device", tuple(tuple(sample(shifted) for _ in range(SAMPLES)) for shifted in levels))


NOISES = (
    Noise("3% per sample", 0.03),
    Noise("3% per sample, 1 in 20 a spike", 0.03, spikes=0.05),
    Noise("3% per sample, 3% per process", 0.03, process=0.03),
    Noise("3% per sample, 10% per process", 0.03, process=0.1),
)

Trial = Callable[[Noise, random.Random, float], bool]


def compared(rounds: int) -> Trial:
    def trial(noise: Noise, rng: random.Random, level: float) -> bool:
        return compare(
            "test", noise.measure(rng, 1, rounds), noise.measure(rng, level, rounds), SETTINGS.sensitivity
        ).slower

    return trial


def against_history(nights: int) -> Trial:
    def trial(noise: Noise, rng: random.Random, level: float) -> bool:
        past = [Spread.of(noise.measure(rng, 1, 1)) for _ in range(nights)]
        return against_runs(
            "test", Spread.of(noise.measure(rng, level, 1)), past, SETTINGS.sensitivity, "device"
        ).slower

    return trial


METHODS = {
    f"--compare, {SETTINGS.rounds} rounds": compared(SETTINGS.rounds),
    "--compare, 1 round": compared(1),
    f"history of {LOOK_BACK} runs": against_history(LOOK_BACK),
    "history of 1 run": against_history(1),
}


def rates(trial: Trial, noise: Noise, trials: int, seed: int) -> tuple[float, float]:
    """The share of slowdowns caught, and the share of unchanged timings called slower."""
    rng = random.Random(seed)
    caught, alarms = (sum(trial(noise, rng, level) for _ in range(trials)) / trials for level in (SLOWDOWN, 1))
    return caught, alarms


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(argv)
    print(f"A {SLOWDOWN - 1:.0%} slowdown, {SAMPLES} samples a process, {options.trials} trials")
    print(f"{'noise':32} {'method':22} {'caught':>7} {'false alarms':>13}")
    for noise in NOISES:
        for title, trial in METHODS.items():
            caught, alarms = rates(trial, noise, options.trials, options.seed)
            print(f"{noise.title:32} {title:22} {caught:7.1%} {alarms:13.2%}")


if __name__ == "__main__":
    main()
