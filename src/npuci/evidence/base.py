"""What each sort of evidence beyond tests and their measurements must offer.

A result holds such evidence as JSON under its sort's name, so the engines, the cache and the history carry it unread.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from npuci.results.model import Gathered
from npuci.serialise import dump, load

T = TypeVar("T")


@dataclass(frozen=True)
class Remains:
    """What a step's command left behind."""

    find: Callable[[str], list[Path]]  # the files that match a pattern, below the step's folder or its `{scratch}`
    output: str


class Sort(ABC, Generic[T]):
    """One sort of evidence, whose value is a `T`. To add one, put it in `SORTS`, in sorts.py."""

    name: str
    holds: type[T]

    @abstractmethod
    def read(self, remains: Remains) -> T | None:
        """Take the evidence from what one step left. Returns None if it left none."""

    @abstractmethod
    def merge(self, parts: Sequence[T]) -> T:
        """Make one value of those of a job's steps or shards."""

    @abstractmethod
    def compare(self, now: T, on_main: T) -> str:
        """Say in a line what has got worse since main's last result, or return ""."""

    @abstractmethod
    def describe(self, value: T) -> str:
        """Say in a line what the value shows."""

    def of(self, evidence: Gathered) -> T | None:
        """Return this sort's value in a result's evidence."""
        return load(self.holds, evidence[self.name]) if self.name in evidence else None

    def gathered(self, value: T) -> Gathered:
        """Return a result's evidence that holds only this value."""
        return {self.name: dump(value).decode()}
