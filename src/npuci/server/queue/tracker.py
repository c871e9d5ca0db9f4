"""Keeps a run's jobs in the store in step with its journal."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import replace

from npuci.report.summary import JobSummary
from npuci.results.events import Phase
from npuci.results.model import JobId
from npuci.run.journal import Begun, JournalEntry
from npuci.server.queue.changes import Change
from npuci.server.queue.records import JobRecord
from npuci.server.queue.store import RunStore

_NOT_STARTED = "waiting for its turn"


class Tracker:
    """Stores what each entry of a journal says of a job. It leaves the run's own state to its caller."""

    def __init__(self, store: RunStore, run_id: int) -> None:
        self._store = store
        self._run_id = run_id

    def __call__(self, entry: JournalEntry) -> None:
        if entry.planned:
            self._begin(entry.planned)
        elif entry.progress and (job := self._unfinished(entry.progress.job)):
            since = job.since if job.phase is entry.progress.phase is Phase.WAITING else time.time()
            self._store.put_jobs([replace(job, phase=entry.progress.phase, text=entry.progress.text, since=since)])
        elif entry.new_log and (job := self._unfinished(entry.new_log.job)):
            self._store.put_jobs([replace(job, logs=job.logs | {entry.new_log.name: entry.new_log.path})])
        elif entry.result:
            self._finish([entry.result])
        elif entry.ended:
            self._finish(entry.ended.results)

    def break_off(self) -> None:
        """Mark the jobs that will get no result as over."""
        left = (job for job in self._store.jobs(self._run_id) if job.phase)
        self._store.put_jobs([replace(job, phase=None, text="It did not finish.", since=time.time()) for job in left])

    def _begin(self, planned: Begun) -> None:
        with self._store.database.transaction():
            if self._store.run(self._run_id).report != planned.report:  # else a nightly is resumed
                self._store.drop_jobs(self._run_id)
            self._store.update(self._run_id, report=planned.report)
            self._store.put_jobs(
                JobRecord(self._run_id, *job, time.time(), reasons, text=_NOT_STARTED) for job, reasons in planned.jobs
            )

    def _finish(self, results: Iterable[JobSummary]) -> None:
        with self._store.database.transaction():
            for result in results:
                job_id, logs = result.id, result.logs
                old = self._store.job(self._run_id, job_id)
                since = old.since if old and old.result else time.time()
                job = JobRecord(self._run_id, *job_id, since, result.reasons, None, logs=logs, result=result)
                self._store.put_jobs([job])
                for name in logs:
                    self._store.changes.tell(Change(self._run_id, job_id, name))

    def _unfinished(self, job_id: JobId) -> JobRecord | None:
        job = self._store.job(self._run_id, job_id)
        return job if job and job.phase else None
