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
    """Reads the probes that workers record in a folder. A set of probes is a number, with a bit for each."""

    def __init__(self, folder: Path, changed: Mapping[str, Sequence[int]]) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._changed = changed
        self._records: dict[str, tuple[NDArray[np.uint8], int]] = {}
        self._times_reached = Counter[int]()
        self.count = 0
        self.changed = self.near = self.in_changed_files = 0

    @property
    def variables(self) -> dict[str, str]:
        """For a worker that is to record here."""
        return {coverage.DATA_VARIABLE: str(self._folder)}

    def take(self) -> int:
        """The probes that were set since the last call."""
        for name in sorted(set(os.listdir(self._folder)) - self._records.keys()):  # noqa: PTH208 - it is called often
            self._add(self._folder / name)
        reached = 0
        for probes, first in self._records.values():
            if probes.any():
                reached |= int.from_bytes(np.packbits(probes, bitorder="little").tobytes(), "little") << first
                probes[:] = 0
        return reached

    def note(self, reached: int) -> None:
        """Counts a case that ran."""
        self._times_reached.update(_members(reached & self.changed))

    def rarity(self, reached: int) -> float:
        """From 0 to 1. It is higher the fewer other cases ran one of the changed statements among these."""
        return 1 / max(1, min(map(self._times_reached.__getitem__, _members(reached & self.changed)), default=1e9))

    def _add(self, record: Path) -> None:
        with record.open("r+b") as file:
            shared = mmap.mmap(file.fileno(), coverage.probe_count(record))
        self._records[record.name] = np.frombuffer(shared, np.uint8), self.count
        probes = list(enumerate(coverage.probes_in(record), self.count))
        self.count += len(shared)
        for file_name, changed in self._changed.items():
            by_line: dict[int, int] = {}
            for number, probe in probes:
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


def _members(probes: int) -> Iterator[int]:
    while probes:
        yield (lowest := probes & -probes).bit_length()
        probes ^= lowest
