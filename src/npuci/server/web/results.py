"""Finds a job's whole result in the history, so that the server's pages show it as the op's page does."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from npuci.analysis.blame import Blame
from npuci.errors import InfrastructureError
from npuci.history.records import StoredResult
from npuci.history.store import History
from npuci.report.dashboard.result import ResultView
from npuci.report.summary import JobSummary
from npuci.results.model import Assessment, Case, JobId, JobResult, Outcome, Place, Role, RunInfo, StepRecord
from npuci.server.home import ServerHome
from npuci.server.queue.records import JobRecord, Run


def views_of(home: ServerHome, run: Run, jobs: Sequence[JobRecord]) -> dict[JobId, ResultView]:
    """Return the results of those of the run's jobs that have one."""
    summaries, reports = [job.result for job in jobs if job.result], home.reports(run.repo)
    views = {}
    if summaries and home.history(run.repo).exists():
        # A history that cannot be opened is reported by every run.
        with suppress(InfrastructureError), History.open(home.history(run.repo)) as history:
            for summary in summaries:
                if (listed := history.listed(run.report, summary.id)) and listed.status is summary.status:
                    views[summary.id] = ResultView.of(history.result(listed.id), reports, Blame(history))
    for summary in summaries:
        if summary.id not in views:
            view = ResultView.of(_from_summary(run, summary), reports, None)
            views[summary.id] = replace(view, tally=summary.tally, evidence=summary.evidence)
    return {summary.id: views[summary.id] for summary in summaries}


def _from_summary(run: Run, job: JobSummary) -> StoredResult:
    """Make do with what the server keeps itself. The history leaves out a result that only some tests gave."""
    result = JobResult(
        *(job.op, job.arch, job.target, job.status),
        cases=tuple(Case("", test, Outcome.FAILED, message=message) for test, message in job.failed_tests.items()),
        place=Place(job.runner, job.host, job.card, job.chip, job.driver, job.cann),
        steps=tuple(StepRecord(step.name, Role.PART, step.status, step.reused, step.seconds) for step in job.steps),
        logs=tuple(job.logs.items()),
        assessment=Assessment(job.findings),
        **{key: getattr(job, key) for key in ("message", "reused", "excused", "reasons", "notes", "rerun", "of_repo")},
    )
    return StoredResult(RunInfo(run.report, "ci", run.created), result, {})
