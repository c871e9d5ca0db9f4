"""Stores a run's results as they arrive, and writes its reports at the end."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from npuci.analysis.assessor import Assessor
from npuci.analysis.baseline import LOOK_BACK, figures_on_main
from npuci.analysis.speed import suspects
from npuci.errors import NpuciError, UsageError, describe
from npuci.history.points import Points
from npuci.history.records import Lane, Series
from npuci.history.store import History
from npuci.plan.model import AnyJob, Job, Plan
from npuci.plan.requirement import Requirement
from npuci.plan.steps import with_needs
from npuci.report.files import Reports
from npuci.results.events import Reporter, RunJudged
from npuci.results.model import INTERRUPTED, Case, JobResult, RunInfo, RunResult, Status
from npuci.run.request import Request
from npuci.run.stopping import to_the_end

T = TypeVar("T")


@dataclass(frozen=True)
class Past:
    """What earlier runs tell a batch of its jobs."""

    start_order: Sequence[AnyJob] = ()  # default: the jobs' own
    test_seconds: Mapping[Series, Mapping[str, float]] = field(default_factory=dict)  # of the jobs with shards
    done: Sequence[JobResult] = ()  # of a nightly that is resumed: the jobs that do not run again
    cases_on_main: Callable[[Series], Awaitable[Sequence[Case]]] | None = None  # gives those of main's last result
    suspects: Callable[[JobResult], Awaitable[Sequence[str]]] | None = None  # gives the timings that look slower


def unstarted_result(job: AnyJob) -> JobResult:
    """Give the result of a job for which nothing has run yet. It stands if the run is interrupted."""
    return JobResult(
        job.cell.op,
        job.cell.arch,
        job.target_name,
        Status.CANCELLED,
        message=INTERRUPTED,
        soc=job.target.soc if job.target else "",
        reasons=job.reasons,
        of_repo=not isinstance(job, Job),
    )


class Recorder:
    """A run's use of the history and the reports folder. The work is done off the event loop, one piece at a time."""

    def __init__(self, request: Request, reports: Reports, history: History) -> None:
        self.history = history
        self._assessor = Assessor(
            history, request.config.pipeline.performance, request.reports, whole_tree=request.options.whole_tree
        )
        self._pipeline = request.config.pipeline
        self._reports = reports
        self._turn = asyncio.Lock()

    @classmethod
    @asynccontextmanager
    async def open(cls, request: Request) -> AsyncIterator[Recorder]:
        """Withdraw the latest verdict, since a newer run has begun, and open the history."""
        with ExitStack() as stack:
            reports = await asyncio.to_thread(Reports.begin, request.reports, drop_old=request.drop_old_runs)
            opening = History.open(request.history, checkout=request.config.root)
            history = await to_the_end(asyncio.to_thread(stack.enter_context, opening))
            yield cls(request, reports, history)

    def expect(self, requirement: Requirement | None) -> None:
        """Take note of the inputs for which main's results will count as evidence."""
        if requirement:
            self._assessor = replace(self._assessor, needs=requirement.needs_of())

    async def in_turn(self, work: Callable[[], T]) -> T:
        """Call `work`, which may use `history`, in a worker thread."""
        async with self._turn:
            return await to_the_end(asyncio.to_thread(work))

    async def past(self, jobs: Sequence[AnyJob]) -> Past:
        """Read the order in which to start the jobs, and the recorded times of those that are split into shards.

        Jobs that are new or failed last time come first, for early news. Then the longest, so that none is left to run
        alone at the end.
        """
        hints = await self.in_turn(self.history.hints) if len(jobs) > 1 else {}

        def urgency(job: AnyJob) -> tuple[bool, float]:
            hint = hints.get(job.id)
            if hint is None:
                return True, -float("inf")
            return not hint.failed, -(hint.build_seconds + hint.test_seconds)

        sharded = [job for job in jobs if isinstance(job, Job) and job.op.builder.test.shards > 1]
        series = [Series(*job.id, emulated) for job in sharded for emulated in (False, True)]
        seconds = await self.in_turn(lambda: {each: self.history.test_seconds(each) for each in series})
        return Past(sorted(jobs, key=urgency), seconds, cases_on_main=self._cases_on_main, suspects=self._suspects)

    async def _suspects(self, job: JobResult) -> Sequence[str]:
        def read() -> Sequence[str]:
            runs = figures_on_main(job, self.history, LOOK_BACK)
            return suspects(Points.of(job), runs, self._pipeline.performance.sensitivity)

        return await self.in_turn(read)

    async def _cases_on_main(self, series: Series) -> Sequence[Case]:
        def read() -> Sequence[Case]:
            last = self.history.last_verdict(series, Lane.MAIN)
            job = self.history.result(last.id, measurements=False).job if last else None
            return job.cases if job and not job.stopped_early and not job.stopped_by_gate else ()

        return await self.in_turn(read)

    async def only_failed(self, plan: Plan) -> Plan:
        """The plan without the jobs that passed when they last ran in this checkout, or have never run here."""
        last = await self.in_turn(self.history.last_results)
        if not last:
            raise UsageError("--failed: No job has run in this checkout yet. Run without it first.")
        failed = {job for job, result in last.items() if not result.ok}
        jobs = tuple(job for job in plan.jobs if job.id in failed)
        steps = with_needs((step for step in plan.steps if step.id in failed), self._pipeline)
        notes = () if jobs or steps else ("No job failed when it last ran, among those selected.",)
        return replace(plan, jobs=jobs, steps=steps, partial=True, notes=plan.notes + notes)

    async def warm_up(self, job: AnyJob, info: RunInfo) -> None:
        """Load what judging and reporting need. Done while the first step runs, it does not delay the verdict."""
        with suppress(NpuciError, OSError):  # these come again, and are reported, when there is a result
            await self.assess_trial(unstarted_result(job), info)
            await asyncio.to_thread(self._reports.warm_up)

    async def assess(self, job: JobResult, info: RunInfo) -> JobResult:
        """Judge a result against its baseline, and store it. A pass that cannot be judged is an error."""
        try:
            return await self.in_turn(lambda: self._assessor.record_job(job, info))
        except NpuciError as error:
            if not job.ok:
                return job
            return replace(job, status=Status.ERROR, message=f"It passed, but could not be judged. {error}")

    async def assess_trial(self, job: JobResult, info: RunInfo) -> JobResult:
        """Judge a result as one of the run `info`, without storing it."""
        return await self.in_turn(lambda: self._assessor.assess(job, info))

    async def finish(self, result: RunResult, emit: Reporter) -> RunResult:
        """Store the run, announce its verdict and write the reports. If that fails the run is an error."""
        try:
            result = await self.in_turn(partial(self._assessor.record_run, result))
            emit(RunJudged(result))
            await self.in_turn(partial(self._reports.write, result, self._assessor))
        except (NpuciError, OSError) as error:
            return replace(result, errors=(*result.errors, f"The reports could not be written. {describe(error)}"))
        return result
