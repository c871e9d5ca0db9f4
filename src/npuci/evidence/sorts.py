"""The seam for evidence beyond tests and their measurements.

A result holds such evidence as JSON under its sort's name, so the engines, the cache and the history carry it unread.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from npuci.results.model import Gathered
from npuci.serialise import dump, load

T = TypeVar("T")


@dataclass(frozen=True)
class Remains:
    """What a step's command left behind."""

    find: Callable[[str], list[Path]]  # the files that match a pattern, below the step's folder or its `{scratch}`
    output: str


class Sort(ABC, Generic[T]):
    """One sort of evidence, whose value is a `T`. To add one, put it in `SORTS`."""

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


SORTS: list[Sort[Any]] = []


def read_all(remains: Remains) -> Gathered:
    """Gather every sort of evidence that a step left."""
    return {sort.name: dump(value).decode() for sort in SORTS if (value := sort.read(remains)) is not None}


def merge_all(parts: Sequence[Gathered]) -> Gathered:
    """Merge the evidence of several steps, sort by sort."""
    found = {sort: [sort.of(part) for part in parts if sort.name in part] for sort in SORTS}
    return {sort.name: dump(sort.merge(values)).decode() for sort, values in found.items() if values}


def compare_all(now: Gathered, on_main: Gathered) -> Iterator[str]:
    """Yield a line for each sort that has got worse since main's last result."""
    shared = (sort for sort in SORTS if sort.name in now and sort.name in on_main)
    return filter(None, (sort.compare(sort.of(now), sort.of(on_main)) for sort in shared))


def describe_all(evidence: Gathered) -> dict[str, str]:
    """Return a line for each sort that a result has, by the sort's name."""
    return {sort.name: sort.describe(sort.of(evidence)) for sort in SORTS if sort.name in evidence}
