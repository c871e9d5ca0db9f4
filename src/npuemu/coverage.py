"""Reads which lines and tiling keys ran, from the folder in which programs recorded their probes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from npuemu.driver.probes import DATA_VARIABLE, KEY, LINES, ROOT_VARIABLE

__all__ = ["DATA_VARIABLE", "ROOT_VARIABLE", "Probe", "lcov", "probe_count", "probes_in"]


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


def lcov(folder: Path) -> str:
    """The records as an LCOV tracefile. A line ran if any statement on it did, and a tiling key is a function."""
    lines: dict[str, dict[int, bool]] = {}
    keys: dict[str, dict[int, bool]] = {}
    for record in folder.iterdir():
        for probe in probes_in(record):
            known = (lines if probe.key is None else keys).setdefault(probe.file, {})
            for number in probe.lines if probe.key is None else (probe.key,):
                known[number] = probe.ran or known.get(number, False)
    return "".join(_section(file, lines.get(file, {}), keys.get(file, {})) for file in sorted({*lines, *keys}))


def _section(file: str, lines: dict[int, bool], keys: dict[int, bool]) -> str:
    rows = [
        f"SF:{file}",
        *(f"FN:{min(lines, default=1)},tiling key {key}" for key in sorted(keys)),
        *(f"FNDA:{int(ran)},tiling key {key}" for key, ran in sorted(keys.items())),
        *(f"DA:{line},{int(ran)}" for line, ran in sorted(lines.items())),
        f"LF:{len(lines)}",
        f"LH:{sum(lines.values())}",
        "end_of_record",
    ]
    return "\n".join(rows) + "\n"
