"""Runs any graph of steps through the engines. It knows no step by name."""

from __future__ import annotations

import asyncio
import traceback
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from npuci.engine.base import Engine, Placement, StandIn, Ticket
from npuci.engine.choose import Engines
from npuci.errors import CancelledError, NpuciError, describe
from npuci.execute.cache.store import Store
from npuci.execute.specs import AnySpec, StepResult
from npuci.execute.testing.head_start import HeadStart
from npuci.results.model import INTERRUPTED, Status
from npuci.run.follower import StepFollower
from npuci.run.graph.step import Step, StepId
from npuci.run.head_starts import head_starts
from npuci.serialise import dump

_Work = tuple[bytes, Placement]


class StepScheduler:
    """Starts each step once those that it needs have ended. The engines decide how many run at once.

    A run hands over its steps job by job, so that the first ones are running while later ones are still laid out.
    """

    def __init__(self, engines: Engines, store: Store) -> None:
        self.results: dict[StepId, StepResult] = {}
        self._engines = engines
        self._store = store
        self._ended: dict[StepId, asyncio.Event] = defaultdict(asyncio.Event)
        self._turns: dict[_Work, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._shared: dict[_Work, StepResult] = {}

    async def run(self, steps: Sequence[Step], rank: int, follower: StepFollower) -> None:
        """Run the steps, and put each one's result in `results`. Those of a lower `rank` get a slot first."""
        async with head_starts(steps) as starts, asyncio.TaskGroup() as group:
            for step in steps:
                group.create_task(self._run(step, rank, follower, starts.get(step.id)))

    def settle(self, step: StepId, result: StepResult) -> None:
        """Take a step's result, and wake the steps that wait for it."""
        self.results[step] = result
        self._ended[step].set()

    async def _run(self, step: Step, rank: int, follower: StepFollower, head_start: HeadStart | None) -> None:
        for need in step.needs:
            await self._ended[need.step].wait()
        try:
            work = step.given([self.results[need.step] for need in step.needs])
            if isinstance(work, StepResult):
                result = work
            else:
                assert step.placement
                ticket = Ticket(step.placement, rank, follower.listener(step), head_start)
                result = await self._hand_over(step, work, ticket)
            follower.keep(step, result)
        except Exception as error:  # a fault here must not cost the other steps their results
            result = result_of_fault(error, self._store)
            with suppress(NpuciError, OSError):
                follower.keep(step, result)
        self.settle(step.id, result)

    async def _hand_over(self, step: Step, spec: AnySpec, ticket: Ticket) -> StepResult:
        """Give the step to its engine. A shared one runs once, whether it passes or fails, with or without a cache."""
        step.on_start()
        engine = self._engine(ticket.placement)
        if not step.shared:
            return await engine.run_step(spec, ticket)
        work = dump(spec), replace(ticket.placement, gate=None)
        async with self._turns[work]:
            if work in self._shared:
                return replace(self._shared[work], reused=True)
            self._shared[work] = await engine.run_step(spec, ticket)
            return self._shared[work]

    def _engine(self, placement: Placement) -> Engine:
        return self._engines.local if placement.stand_in is StandIn.GATE else self._engines.main


def result_of_fault(error: BaseException, store: Store) -> StepResult:
    """Turn what kept a step from running into its result."""
    if isinstance(error, CancelledError | asyncio.CancelledError):
        return StepResult(status=Status.CANCELLED, message=str(error) or INTERRUPTED)
    if isinstance(error, NpuciError | OSError):
        return StepResult(status=Status.ERROR, message=describe(error))
    message = f"npuci itself failed ({type(error).__name__}). Please report it with the log."
    result = StepResult(status=Status.ERROR, message=message)
    with suppress(OSError):
        log = "".join(traceback.format_exception(error)).encode(errors="replace")
        result = replace(result, logs=(("npuci", store.put(log)),))
    return result
