"""A run's progress in brief, for `npuci serve`. A run in a terminal writes it to a file that the server follows."""

from __future__ import annotations

import fcntl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from npuci.forge.checks import summarise
from npuci.report.files import run_folder
from npuci.report.summary import JobSummary
from npuci.results.events import Event, JobFinished, LogChunk, Progress, RunFinished, RunStarted
from npuci.results.model import JobId, RunInfo, RunResult, Verdict
from npuci.run.logs import log_file
from npuci.serialise import dump

JOURNAL_FILE = "journal.jsonl"


@dataclass(frozen=True)
class Begun:
    """The run knows its jobs."""

    info: RunInfo
    jobs: tuple[tuple[JobId, tuple[str, ...]], ...]  # each with the reasons for which it was selected

    @property
    def report(self) -> str:
        """The run's id. A resumed nightly has a longer one, for a folder below its own."""
        return self.info.id.partition("/")[0]


@dataclass(frozen=True)
class NewLog:
    """One of a job's logs has begun."""

    job: JobId
    name: str
    path: str  # below the reports folder


@dataclass(frozen=True)
class Ended:
    """The run is over."""

    verdict: Verdict
    interrupted: bool
    finished: float
    summary: str
    notes: tuple[str, ...]
    errors: tuple[str, ...]
    results: tuple[JobSummary, ...]

    @classmethod
    def of(cls, run: RunResult) -> Ended:
        results = tuple(map(JobSummary.of, run.jobs))
        errors = run.errors + run.uncovered
        return cls(run.verdict, run.interrupted, run.finished, summarise(run), run.notes, errors, results)


@dataclass(frozen=True)
class JournalEntry:
    """One line of a journal. Exactly one field is set."""

    planned: Begun | None = None
    progress: Progress | None = None
    new_log: NewLog | None = None
    result: JobSummary | None = None
    ended: Ended | None = None


class Journal:
    """The reporter that turns a run's events into entries."""

    def __init__(self, take: Callable[[JournalEntry], None]) -> None:
        self._take = take
        self._folder = Path()
        self._logs: set[tuple[JobId, str]] = set()

    def __call__(self, event: Event, /) -> None:
        match event:
            case RunStarted(info=info):
                self._folder, self._logs = run_folder(Path(), info.id), set()
                jobs = tuple((job, event.reasons.get(job, ())) for job in event.jobs)
                self._take(JournalEntry(planned=Begun(info, jobs)))
            case Progress():
                self._take(JournalEntry(progress=event))
            case LogChunk(job=job, log=name) if (job, name) not in self._logs:
                self._logs.add((job, name))
                self._take(JournalEntry(new_log=NewLog(job, name, log_file(self._folder, job, name).as_posix())))
            case JobFinished(result=job):
                self._take(JournalEntry(result=JobSummary.of(job)))
            case RunFinished(result=run):
                self._take(JournalEntry(ended=Ended.of(run)))


class JournalFile:
    """Appends entries to a file in the run's folder. It stays locked while the run lives, so a kill shows."""

    def __init__(self, reports: Path) -> None:
        self._reports = reports
        self._stream: BinaryIO | None = None

    def __call__(self, entry: JournalEntry) -> None:
        with suppress(OSError, ValueError):  # no run fails for want of its live view
            if entry.planned:
                folder = run_folder(self._reports, entry.planned.report)
                folder.mkdir(parents=True, exist_ok=True)
                self._stream = (folder / JOURNAL_FILE).open("ab", buffering=0)
                fcntl.flock(self._stream, fcntl.LOCK_EX)
            if self._stream:
                self._stream.write(dump(entry) + b"\n")
                if entry.ended:
                    self._stream.close()
