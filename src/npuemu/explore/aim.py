"""Tells which statements a case ran, and how close those are to the changed lines."""

import mmap
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from npuemu import coverage

_BESIDE = 2  # lines; a changed line may hold no statement, or have been deleted
_NEAR = 25


class Aim:
    """Reads the probes that workers record in a folder. A set of statements is a number, with a bit for each."""

    def __init__(self, folder: Path, changed: Mapping[str, Sequence[int]]) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._changed = changed
        self._records: dict[str, tuple[NDArray[np.uint8], NDArray[np.intp]]] = {}
        """The probes of each library, and the numbers of their statements."""
        self._numbers: dict[tuple[str, tuple[int, ...], int | None], int] = {}
        self._times_reached = Counter[int]()
        self.changed = self.near = self.in_changed_files = 0

    @property
    def variables(self) -> dict[str, str]:
        """For a worker that is to record here."""
        return {coverage.DATA_VARIABLE: str(self._folder)}

    @property
    def known(self) -> int:
        """The statements of all libraries that have been loaded."""
        return (1 << len(self._numbers)) - 1

    @property
    def knows_all_changed_files(self) -> bool:
        """Tell whether something changed, and each changed file has statements in a library that has been loaded."""
        return bool(self._changed) and self._changed.keys() <= {file for file, _, _ in self._numbers}

    def take(self) -> int:
        """The statements that ran since the last call."""
        for name in sorted(set(os.listdir(self._folder)) - self._records.keys()):  # noqa: PTH208 - it is called often
            self._add(self._folder / name)
        reached = np.zeros(len(self._numbers), bool)
        for probes, numbers in self._records.values():
            if (ran := probes.nonzero()[0]).size:
                reached[numbers[ran]] = True
                probes[ran] = 0
        return int.from_bytes(np.packbits(reached, bitorder="little").tobytes(), "little")

    def note(self, reached: int) -> None:
        """Counts a case that ran."""
        self._times_reached.update(_members(reached & self.changed))

    def rarity(self, reached: int) -> float:
        """From 0 to 1. It is higher the fewer other cases ran one of the changed statements among these."""
        return 1 / max(1, min(map(self._times_reached.__getitem__, _members(reached & self.changed)), default=1e9))

    def lines_of(self, statements: int) -> dict[str, list[int]]:
        places, lines = list(self._numbers), dict[str, list[int]]()
        for number in _members(statements):
            file, own, _ = places[number]
            lines.setdefault(file, []).extend(own)
        return lines

    def _add(self, record: Path) -> None:
        with record.open("r+b") as file:
            shared = mmap.mmap(file.fileno(), coverage.probe_count(record))
        probes = list(coverage.probes_in(record))
        numbers = [self._numbers.setdefault((p.file, p.lines, p.key), len(self._numbers)) for p in probes]
        self._records[record.name] = np.frombuffer(shared, np.uint8), np.array(numbers)
        for file_name, changed in self._changed.items():
            by_line: dict[int, int] = {}
            for number, probe in zip(numbers, probes, strict=True):
                for line in probe.lines if probe.file == file_name else ():
                    by_line[line] = by_line.get(line, 0) | 1 << number
                    self.in_changed_files |= 1 << number
            for line in changed if by_line else ():
                self.changed |= by_line.get(line) or _around(by_line, line, _BESIDE)
                self.near |= _around(by_line, line, _NEAR)


def _around(by_line: Mapping[int, int], line: int, distance: int) -> int:
    probes = 0
    for other in range(line - distance, line + distance + 1):
        probes |= by_line.get(other, 0)
    return probes


def _members(statements: int) -> Iterator[int]:
    while statements:
        yield (lowest := statements & -statements).bit_length() - 1
        statements ^= lowest
