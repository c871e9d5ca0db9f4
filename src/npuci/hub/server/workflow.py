"""Holds a run's steps in Temporal. The hub hosts this workflow, so that it goes on whatever becomes of a runner.

One workflow serves many steps, which costs far less than one each. The client reads their results from its history.
"""

from __future__ import annotations

import asyncio
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError
from temporalio.exceptions import TimeoutError as ActivityTimeoutError

from npuci.hub.protocol import AMEND, ATTEMPTS, PRESENCE, WORKFLOW, Amendment, Order, SharedSettings

_LONGEST_STEP = timedelta(days=30)  # Temporal wants a bound; the real one is the step's timeout, kept by its runner
_PLENTY = 8  # open steps


@activity.defn
async def gather_news() -> None:
    """Hold a workflow task open for a moment, as a local activity.

    Each step's end costs a task, except that those which come while one is open share the next. This halves Temporal's
    work on a stream of brief steps.
    """
    await asyncio.sleep(0.25)


@activity.defn(name=PRESENCE)
async def presence() -> None:
    """Stay open while the client sends heartbeats. Unlike signals and timers, they add nothing to a history."""
    activity.raise_complete_async()


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    """Runs each order that it is sent as an activity. Its history grows with the orders, and never with time."""

    @workflow.init
    def __init__(self, settings: SharedSettings) -> None:
        self._settings = settings
        self._steps: dict[str, workflow.ActivityHandle[object]] = {}
        self._open = 0
        self._gathering: workflow.ActivityHandle[None] | None = None

    @workflow.run
    async def run(self, settings: SharedSettings) -> None:
        """Wait for the client to end the workflow. If the client was killed it ends by itself, with its steps."""
        while await self._client_was_heard():
            pass

    async def _client_was_heard(self) -> bool:
        """Wait for a silence, and say if a heartbeat came before it. It may then be the hub that was down."""
        try:
            await workflow.execute_activity(
                presence,
                activity_id=PRESENCE,
                start_to_close_timeout=_LONGEST_STEP,
                heartbeat_timeout=timedelta(seconds=self._settings.client_timeout),
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
        except ActivityError as error:
            if isinstance(error.cause, ActivityTimeoutError):
                return bool(error.cause.last_heartbeat_details)
        return True

    @workflow.signal(name=AMEND)
    def amend(self, amendment: Amendment) -> None:
        for order in amendment.start:
            if order.id not in self._steps:
                self._steps[order.id] = self._start(order)
        for step in amendment.cancel:
            if step in self._steps:
                self._steps[step].cancel()

    def _start(self, order: Order) -> workflow.ActivityHandle[object]:
        step = workflow.start_activity(
            order.kind,
            order,
            activity_id=order.id,
            task_queue=order.queue,
            priority=Priority(priority_key=order.priority),
            start_to_close_timeout=_LONGEST_STEP,
            heartbeat_timeout=timedelta(seconds=self._settings.heartbeat_timeout),
            retry_policy=RetryPolicy(maximum_attempts=ATTEMPTS, backoff_coefficient=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        self._open += 1
        step.add_done_callback(self._on_end)
        return step

    def _on_end(self, step: asyncio.Future[object]) -> None:
        self._open -= 1
        if step.cancelled() or step.exception():  # a failure is the client's to read
            return
        if self._open >= _PLENTY and (not self._gathering or self._gathering.done()):
            self._gathering = workflow.start_local_activity(gather_news, start_to_close_timeout=timedelta(minutes=1))
