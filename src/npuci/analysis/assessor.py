"""Assesses results against the history, and stores them in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from npuci.analysis.assess import assess
from npuci.analysis.baseline import read_baseline
from npuci.analysis.savings import time_saved
from npuci.analysis.standing import Standing
from npuci.analysis.verdict import proofs_from
from npuci.config.figures import Performance
from npuci.history.excerpts import excerpts_of
from npuci.history.points import Points
from npuci.history.records import Series
from npuci.history.store import History
from npuci.plan.requirement import NeededJob
from npuci.results.model import JobId, JobResult, RunInfo, RunResult
from npuci.results.proof import Proof


@dataclass(frozen=True)
class Assessor:
    """Assesses results and stores them. Nothing else writes results, so every stored one has its assessment."""

    history: History
    settings: Performance
    reports: Path  # the folder that jobs' logs are below
    needs: Mapping[JobId, Sequence[NeededJob]] = field(default_factory=dict)  # of a run on main
    whole_tree: bool = False  # its steps get every file

    def assess(self, job: JobResult, info: RunInfo) -> JobResult:
        """The job with its assessment. Nothing is stored."""
        return self._weighed(job, info, Points.of(job))[0]

    def record_job(self, job: JobResult, info: RunInfo) -> JobResult:
        """The job with its assessment, stored in place of any earlier result of it in this run.

        Of a pass that left tests out only the time is stored, so that it cannot hide an earlier failure. The same
        goes for such a failure, if there is a whole result for the same files.
        """
        points = Points.of(job)
        job, proof = self._weighed(job, info, points)
        if job.narrowed and (job.ok or self._has_whole_result(job, info)):
            self.history.record_trials(info, [job])
        else:
            self.history.record_job(info, job, points, excerpts_of(job, self.reports), proof)
        return job

    def _weighed(self, job: JobResult, info: RunInfo, points: Points) -> tuple[JobResult, Proof | None]:
        """The job with its assessment and, if it is main's, the proof that now decides there."""
        standing = Standing.before(info.started, Series.of(job), self.history)
        baseline = read_baseline(job, info, self.history, standing)
        job = assess(job, baseline, self.settings, points)
        needs = sorted(self.needs.get(job.id, ()), key=lambda need: need.host_only)
        own = proofs_from(job, needs, whole_tree=self.whole_tree, had_base=bool(info.base) or job.compared)
        if not (own and info.baseline):
            return job, None
        proof = standing.after(own[0])  # only now, since a slowdown may have failed the job
        if other := standing.source_of(proof):
            job = assess(job, replace(baseline, outweighed_by=other), self.settings, points)
        return job, proof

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
