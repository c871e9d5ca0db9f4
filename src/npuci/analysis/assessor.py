"""Assesses results against the history, and stores them in it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from npuci.analysis.assess import assess
from npuci.analysis.baseline import read_baseline
from npuci.analysis.savings import time_saved
from npuci.config.figures import Performance
from npuci.history.excerpts import excerpts_of
from npuci.history.points import Points
from npuci.history.records import Series
from npuci.history.store import History
from npuci.results.model import JobResult, RunInfo, RunResult


@dataclass(frozen=True)
class Assessor:
    """Assesses results and stores them. Nothing else writes results, so every stored one has its assessment."""

    history: History
    settings: Performance
    reports: Path  # the folder that jobs' logs are below

    def assess(self, job: JobResult, info: RunInfo) -> JobResult:
        """The job with its assessment. Nothing is stored."""
        return assess(job, read_baseline(job, info, self.history), self.settings)

    def record_job(self, job: JobResult, info: RunInfo) -> JobResult:
        """The job with its assessment, stored in place of any earlier result of it in this run.

        Of a pass that left tests out only the time is stored, so that it cannot hide an earlier failure. The same
        goes for such a failure, if there is a whole result for the same files.
        """
        points = Points.of(job)
        job = assess(job, read_baseline(job, info, self.history), self.settings, points)
        if job.narrowed and (job.ok or self._has_whole_result(job, info)):
            self.history.record_trials(info, [job])
        else:
            self.history.record_job(info, job, points, excerpts_of(job, self.reports))
        return job

    def _has_whole_result(self, job: JobResult, info: RunInfo) -> bool:
        if not (whole := self.history.last_whole(Series.of(job), info.started)):
            return False
        same_commit = info.commit and info.commit == whole.info.commit and not (info.dirty or whole.info.dirty)
        return bool(same_commit or (job.inputs and job.inputs == whole.job.inputs))

    def record_run(self, run: RunResult) -> RunResult:
        """Store the run's ending, and those of its jobs that `record_job` has not seen: all of that, or none."""
        with self.history.database.transaction():
            run = replace(
                run, jobs=tuple(job if job.assessment else self.record_job(job, run.info) for job in run.jobs)
            )
            hints = self.history.hints()
            self.history.record_ending(run, time_saved(run, hints, on_card=True), time_saved(run, hints, on_card=False))
        return run
