"""Reads and writes the formats of line coverage: the emulator's records, LCOV and Cobertura."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

RECORDS = "npuemu-probes"  # the folder in a step's `{scratch}` that the emulator records in
REPORTS = "**/*.[ilx][ncm][fol]*"  # .info, .lcov and .xml in one pattern, since each pattern walks the workspace

_LARGEST_REPORT = 64 << 20
_WORKSPACE = re.compile(r"^/.*/[0-9a-f]{6,10}/work/")  # of this step, or of the build that compiled the file


@dataclass(frozen=True)
class FileCoverage:
    """Which of one file's lines ran, and which of the tiling keys of a kernel in it."""

    ran: tuple[int, ...] = ()
    missed: tuple[int, ...] = ()
    keys_ran: tuple[int, ...] = ()
    keys_missed: tuple[int, ...] = ()

    @classmethod
    def of(cls, lines: Iterable[tuple[int, bool]], keys: Iterable[tuple[int, bool]] = ()) -> FileCoverage:
        """Sum up reports of whether each line or key ran. It did if any of them says so."""
        return cls(*_ran_and_missed(lines), *_ran_and_missed(keys))

    @property
    def lines(self) -> list[tuple[int, bool]]:
        return sorted([*((line, True) for line in self.ran), *((line, False) for line in self.missed)])

    @property
    def keys(self) -> list[tuple[int, bool]]:
        return sorted([*((key, True) for key in self.keys_ran), *((key, False) for key in self.keys_missed)])


Files = dict[str, FileCoverage]


def merged(parts: Iterable[tuple[str, FileCoverage]]) -> Files:
    """Join what several reports say of each file."""
    by_path: dict[str, list[FileCoverage]] = {}
    for path, part in parts:
        by_path.setdefault(path, []).append(part)
    return {
        path: FileCoverage.of((pair for p in alike for pair in p.lines), (pair for p in alike for pair in p.keys))
        for path, alike in sorted(by_path.items())
    }


def read_record(record: Path) -> Iterator[tuple[str, FileCoverage]]:
    """Read the probes of one of the emulator's objects."""
    from npuemu.coverage import probes_in

    with suppress(ValueError):  # a step may leave anything there
        probes = list(probes_in(record))
        for path in {probe.file for probe in probes}:
            own = [probe for probe in probes if probe.file == path]
            lines = ((line, probe.ran) for probe in own for line in probe.lines)
            yield path, FileCoverage.of(lines, ((probe.key, probe.ran) for probe in own if probe.key is not None))


def read_report(file: Path) -> list[tuple[str, FileCoverage]]:
    """Read an LCOV or a Cobertura file. Any other file gives nothing."""
    if file.suffix not in (".info", ".lcov", ".xml") or file.stat().st_size > _LARGEST_REPORT:
        return []
    with file.open("rb") as stream:
        start = stream.read(1024)
    found: list[tuple[str, FileCoverage]] = []
    with suppress(ValueError, ElementTree.ParseError):
        if b"<coverage" in start:
            found = list(_cobertura(ElementTree.parse(file).getroot()))
        elif b"SF:" in start:
            found = list(_lcov(file.read_text(encoding="utf-8-sig", errors="replace")))
    return [(posixpath.normpath(_WORKSPACE.sub("", path)), part) for path, part in found]


def as_lcov(files: Mapping[str, FileCoverage]) -> str:
    """Write an LCOV tracefile, in which a tiling key is a function."""
    rows = []
    for path, file in files.items():
        lines = file.lines
        rows += [
            f"SF:{path}",
            *(f"FN:{lines[0][0] if lines else 1},tiling key {key}" for key, _ in file.keys),
            *(f"FNDA:{int(ran)},tiling key {key}" for key, ran in file.keys),
            *(f"DA:{line},{int(ran)}" for line, ran in lines),
            f"LF:{len(lines)}",
            f"LH:{len(file.ran)}",
            "end_of_record",
        ]
    return "".join(f"{row}\n" for row in rows)


def _lcov(text: str) -> Iterator[tuple[str, FileCoverage]]:
    for section in re.split(r"(?m)^SF:", text)[1:]:
        counts = re.findall(r"(?m)^DA:(\d+),(-?\d+)", section)
        yield section.partition("\n")[0].strip(), FileCoverage.of((int(line), int(n) != 0) for line, n in counts)


def _cobertura(root: ElementTree.Element) -> Iterator[tuple[str, FileCoverage]]:
    """With several source folders, a file's name does not say which it is in."""
    folders = [source.text or "" for source in root.iter("source")]
    for element in root.iter("class"):
        lines = ((int(line.get("number", "")), line.get("hits") != "0") for line in element.iter("line"))
        path = posixpath.join(folders[0].strip() if len(folders) == 1 else "", element.get("filename", ""))
        yield path, FileCoverage.of(lines)


def _ran_and_missed(reports: Iterable[tuple[int, bool]]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    listed = list(reports)
    ran = {number for number, did_run in listed if did_run}
    return tuple(sorted(ran)), tuple(sorted({number for number, _ in listed} - ran))
