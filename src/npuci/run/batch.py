"""Runs a set of jobs side by side through an engine."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from npuci.config.pool import Pool
from npuci.config.steps import ALL_JOBS
from npuci.engine.base import Route
from npuci.engine.choose import open_engines
from npuci.errors import CancelledError, InfrastructureError, describe
from npuci.execute.cache.session import session
from npuci.execute.cache.store import Store
from npuci.execute.specs import StepResult
from npuci.plan.model import AnyJob, Job
from npuci.results.events import JobFinished, Notice, Reporter, RunStarted
from npuci.results.model import JobId, JobResult, RunInfo, RunResult, Status
from npuci.run.commands import rerun_command
from npuci.run.graph.placement import THIS_HOST, falls_back
from npuci.run.graph.routes import Routes, find_routes
from npuci.run.graph.step import StepId
from npuci.run.job import JobRunner
from npuci.run.reading.reader import Reader
from npuci.run.recorder import Past, unstarted_result
from npuci.run.request import Request
from npuci.run.scheduler import StepScheduler
from npuci.run.stopping import to_the_end, until_stopped

_FAILED_FAST = "Stopped by --fail-fast, since another job failed."


@dataclass
class Batch:
    """Jobs of one project, and their results so far. `ci`, the nightly and each trial of a bisection run one."""

    request: Request
    reader: Reader
    info: RunInfo
    jobs: Sequence[AnyJob]
    emit: Reporter
    assess: Callable[[JobResult], Awaitable[JobResult]]  # called with each result as it arrives
    past: Past = field(default_factory=Past)
    compared_with: str = ""  # the base commit, with --compare
    changed: Sequence[str] = ()  # the files that differ from the base, if there is one
    _tasks: list[asyncio.Task[None]] = field(default_factory=list)
    _failed_fast: bool = False
    _results: dict[JobId, JobResult] = field(default_factory=dict)
    _notes: list[str] = field(default_factory=list)
    _errors: list[str] = field(default_factory=list)
    _announced: bool = False

    async def run(self, stop: asyncio.Event) -> RunResult:
        """Run the jobs until all have ended or `stop` is set. Every event but RunFinished is sent."""
        interrupted = False
        try:
            await until_stopped(self._run_jobs(), stop)
        except CancelledError as error:
            interrupted = True
            self._notes += filter(None, [str(error)])
        except (InfrastructureError, OSError) as error:
            self._errors.append(describe(error))
        if not self._announced:
            self._say_started(frozenset())
        await asyncio.to_thread(self.reader.save)
        return RunResult(
            self.info,
            time.time(),
            jobs=tuple(self._results.get(job.id) or self._unfinished(job) for job in self.jobs),
            notes=tuple(self._notes),
            errors=tuple(self._errors),
            interrupted=interrupted,
        )

    async def _run_jobs(self) -> None:
        request, options = self.request, self.request.options
        store = self.reader.store
        async with (
            _session(store, request.resources.cache_size) as folder,
            open_engines(
                {**request.config.pools, THIS_HOST: Pool(device="none")},
                request.resources,
                store,
                folder,
                low_priority=options.low_priority,
                supersedes=options.supersedes,
            ) as engines,
        ):
            targets, busy = request.config.pipeline.targets, {job.target_name: job.target for job in self._of_ops}
            routes = await find_routes(engines.main, targets | busy, busy, build_only=options.build_only)
            self._announce(routes)
            scheduler = StepScheduler(engines, store)
            for result in self.past.done:
                scheduler.settle(StepId(result.id), _as_need(result))
            of_ops = [job.id for job in self._of_ops] + [job.id for job in self.past.done if not job.of_repo]
            runner = JobRunner(
                request,
                self.reader,
                engines.main,
                scheduler,
                routes,
                self.info,
                self.emit,
                self.past,
                self.changed,
                of_ops,
            )
            async with asyncio.TaskGroup() as group:
                for rank, job in enumerate(self.past.start_order or self.jobs):
                    self._tasks.append(group.create_task(self._run_job(runner, job, rank)))

    @property
    def _of_ops(self) -> list[Job]:
        return [job for job in self.jobs if isinstance(job, Job)]

    def _announce(self, routes: Routes) -> None:
        """Send RunStarted, and say where the emulator stands in for cards."""
        pools = self.request.config.pools
        usable = {target: route for target, route in routes.items() if isinstance(route, Route)}
        self._say_started(frozenset(target for target, route in usable.items() if route.device == "emulator"))
        busy = {job.target_name: job.target.pool for job in self._of_ops if job.target_name in usable}
        if fallen := sorted({pool for target, pool in busy.items() if falls_back(pools[pool], usable[target])}):
            lacking = "CANN" if self.request.options.build_only else "card"
            note = f"No {lacking} for {', '.join(fallen)}: falling back to the emulator. Results are emulated."
            self._notes.append(note)
            self.emit(Notice(note))

    def _say_started(self, emulated: frozenset[str]) -> None:
        self._announced = True
        reasons = {job.id: job.reasons for job in self.jobs}
        self.emit(RunStarted(self.info, tuple(reasons), emulated, reasons))

    async def _run_job(self, runner: JobRunner, job: AnyJob, rank: int) -> None:
        result, artifacts = await runner.run(job, self._blank(job), rank)
        result = await to_the_end(self.assess(result))
        runner.scheduler.settle(StepId(job.id), _as_need(result, artifacts, self._needs_of(job, runner)))
        self._results[job.id] = result
        self.emit(JobFinished(result))
        if self.request.options.fail_fast and result.at_fault and not self._failed_fast:
            self._failed_fast = True
            for task in set(self._tasks) - {asyncio.current_task()}:
                task.cancel(_FAILED_FAST)

    @staticmethod
    def _needs_of(job: AnyJob, runner: JobRunner) -> list[StepResult]:
        """Return the results of the other jobs that a job needs, as far as they have ended."""
        if isinstance(job, Job):
            return []
        needed = (*job.needs, *(runner.jobs_of_ops if ALL_JOBS in job.settings.needs else ()))
        return [result for each in needed if (result := runner.scheduler.results.get(StepId(each)))]

    def _blank(self, job: AnyJob) -> JobResult:
        rerun = rerun_command(self.request.program, job, self.request.options, self.compared_with)
        return replace(unstarted_result(job), rerun=rerun)

    def _unfinished(self, job: AnyJob) -> JobResult:
        result = self._blank(job)
        if self._errors:
            return replace(result, status=Status.ERROR, message=self._errors[0])
        return replace(result, message=_FAILED_FAST) if self._failed_fast else result


def _as_need(job: JobResult, artifacts: str = "", needs: Sequence[StepResult] = ()) -> StepResult:
    """Describe a job as the steps that need it see it."""
    unproven = job.emulated or job.narrowed or any(need.unproven for need in needs)
    return StepResult(status=Status.PASSED if job.ok else job.status, artifacts=artifacts, unproven=unproven)


@asynccontextmanager
async def _session(store: Store, cap: int) -> AsyncIterator[Path]:
    """A session of the cache, opened and closed off the event loop: either may have much to clear away."""
    stack = ExitStack()
    try:
        yield await to_the_end(asyncio.to_thread(stack.enter_context, session(store, cap)))
    finally:
        await to_the_end(asyncio.to_thread(stack.close))
