"""Reads which lines and tiling keys ran, from the folder in which programs recorded their probes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from npuemu.driver.probes import DATA_VARIABLE, KEY, LINES, ROOT_VARIABLE

__all__ = ["DATA_VARIABLE", "ROOT_VARIABLE", "Probe", "probe_count", "probes_in"]


@dataclass(frozen=True)
class Probe:
    """Stands for the lines of one statement, or for one tiling key."""

    file: str
    lines: tuple[int, ...]
    key: int | None
    ran: bool


def probe_count(record: Path) -> int:
    """How many bytes at the start of a record are probes."""
    return int(record.suffix[1:])


def probes_in(record: Path) -> Iterator[Probe]:
    data, count = record.read_bytes(), probe_count(record)
    for ran, row in zip(data[:count], os.fsdecode(data[count:]).split("\n"), strict=False):
        kind, file, numbers = row.split("\t")
        lines = tuple(map(int, numbers.split())) if kind == LINES else ()
        yield Probe(file, lines, int(numbers) if kind == KEY else None, bool(ran))
