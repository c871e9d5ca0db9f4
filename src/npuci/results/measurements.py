"""What tests and profilers measure: errors and timings, as numbers."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import median

CARD_CLOCKS = frozenset({"cold", "queued", "device", "profiler"})


@dataclass(frozen=True, slots=True)
class Accuracy:
    """One call of `npu_precision`. An error that is NaN or infinite is held as the largest float."""

    name: str = ""  # tells a test's outputs apart
    mere: float | None = None
    mare: float | None = None
    max_abs_error: float | None = None
    share: float | None = None  # of the error that its standard allows
    threshold: float | None = None
    standard: str = ""
    dtype: str = ""
    shape: str = ""


@dataclass(frozen=True, slots=True)
class Timing:
    """One call of `npu_benchmark`, or one kernel of a profile."""

    name: str  # tells a test's timings apart; in a profile, `npuci.profile.<kind of file>::<kernel>`
    clock: str  # one of CARD_CLOCKS, wall or emulator; timings of different clocks are never compared
    rounds: tuple[tuple[float, ...], ...]  # microseconds, for each process that measured it
    bytes: float | None = None
    flops: float | None = None

    @property
    def samples(self) -> list[float]:
        return [sample for samples in self.rounds for sample in samples]

    @property
    def median(self) -> float:
        return median(self.samples)


@dataclass(frozen=True, slots=True)
class WorstError:
    """The largest mean and the largest maximum relative error among a job's tests. None where none was measured."""

    mere: float | None = None
    mare: float | None = None


def format_microseconds(value: float) -> str:
    if value >= 999_500:
        return f"{value / 1e6:.3g} s"
    if value >= 999.5:
        return f"{value / 1e3:.3g} ms"
    return f"{value:.3g} µs"
