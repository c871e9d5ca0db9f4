"""Kernel durations from the CSV files of torch_npu.profiler and msprof."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from npuci.errors import ReportError
from npuci.evidence.properties import PROFILE
from npuci.results.inputs import find_results, open_result
from npuci.results.measurements import Timing

KINDS = {"kernel_details*.csv": "kernel_details", "op_summary*.csv": "op_summary", "opbasicinfo*.csv": "OpBasicInfo"}
NAME = ("name", "opname")
DURATION = ("duration(us)", "taskduration(us)")
TYPE = ("type", "optype")
INPUTS = ("inputshapes", "inputdatatypes")
HOUSEKEEPING = ("CannBenchWarmup", "CannBenchCacheClean")  # kernels that raise the clock or flush the cache


def read_profile(folder: Path) -> tuple[Timing, ...]:
    """The kernels of every profile below `folder`. They are measurements, and no evidence that anything passed."""
    if folder.is_symlink() or not folder.is_dir():
        return ()
    # The folder is the job's to fill, and a link in it could lead to any file of the host.
    return read_profile_files(path for path in find_results(folder, *KINDS) if not path.is_symlink())


def read_profile_files(paths: Iterable[Path]) -> tuple[Timing, ...]:
    """One timing for each kind of file, kernel and set of inputs, with every launch as a sample."""
    rounds: dict[str, list[tuple[float, ...]]] = {}
    for path in paths:
        kind = next((kind for pattern, kind in KINDS.items() if fnmatchcase(path.name.lower(), pattern)), "kernels")
        for kernel, samples in _read(path).items():
            rounds.setdefault(f"{PROFILE}.{kind}::{kernel}", []).append(tuple(samples))
    return tuple(Timing(name, "profiler", tuple(found)) for name, found in rounds.items())


def _read(path: Path) -> dict[str, list[float]]:
    kernels: dict[str, list[float]] = {}
    with open_result(path) as stream, io.TextIOWrapper(stream, "utf-8-sig", "replace", newline="") as text:
        reader = csv.reader(text, strict=True)
        try:
            for kernel, microseconds in _launches(row for row in reader if "".join(row).strip()):
                kernels.setdefault(kernel, []).append(microseconds)
        except (csv.Error, ValueError) as error:
            raise ReportError(
                f"{path}:{max(reader.line_num, 1)}: {error}. Use the whole file, as the profiler wrote it."
            ) from None
    return kernels


def _launches(rows: Iterator[list[str]]) -> Iterator[tuple[str, float]]:
    header = ["".join(cell.lower().split()) for cell in next(rows, [])]
    while header and not header[-1]:
        header.pop()
    names, durations, types, inputs = (_columns(header, wanted) for wanted in (NAME, DURATION, TYPE, INPUTS))
    if not names or not durations:
        raise ValueError("the first row must name, between commas, '[Op] Name' and '[Task] Duration(us)'")
    for row in rows:
        if len(row) < len(header):
            raise ValueError(f"the row is cut short, with {len(row)} of {len(header)} columns")
        cells = [cell.strip().strip('"') for cell in row]
        duration = cells[durations[0]]
        if _absent(duration) or any(word in cells[column] for column in types for word in HOUSEKEEPING):
            continue
        given = " ".join(cells[column] for column in inputs if not _absent(cells[column]))
        if 1e-6 < (microseconds := float(duration)) < 1e15:
            yield (f"{cells[names[0]]}[{given}]" if given else cells[names[0]]), microseconds


def _columns(header: list[str], wanted: Sequence[str]) -> list[int]:
    return [header.index(name) for name in wanted if name in header]


def _absent(cell: str) -> bool:
    return cell.upper() in ("", "NA", "N/A")
