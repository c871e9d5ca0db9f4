"""Takes one job from its placement to its result: it has the steps laid out, scheduled and judged."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from npuci.analysis.speed import is_timed_on_card
from npuci.analysis.status import EndedStep, conclude
from npuci.engine.base import Engine
from npuci.errors import UsageError
from npuci.execute.specs import Caching, StepResult
from npuci.history.records import Series
from npuci.plan.model import AnyJob, StepJob
from npuci.report.files import run_folder
from npuci.results.events import Reporter
from npuci.results.model import JobId, JobResult, Role, RunInfo, Status
from npuci.run.against_base import BaseCheck, Suspicion
from npuci.run.commands import with_change
from npuci.run.export import export
from npuci.run.follower import StepFollower
from npuci.run.graph.of_op import graph_of_op
from npuci.run.graph.of_repo_step import graph_of_repo_step
from npuci.run.graph.placement import place, place_repo_step
from npuci.run.graph.routes import Routes
from npuci.run.graph.step import JobGraph, Step, StepId, known
from npuci.run.reading.reader import Reader
from npuci.run.recorder import Past
from npuci.run.request import Request
from npuci.run.retiming import SpeedCheck
from npuci.run.scheduler import StepScheduler, result_of_fault
from npuci.run.secrets import admit

T = TypeVar("T")
_NOT_FOUND = re.compile(r"No such file|not exist|not find|not found")
_FILE_WORD = re.compile(r"[\w./+-]+")


@dataclass(frozen=True)
class JobRunner:
    """Runs the jobs of one batch, any number at once."""

    request: Request
    reader: Reader
    engine: Engine
    scheduler: StepScheduler
    routes: Routes
    info: RunInfo
    emit: Reporter
    past: Past
    changed: Sequence[str]  # the files that differ from the base, if the run has one
    jobs_of_ops: Sequence[JobId]  # which a step of the repo's may need
    _reading: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self, job: AnyJob, blank: JobResult, rank: int) -> tuple[JobResult, str]:
        """Return the job's result and the digest of its artifacts. It has a result even if it is cancelled."""
        logs = run_folder(self.request.reports, self.info.id)
        follower = StepFollower(self.request.reports, logs, self.reader.store, self.emit)
        graph, fault, results = JobGraph(blank, ()), None, self.scheduler.results
        try:
            graph = self._with_limits(job, await self._lay_out(job, blank))
            await self._require_cards(graph.steps)
            await self.scheduler.run(graph.steps, rank, follower)
            for step in graph.steps:
                results[step.id] = await self._with_remedy(step, results[step.id])
            # Each of these adds steps only if the results so far raise a suspicion.
            for suspect in (self._check_against_base, self._check_speed):
                if check := await suspect(job, graph):
                    told = replace(graph.blank, rerun=with_change(graph.blank.rerun, self._named_base))
                    graph = replace(graph, blank=told, steps=(*check.steps, *graph.steps))
                    try:
                        await self.scheduler.run(check.steps, rank, follower)
                    finally:
                        results |= check.amended(results)
            if self.request.options.export and (artifacts := self._artifacts(graph)):
                await self.engine.fetch(artifacts)
                folders = self.request.options.export, self.request.options.export_shared
                await asyncio.to_thread(export, artifacts, self.reader.store, job.id, *folders)
        except (Exception, asyncio.CancelledError) as error:  # a fault here must not cost the other jobs their results
            fault = result_of_fault(error, self.reader.store)
        steps = graph.steps
        if fault and not steps and fault.status is Status.CANCELLED:
            return replace(blank, message=fault.message), ""
        if fault and fault.status is Status.ERROR:  # outside any step, so npuci's own work is shown as one
            own_work = Step(StepId(job.id, "npuci"), Role.REQUIREMENT, lambda _: fault)
            with suppress(OSError):
                follower.keep(own_work, fault)
            steps = (*(step for step in steps if step.id in results), own_work)
        artifacts = self._artifacts(graph)
        ended = [follower.ended(step, result) for step in steps if (result := results.pop(step.id, fault))]
        by_keyword = bool(self.request.options.keyword)
        concluded = conclude(graph.blank, ended, by_keyword=by_keyword, may_be_untested=graph.may_be_untested)
        return graph.complete(concluded), artifacts

    async def _lay_out(self, job: AnyJob, blank: JobResult) -> JobGraph:
        pools = self.request.config.pools
        if isinstance(job, StepJob):
            placement = await place_repo_step(job, pools, self.engine)
            on_start = partial(admit, job, self.request, self.request.once_folder or self._own_folder)
            return await self._read(partial(graph_of_repo_step, job, placement, blank, self.jobs_of_ops, on_start))
        if isinstance(route := self.routes[job.target_name], Exception):
            raise route
        placement = place(job, pools[job.target.pool], route)
        return await self._read(partial(graph_of_op, job, placement, blank, self.request, self.past.test_seconds))

    @property
    def _own_folder(self) -> Path:
        """The folder that all attempts at the run share. A resumed nightly has its logs in one below it."""
        return run_folder(self.request.reports, self.info.id.partition("/")[0])

    def _with_limits(self, job: AnyJob, graph: JobGraph) -> JobGraph:
        """Tell the steps how they may use their pool's `caches`, and hold back those that may not have their cards."""
        options, scope = self.request.options, f"{self.request.origin.repo or self.request.reports} {job.target_name}"
        caching = Caching(scope, reads=not options.no_cache and self.info.kind != "nightly", writes=self.info.baseline)

        def limited(step: Step) -> Step:
            if callable(step.work):
                return step
            if options.cards_withheld and step.work.cards and step.work.device == "ascend":
                return replace(step, work=known(Status.CANCELLED, options.cards_withheld))
            return replace(step, work=replace(step.work, caching=caching))

        return replace(graph, steps=tuple(map(limited, graph.steps)))

    @property
    def _named_base(self) -> str:
        """The base that a command must name to repeat this run. On main, `--changed` alone finds no change."""
        return self.info.base if self.info.baseline else ""

    async def _check_against_base(self, job: AnyJob, graph: JobGraph) -> BaseCheck | None:
        if isinstance(job, StepJob) or self.request.options.keyword or not (self.changed and self.past.cases_on_main):
            return None
        on_main = await self.past.cases_on_main(Series.of(graph.blank))
        if not (suspicion := Suspicion.of(graph.steps, self.scheduler.results, on_main, self.changed)):
            return None
        return await self._read(partial(suspicion.check, job))

    async def _check_speed(self, job: AnyJob, graph: JobGraph) -> SpeedCheck | None:
        options, settings = self.request.options, self.request.config.pipeline.performance
        is_wanted = settings.gate != "never" and not (options.compare or options.quick)
        if isinstance(job, StepJob) or not (is_wanted and self.changed and self.past.suspects):
            return None
        ended = [EndedStep(s.id.name, s.role, self.scheduler.results[s.id], s.of_gate, s.optional) for s in graph.steps]
        so_far = conclude(graph.blank, ended, by_keyword=bool(options.keyword), may_be_untested=False)
        if so_far.status is not Status.PASSED or not is_timed_on_card(so_far):
            return None
        if not (suspects := await self.past.suspects(so_far)):
            return None
        return await self._read(partial(SpeedCheck.of, job, so_far, graph.steps, suspects, settings.sensitivity))

    async def _read(self, question: Callable[[Reader], T]) -> T:
        """Ask the reader, for one job at a time and in their order, while the first ones already run."""
        async with self._reading:
            return await asyncio.to_thread(question, self.reader)

    async def _require_cards(self, steps: Sequence[Step]) -> None:
        """Raise before anything is built if a step needs more cards than any host has, or hosts of no cluster."""
        for step in steps:
            if callable(step.work) or not step.placement or step.placement.obstacle or step.of_gate:
                continue
            if step.work.hosts > 1 and not self.request.config.pools[step.placement.pool].kubernetes:
                raise UsageError(
                    f"Its tests need {step.work.hosts} hosts, which only a pool with 'kubernetes' can give. "
                    f"Pool '{step.placement.pool}' has none: limit the op or its variant to other 'targets'."
                )
            if step.work.cards > 1:
                await self.engine.require_cards(step.placement, step.work.soc, step.work.cards)

    def _artifacts(self, graph: JobGraph) -> str:
        """Return the digest of what the job made for its own target, or "" if it made nothing."""
        own = (step for step in graph.steps if not step.of_gate and step.role not in (Role.BASE, Role.PART))
        results = filter(None, (self.scheduler.results.get(step.id) for step in own))
        return next((result.artifacts for result in results if result.artifacts), "")

    async def _with_remedy(self, step: Step, result: StepResult) -> StepResult:
        """Add a remedy to the message of a step that missed a file which the repo has and its inputs lack."""
        complaints = filter(_NOT_FOUND.search, result.message.splitlines())
        names = {word.rstrip(".").removeprefix("./") for line in complaints for word in _FILE_WORD.findall(line)}
        if not names or callable(step.work):
            return result
        in_repo = set(await self._read(lambda reader: reader.files_among(names)))
        if not in_repo or not (absent := in_repo - self.reader.store.manifest(step.work.files).keys()):
            return result
        remedy = f"{min(absent)} is not among this step's inputs. Add it to 'inputs' in pipeline.yaml."
        return replace(result, message=f"{result.message}\n{remedy}")
