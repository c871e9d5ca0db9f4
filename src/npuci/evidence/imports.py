"""Takes in JUnit and profiler files that were made elsewhere."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from npuci.errors import ReportError, UsageError
from npuci.evidence.junit import read_junit
from npuci.evidence.junit_xml import NotJUnitError
from npuci.evidence.profiler import KINDS, read_profile_files
from npuci.evidence.properties import split_profile
from npuci.evidence.timings import timings
from npuci.results.inputs import find_results, readable
from npuci.results.measurements import Timing
from npuci.results.model import Built, Case, JobResult, Outcome, RunInfo, RunResult, Status

# XML that often lies beside JUnit. Any other root may be an error page saved in a report's place, and is refused.
NEIGHBOURS = {"coverage", "checkstyle", "project"}


@dataclass
class _Source:
    """The files that make one job."""

    reports: list[Path] = field(default_factory=list)
    profiles: list[Path] = field(default_factory=list)


def import_results(
    paths: Sequence[Path],
    reports: Path,
    info: RunInfo,
    *,
    target: str,
    arch: str = "",
    op: str = "",
    last_result: Callable[[JobResult], JobResult | None] = lambda job: None,
) -> RunResult:
    """Makes a job of each JUnit file, or one of them all if `op` names it. An unreadable file is a job in error.

    `last_result` gives the stored result that a job would replace.
    """
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path}: there is no such file or folder. Give --junit a JUnit file or a folder of them.")
    op, target = readable(op), readable(target)
    notes: list[str] = []
    jobs = []
    root = reports.parent.resolve()
    for name, source in _sources(paths, reports, op).items():
        blank = JobResult(name, arch, target, Status.UNTESTED, Built.CACHED)
        if not op and source.reports:
            blank = _in_its_own_row(blank, source.reports[0], root, last_result)
        if job := _read(source, blank, root, notes):
            jobs.append(job)
    if all(job.excused for job in jobs):
        message = f"There is no JUnit XML in {', '.join(readable(path) for path in paths)}."
        nothing = JobResult(op or readable(paths[0].resolve().name), arch, target, Status.UNTESTED, Built.CACHED)
        jobs = [replace(job, excused=False, message=message) for job in jobs or [nothing]]
    return RunResult(info, time.time(), tuple(jobs), notes=tuple(notes))


def _in_its_own_row(
    blank: JobResult, report: Path, root: Path, last_result: Callable[[JobResult], JobResult | None]
) -> JobResult:
    """Names a job by the row that its file has had, however that was imported, and never by another file's."""
    own_reasons = {_reason(_path_from(root, report)), _reason(readable(report))}  # a stored path may be absolute
    whole = _path_from(root, report).removesuffix(".xml")
    endings = (whole.split("/", depth)[-1] for depth in range(whole.count("/") + 1))
    rows = {name: last_result(replace(blank, op=name)) for name in (blank.op, *endings, f"./{whole}")}
    sources = {name: row.reasons for name, row in rows.items() if row and row.reasons}
    own = [name for name, reasons in sources.items() if own_reasons.intersection(reasons)]
    free = [name for name in (blank.op, whole) if name not in sources]
    return replace(blank, op=[*own, *free, f"./{whole}"][0])


def _path_from(root: Path, file: Path) -> str:
    """A file's path, from the root if it lies below it, so that it is the same in every checkout."""
    return readable(file.relative_to(root) if file.is_relative_to(root) else file)


def _reason(path: str) -> str:
    return f"imported from {path}"


def _sources(paths: Sequence[Path], reports: Path, op: str) -> dict[str, _Source]:
    """Sorts the files into jobs. A job is named by its report's path below the folder that holds all of `paths`."""
    files = dict.fromkeys(_absolute(file) for path in paths for file in _files(path, reports))
    top = Path(os.path.commonpath([_absolute(path if path.is_dir() else path.parent) for path in paths]))
    sources: dict[str, _Source] = {}
    beside: dict[Path, list[_Source]] = {}
    for file in (file for file in files if file.suffix.lower() != ".csv"):
        source = sources.setdefault(op or readable(file.relative_to(top)).removesuffix(".xml"), _Source())
        source.reports.append(file)
        beside.setdefault(file.parent, []).append(source)
    for file in (file for file in files if file.suffix.lower() == ".csv"):
        # A profile belongs to the nearest report above it, unless that could be one of several.
        owners = next((beside[folder] for folder in file.parents if folder in beside), [])
        source = owners[0] if len(owners) == 1 else sources.setdefault(op or "profiles", _Source())
        source.profiles.append(file)
    return sources


def _files(path: Path, reports: Path) -> list[Path]:
    """The result files at a path. npuci's own are left out, or every import would take in the one before."""
    if not path.is_dir():
        return [path]
    files = find_results(path, "*.xml", *KINDS)
    for own in (reports.resolve() / "latest", reports.resolve() / "runs"):
        if not path.resolve().is_relative_to(own):
            files = [file for file in files if not file.resolve().is_relative_to(own)]
    return files


def _read(source: _Source, job: JobResult, root: Path, notes: list[str]) -> JobResult | None:
    """Fills a job from its files. None if they hold nothing that counts."""
    read: dict[Path, list[Case]] = {}
    measured: tuple[Timing, ...] = ()
    faults = []
    for path in source.reports:
        try:
            read[path] = read_junit(path)
        except ReportError as error:
            if isinstance(error, NotJUnitError) and error.root in NEIGHBOURS:
                notes.append(f"{readable(path)} is not a test report, and was left out.")
            else:
                faults.append(readable(error))
    try:
        measured = read_profile_files(source.profiles)
    except ReportError as error:
        faults.append(readable(error))
    if not (read or faults or measured):
        return None
    cases, profile = split_profile(_told_apart(read))
    status, message = (Status.ERROR, "\n".join(faults)) if faults else _judge(cases)
    return replace(
        job,
        status=status,
        message=message if read or faults else "Profiles only.",
        cases=cases,
        profile=profile + measured,
        excused=not (read or faults),
        emulated=any(timing.clock == "emulator" for timing in timings(cases).values()),
        reasons=tuple(_reason(_path_from(root, path)) for path in (*read, *source.profiles)),
    )


def _told_apart(files: Mapping[Path, list[Case]]) -> list[Case]:
    """The tests of several files. One whose id is in another file too gets its file's name before its class."""
    holders = Counter(test for cases in files.values() for test in {case.id for case in cases})
    together = []
    top = os.path.commonpath([path.parent for path in files]) if files else ""
    for path, cases in files.items():
        file_name = readable(path.relative_to(top)).removesuffix(".xml")
        for case in cases:
            classname = f"{file_name}.{case.classname}" if case.classname else file_name
            together.append(replace(case, classname=classname) if holders[case.id] > 1 else case)
    return together


def _judge(cases: Sequence[Case]) -> tuple[Status, str]:
    if bad := [case for case in cases if case.bad]:
        return Status.FAILED, f"{len(bad)} of {len(cases)} tests did not pass, first {bad[0].id}"
    if any(case.outcome is Outcome.PASSED for case in cases):
        return Status.PASSED, ""
    return Status.UNTESTED, "Every test was skipped." if cases else "The report holds no test."


def _absolute(path: Path) -> Path:
    """The absolute path. A link to a file keeps its own name."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
