"""Compiler errors and changed lines that never ran, as workflow commands that GitHub Actions shows in the diff."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from npuci.evidence.coverage import COVERAGE
from npuci.files import is_plain_relative
from npuci.forge.markdown import line
from npuci.results.findings import FindingKind
from npuci.results.model import JobResult, Status

LIMIT = 10  # GitHub drops a step's further errors
_ERROR = re.compile(r"(?m)^(.{1,500}?):(\d+)(?::(\d+))?: (?:fatal )?error:? (.*)")


def compiler_errors(jobs: Iterable[JobResult], root: Path, checkout: Path) -> list[str]:
    """An annotation for each compiler error, however many jobs met it. `root` holds pipeline.yaml."""
    found: dict[tuple[str, ...], str] = {}
    for job in jobs:
        may_have_compiled = job.status is Status.BLOCKED or job.of_repo
        for path, row, column, message in _ERROR.findall(job.message if may_have_compiled else ""):
            if len(found) < LIMIT and (file := next(_candidates(path.strip(), root), None)):
                place = {"file": file.relative_to(checkout).as_posix(), "line": row, "col": column}
                title = str(job.id)
                found.setdefault((*place.values(), message), command("error", message, **place, title=title))
    return list(found.values())


def unreached_lines(jobs: Iterable[JobResult], root: Path, checkout: Path) -> list[str]:
    """An annotation for each run of changed lines that a job's tests did not run."""
    found: dict[tuple[str, int, int], list[str]] = {}
    for job in (job for job in jobs if job.assessed.has(FindingKind.UNREACHED)):
        for place in coverage.unreached_ranges if (coverage := COVERAGE.of(job.evidence)) else ():
            found.setdefault(place, []).append(str(job.id))
    return [
        command(
            "warning",
            f"Not run by the tests of {', '.join(names)}.",
            file=(root / file).relative_to(checkout).as_posix(),
            line=str(first),
            endLine=str(last),
            title=FindingKind.UNREACHED.label,
        )
        for (file, first, last), names in list(found.items())[:LIMIT]
    ]


def command(level: str, message: str, **properties: str) -> str:
    listed = ",".join(
        f"{key}={_escape(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items() if value
    )
    return f"::{level} {listed}::{_escape(message)}"


def _candidates(path: str, root: Path) -> Iterator[Path]:
    """The checkout's files that a path in a workspace may mean, the longest matching ending first."""
    parts = Path(path).parts
    for start in range(len(parts)):
        ending = "/".join(parts[start:])
        if is_plain_relative(ending) and len(max(parts[start:], key=len).encode()) < 256 and (root / ending).is_file():
            yield root / ending


def _escape(text: str) -> str:
    return line(text, 1000).replace("%", "%25")
