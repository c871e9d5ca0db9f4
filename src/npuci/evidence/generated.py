"""What generated cases found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from npuci.evidence.base import Remains, Sort

_MEANINGS = {
    "regression": "passes on the base",
    "standing": "fails on the base too",
    "new": "no base runs it",
    "bits": "passes on both",
}


@dataclass(frozen=True)
class GeneratedFailure:
    """The cases that fail for one cause, with the smallest of them."""

    novelty: str  # a key of _MEANINGS
    message: str
    cases: int
    inputs: str  # of the smallest, in a few words
    file: str  # of the op's tests, that `text` can be pasted into
    text: str
    rerun: str  # the command that then runs it
    cores: str = ""  # how many, if it was found on fewer than the chip has and not confirmed on all

    @property
    def is_regression(self) -> bool:
        return self.novelty == "regression"

    def __str__(self) -> str:
        unconfirmed = f", on {self.cores} cores and not confirmed on the chip's own number" if self.cores else ""
        return f"{self.inputs} ({_MEANINGS.get(self.novelty)}{unconfirmed}): {self.message}"

    @property
    def advice(self) -> str:
        return f"To keep the case, add this to {self.file}, and run: {self.rerun}"


@dataclass(frozen=True)
class GeneratedCases:
    """How many cases ran, and those that failed. A regression comes first."""

    cases: int
    seconds: float  # of CPU time
    failures: tuple[GeneratedFailure, ...] = ()

    @property
    def regressions(self) -> list[GeneratedFailure]:
        return [failure for failure in self.failures if failure.is_regression]

    @property
    def findings(self) -> list[GeneratedFailure]:
        """The failures that do not fail the job."""
        return [failure for failure in self.failures if not failure.is_regression]


class _GeneratedSort(Sort[GeneratedCases]):
    name = "generated"
    holds = GeneratedCases

    def read(self, remains: Remains) -> None:
        """Only the step that generates cases has this evidence, and it says so itself."""

    def merge(self, parts: Sequence[GeneratedCases]) -> GeneratedCases:
        failures = tuple(failure for part in parts for failure in part.failures)
        return GeneratedCases(sum(part.cases for part in parts), sum(part.seconds for part in parts), failures)

    def compare(self, now: GeneratedCases, on_main: GeneratedCases) -> str:
        return ""  # each case was compared with the base as it ran

    def describe(self, value: GeneratedCases) -> str:
        failed = sum(failure.cases for failure in value.failures)
        return f"{value.cases} cases in {value.seconds:.0f} CPU-seconds, of which {failed or 'none'} failed"


GENERATED = _GeneratedSort()
