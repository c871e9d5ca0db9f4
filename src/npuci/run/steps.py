"""Hands one job's steps to the engines, and keeps their logs and times."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from npuci.engine.base import Engine, Placement, StandIn, Ticket
from npuci.execute.specs import CommandSpec, StepResult, TestSpec
from npuci.execute.testing.shards import join_shards
from npuci.plan.model import Job
from npuci.results.events import Activity, LogChunk, Output, Progress, StepEvent
from npuci.results.model import Span, Status
from npuci.run.logs import JobLogs
from npuci.run.shards import split
from npuci.run.shared import Shared
from npuci.run.stopping import all_or_none


class Steps:
    """Runs the steps of one job. `log_prefix` tells a step's logs from those of the job's other steps."""

    def __init__(self, shared: Shared, job: Job, rank: int) -> None:
        self.logs = JobLogs(shared.request.reports, shared.run_folder, job.id)
        self._shared = shared
        self._store = shared.reader.store
        self._job = job
        self._rank = rank
        self._spans: dict[tuple[str, float], Span] = {}  # by step and start, since each may be reported twice

    @property
    def spans(self) -> tuple[Span, ...]:
        return tuple(self._spans.values())

    async def build(self, spec: CommandSpec, placement: Placement, log_prefix: str) -> StepResult:
        if not spec.command and not spec.outputs:
            return StepResult(status=Status.PASSED, artifacts=self._store.put_manifest({}))
        run = partial(self._engine(placement).run_step, spec, self._ticket(placement, f"{log_prefix}build"))
        is_shared = self._job.op.builder.build.shared
        build = await (self._shared.builds.once(spec, placement, run) if is_shared else run())
        self._keep(build, log_prefix)
        return build

    async def test(self, spec: TestSpec, placement: Placement, log_prefix: str) -> StepResult:
        test = await self._engine(placement).run_step(spec, self._ticket(placement, f"{log_prefix}test"))
        self._keep(test, log_prefix)
        return test

    async def test_in_shards(
        self, spec: TestSpec, placement: Placement, log_prefix: str, count: int, seconds: Mapping[str, float]
    ) -> StepResult:
        """Split the tests by their recorded `seconds`, and run the parts side by side."""
        parts = await asyncio.to_thread(split, spec, count, seconds, self._store)
        results = await all_or_none(
            self.test(part, placement, f"{log_prefix}shard{number}-") for number, part in enumerate(parts, 1)
        )
        return join_shards(spec, results)

    def _engine(self, placement: Placement) -> Engine:
        engines = self._shared.engines
        return engines.local if placement.stand_in is StandIn.GATE else engines.main

    def _ticket(self, placement: Placement, log: str) -> Ticket:
        loop = asyncio.get_running_loop()

        def listen(event: StepEvent) -> None:
            loop.call_soon_threadsafe(self._hear, event, placement, log)

        return Ticket(placement, self._rank, listen)

    def _hear(self, event: StepEvent, placement: Placement, log: str) -> None:
        match event:
            case Activity(phase=phase, text=text):
                if placement.stand_in is StandIn.GATE:
                    text = f"emulator gate: {text}"
                self._shared.emit(Progress(self._job.id, phase, text))
            case Output(text=text):
                with suppress(OSError):  # the whole log is written when the step ends, which reports any fault
                    self.logs.append(log, text)
                self._shared.emit(LogChunk(self._job.id, log, text))
            case Span():
                self._spans.setdefault((event.step, event.start), event)

    def _keep(self, step: StepResult, log_prefix: str) -> None:
        """Keep a finished step's logs, and its time unless that was spent in an earlier run."""
        if not step.reused:
            self._spans.update({(span.step, span.start): span for span in step.spans})
        for name, digest in step.logs:
            self.logs.replace(f"{log_prefix}{name}", self._store.get(digest))
