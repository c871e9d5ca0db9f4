"""Lists the sorts of evidence, and does the same for all of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from npuci.evidence.base import Remains as Remains
from npuci.evidence.base import Sort as Sort
from npuci.evidence.coverage import COVERAGE
from npuci.evidence.generated import GENERATED
from npuci.results.model import Gathered
from npuci.serialise import dump

SORTS: list[Sort[Any]] = [COVERAGE, GENERATED]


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
