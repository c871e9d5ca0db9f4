"""Starts the queued runs in their turn, and stops those that were cancelled."""

from __future__ import annotations

import asyncio
import time
from dataclasses import replace

from npuci.server.core import Server, log
from npuci.server.queue.execution import Execution
from npuci.server.queue.records import Run, RunState, Trigger
from npuci.server.queue.tracker import Tracker
from npuci.server.rounds import noting_trouble
from npuci.server.upkeep.disk import is_full
from npuci.server.upkeep.retention import clear_leftovers, size_of

_PAUSES = (1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800)  # seconds before each further try: an hour in all
_MOST_KILLS = 5  # so that a run which brings the server down does not do so for ever


class Scheduler:
    """Starts and stops executions, so that the runs which are going are those that the store says should be."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._store = server.store
        self._going: dict[int, Execution] = {}
        self._put_off: dict[int, tuple[int, float]] = {}  # by run: how often, and when to try again

    async def serve(self) -> None:
        """Follow the queue until the server stops. The runs that are going then are stopped, and queued again."""
        with noting_trouble(self._server.troubles, "Clearing up after a kill"):
            await asyncio.to_thread(clear_leftovers, self._server.home, self._server.resources)
        async with asyncio.TaskGroup() as group:
            steering = group.create_task(self._steer(group))
            await self._server.stopping.wait()
            steering.cancel()
            for execution in self._going.values():
                execution.stop.set()

    async def _steer(self, group: asyncio.TaskGroup) -> None:
        with self._server.changes.follow() as changes:
            while True:
                with noting_trouble(self._server.troubles, "Starting runs"):
                    self._follow_queue(group)
                await changes.next(timeout=1)

    def _follow_queue(self, group: asyncio.TaskGroup) -> None:
        queue = [run for run in self._store.queue() if not run.external]
        for run_id in self._going.keys() - {run.id for run in queue if run.state is RunState.RUNNING}:
            self._going[run_id].stop.set()
        held_up, full = {}, is_full(self._server.home)
        for run in queue:
            if run.state is RunState.RUNNING and run.id not in self._going:
                self._recover(run)
            elif run.repo not in self._server.repos:
                self._server.actions.cancel(run.id, by="removing its repo from server.yaml")
            elif run.state is RunState.QUEUED and (why := "space on the disk" if full else self._obstacle(run)):
                held_up[run.id] = why
            elif run.state is RunState.QUEUED:
                self._start(run, group)
        self._server.held_up = held_up

    def _recover(self, run: Run) -> None:
        """Queue a run again that has no end on record: the server was killed, or its disk was full."""
        Tracker(self._store, run.id).break_off()
        if run.kills + 1 < _MOST_KILLS:
            summary = "Queued again, since the server broke off"
            self._store.update(run.id, state=RunState.QUEUED, summary=summary, kills=run.kills + 1)
            return
        why = f"The server broke off {_MOST_KILLS} times during this run. See its log, its memory and its disk."
        self._store.fail(run.id, why)

    def _obstacle(self, run: Run) -> str:
        """Say what a queued run waits for, or return "" if it may start.

        Background runs take no other run's place, and their jobs give way at every slot. A branch has one run at a
        time, so the pushes behind it share the next.
        """
        if run.id in self._going or time.monotonic() < self._put_off.get(run.id, (0, 0.0))[1]:
            return "its next try"
        going = [execution.run for execution in self._going.values()]
        if run.event is Trigger.NIGHTLY:
            nights = (other for other in going if other.event is Trigger.NIGHTLY and other.repo == run.repo)
            return next((f"run {other.id}, the nightly before it" for other in nights), "")
        for other in (other for other in going if run.event is Trigger.PUSH and _is_push_to(other, run)):
            return f"run {other.id}, of the push before it"
        alike = [
            each for each in going if each.is_background == run.is_background and each.event is not Trigger.NIGHTLY
        ]
        most = self._server.settings.max_runs
        return f"a place: 'max_runs' is {most}, and as many are going" if len(alike) >= most else ""

    def _start(self, run: Run, group: asyncio.TaskGroup) -> None:
        run = self._store.update(run.id, state=RunState.RUNNING, summary="Running", started=run.started or time.time())
        self._going[run.id] = Execution(self._server, run)
        group.create_task(self._carry_out(self._going[run.id]))

    async def _carry_out(self, execution: Execution) -> None:
        run_id = execution.run.id
        failures = self._put_off.pop(run_id, (0, 0.0))[0]
        with noting_trouble(self._server.troubles, "Storing a run"):
            if await execution.carry_out(last_try=failures == len(_PAUSES)):
                self._put_off[run_id] = failures + 1, time.monotonic() + _PAUSES[failures]
            run = replace(self._store.run(run_id), expired=False)  # a cancelled run may write after it has expired
            size = await asyncio.to_thread(size_of, self._server.home.files_of(run))
            run = self._store.update(run_id, size=size, expired=False)  # which wakes `_steer`, as there is room now
            log.info(
                "Run %d (%s of %s, %s) is %s: %s", run.id, run.event, run.repo, run.commit[:10], run.state, run.summary
            )
        del self._going[run_id]


def _is_push_to(other: Run, run: Run) -> bool:
    return (other.event, other.repo, other.branch) == (
        Trigger.PUSH,
        run.repo,
        run.branch,
    ) and other.repeat == run.repeat
