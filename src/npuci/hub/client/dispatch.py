"""Drives a run's workflows from the client: steps go in by signal, and their ends are read from the history."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from temporalio.api.enums.v1 import EventType, PendingActivityState
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from npuci.errors import CancelledError, InfrastructureError, NpuciError
from npuci.hub.client.feed import FeedReader, Listener
from npuci.hub.connection import Hub
from npuci.hub.files import unreachable
from npuci.hub.protocol import (
    AMEND,
    ATTEMPTS,
    MISSING,
    PRESENCE,
    REFUSED,
    TOO_FEW_CARDS,
    WORKFLOW,
    WORKFLOW_QUEUE,
    Amendment,
    Order,
    Parcel,
)
from npuci.results.events import Activity, Phase, StepEvent
from npuci.results.model import Status
from npuci.serialise import load

# Well within Temporal's limits of 2,000 open activities, 51,200 events and 50 MB for a workflow, and 2 MB for a signal
ORDERS_PER_WORKFLOW = 500
_ORDERS_PER_SIGNAL = 100
# Steps gather between two signals: briefly in a small run, and longer while the runners have plenty to do
_LINGER_PER_ORDER = 0.025
_LONGEST_LINGER = 0.5
_FAREWELL = 5  # seconds that a run which is ending waits for the hub


class BlobLostError(InfrastructureError):
    """A runner found that the hub lacks one of the step's blobs."""


class WrongRunnerError(InfrastructureError):
    """The step went to a runner that is gone or has too few cards. Another may suit it."""


@dataclass
class SentOrder:
    """Tracks what becomes of an order that has gone to the hub."""

    order: Order
    listener: Listener
    end: asyncio.Future[Parcel | NpuciError] = field(default_factory=asyncio.Future)
    running: bool = False
    queued_attempt: int = 0  # the last that was reported as queued

    def finish(self, end: Parcel | NpuciError) -> None:
        if not self.end.done():
            self.end.set_result(end)

    def report_queued(self, attempt: int) -> None:
        """Tell the listener that the attempt waits for a runner, unless it knows that or knows better."""
        if attempt > max(self.queued_attempt, self.listener.attempt):
            self.queued_attempt = attempt
            again = f" (try {attempt} of {ATTEMPTS})" if attempt > 1 else ""
            self.listener.listen(Activity(Phase.WAITING, f"queued on the hub{again}"))


class Dispatcher:
    """Sends one run's orders to the hub, and brings back their events and answers.

    `name` is the pull request's. Temporal ends an older workflow that has it, and that run then ends its others.
    """

    def __init__(self, hub: Hub, client: Client, name: str) -> None:
        self.hub = hub
        self.client = client
        self.ended: asyncio.Future[NpuciError] = asyncio.Future()  # why nothing more can run
        self._name = name
        self._feed = FeedReader(hub.quick_files)
        self._workflows: list[_Workflow] = []
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def unanswered(self) -> list[SentOrder]:
        return [sent for workflow in self._workflows for sent in workflow.orders.values() if not sent.end.done()]

    async def open(self) -> None:
        self.spawn(self._feed.follow())
        await self.either(self._add_workflow(f"npuci {self._name or uuid.uuid4().hex}").handle)

    async def either(self, future: asyncio.Future[Any]) -> None:
        """Wait until it is done or the run has ended."""
        if not self.ended.done():
            await asyncio.wait([future, self.ended], return_when=asyncio.FIRST_COMPLETED)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL):
                await asyncio.gather(*(workflow.terminate() for workflow in self._workflows))

    async def run(
        self, kind: str, queue: str, priority: int, spec: Parcel, listen: Callable[[StepEvent], None]
    ) -> Parcel:
        """Have a runner of the queue run a step. However it ends, `listen` has had the span of every attempt."""
        order = Order(uuid.uuid4().hex, kind, queue, priority, spec, self._feed.name)
        sent = SentOrder(order, Listener(listen))
        self._feed.listeners[order.id] = sent.listener
        if len(self._workflows[-1].orders) == ORDERS_PER_WORKFLOW:
            self._add_workflow(f"npuci {uuid.uuid4().hex}")
        workflow = self._workflows[-1]
        workflow.start(sent)
        try:
            end = await asyncio.shield(sent.end)
            await self._catch_up()
        except asyncio.CancelledError:
            if not sent.end.done() and not self.ended.done():
                workflow.cancel(sent)
                await asyncio.wait([sent.end], timeout=_FAREWELL)
            await self._catch_up()
            runner_was_lost = sent.queued_attempt > sent.listener.attempt
            sent.listener.end_spans(Status.ERROR if runner_was_lost else Status.CANCELLED)
            raise
        finally:
            del self._feed.listeners[order.id]
        if isinstance(end, NpuciError):
            sent.listener.end_spans(Status.ERROR)
            raise end
        return end

    async def _catch_up(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._feed.catch_up(), _FAREWELL)

    def give_up(self, sent: SentOrder, error: NpuciError) -> None:
        """Withdraw the order, and end it with that error."""
        for workflow in self._workflows:
            if sent.order.id in workflow.orders:
                workflow.cancel(sent)
        sent.finish(error)

    async def poll(self) -> None:
        """Learn which orders a runner has taken, and which wait."""
        await asyncio.gather(*(workflow.poll() for workflow in self._workflows))

    def end(self, reason: NpuciError) -> None:
        if not self.ended.done():
            self.ended.set_result(reason)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run it until the run ends. If it fails, the run does: no step may wait for an answer that cannot come."""

        def on_done(task: asyncio.Task[None]) -> None:
            error = None if task.cancelled() else task.exception()
            if isinstance(error, RPCError):
                self.end(unreachable(self.hub.credentials.address, error.message))
            elif error:
                self.end(error if isinstance(error, NpuciError) else InfrastructureError(f"The hub: {error!r}"))

        self._tasks.append(asyncio.create_task(work))
        self._tasks[-1].add_done_callback(on_done)

    def _add_workflow(self, name: str) -> _Workflow:
        self._workflows.append(_Workflow(self))
        self.spawn(self._workflows[-1].attend(name))
        return self._workflows[-1]


class _Workflow:
    """Sends one workflow its orders, and reads their ends."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.orders: dict[str, SentOrder] = {}
        self.handle: asyncio.Future[WorkflowHandle[Any, None]] = asyncio.Future()
        self._dispatcher = dispatcher
        self._scheduled: dict[int, str] = {}  # activities' ids, by the ids of the events that scheduled them
        self._to_start: list[Order] = []
        self._to_cancel: list[str] = []
        self._news = asyncio.Event()

    def start(self, sent: SentOrder) -> None:
        self.orders[sent.order.id] = sent
        self._to_start.append(sent.order)
        self._news.set()

    def cancel(self, sent: SentOrder) -> None:
        if sent.order in self._to_start:
            self._to_start.remove(sent.order)
            sent.finish(CancelledError("Cancelled."))
        else:
            self._to_cancel.append(sent.order.id)
            self._news.set()

    async def attend(self, name: str) -> None:
        client = self._dispatcher.client
        started = await client.start_workflow(
            WORKFLOW,
            self._dispatcher.hub.settings,
            id=name,
            task_queue=WORKFLOW_QUEUE,
            id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
        )
        handle = client.get_workflow_handle(name, run_id=started.result_run_id)  # never a newer run's of that name
        self.handle.set_result(handle)
        self._dispatcher.spawn(self._send(handle))
        self._dispatcher.spawn(self._show_presence(name, started.result_run_id))
        async for event in handle.fetch_history_events(wait_new_event=True):
            self._read(event)
        raise InfrastructureError("The hub dropped this run, since it had not heard from it for too long. Run again.")

    async def poll(self) -> None:
        if not self.handle.done() or all(sent.end.done() for sent in self.orders.values()):
            return
        described = await self.handle.result().describe()
        for pending in described.raw_description.pending_activities:
            if sent := self.orders.get(pending.activity_id):
                sent.running = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
                if not sent.running and not sent.end.done():
                    sent.report_queued(pending.attempt)

    async def terminate(self) -> None:
        if self.handle.done():
            with suppress(RPCError):
                await self.handle.result().terminate(
                    reason="The run is over.", rpc_timeout=timedelta(seconds=_FAREWELL)
                )

    async def _show_presence(self, name: str, run_id: str | None) -> None:
        """Keep the workflow from ending by itself."""
        presence = self._dispatcher.client.get_async_activity_handle(
            workflow_id=name, run_id=run_id, activity_id=PRESENCE
        )
        while True:
            await asyncio.sleep(self._dispatcher.hub.settings.client_timeout / 6)
            with suppress(RPCError):  # the hub is down, or is about to open the activity anew
                await presence.heartbeat(True)

    async def _send(self, handle: WorkflowHandle[Any, None]) -> None:
        while True:
            await self._news.wait()
            amendment = Amendment(self._to_start[:_ORDERS_PER_SIGNAL], self._to_cancel)
            self._to_start, self._to_cancel = self._to_start[_ORDERS_PER_SIGNAL:], []
            if not self._to_start:
                self._news.clear()
            try:
                await handle.signal(AMEND, amendment)
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    return  # it has ended, and its history says why
                raise
            await asyncio.sleep(min(_LONGEST_LINGER, _LINGER_PER_ORDER * len(self._dispatcher.unanswered)))

    def _read(self, event: HistoryEvent) -> None:
        match event.event_type:
            case EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
                self._scheduled[event.event_id] = event.activity_task_scheduled_event_attributes.activity_id
            case EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
                completed = event.activity_task_completed_event_attributes
                self._finish(completed.scheduled_event_id, load(Parcel, completed.result.payloads[0].data))
            case EventType.EVENT_TYPE_ACTIVITY_TASK_FAILED:
                failed = event.activity_task_failed_event_attributes
                self._finish(failed.scheduled_event_id, _explain(failed.failure))
            case EventType.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT:
                lost = event.activity_task_timed_out_event_attributes
                self._finish(lost.scheduled_event_id, InfrastructureError(_RUNNER_LOST))
            case EventType.EVENT_TYPE_ACTIVITY_TASK_CANCELED:
                cancelled = event.activity_task_canceled_event_attributes
                self._finish(cancelled.scheduled_event_id, CancelledError("Cancelled."))
            case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED:
                raise CancelledError("A newer run of the same pull request has superseded this one.")

    def _finish(self, scheduled_event: int, end: Parcel | NpuciError) -> None:
        if sent := self.orders.get(self._scheduled[scheduled_event]):
            sent.finish(end)


def _explain(failure: Failure) -> NpuciError:
    kind = failure.application_failure_info.type
    if kind == MISSING:
        return BlobLostError(failure.message)
    if kind == TOO_FEW_CARDS:
        return WrongRunnerError(failure.message)
    return InfrastructureError(failure.message if kind == REFUSED else f"After {ATTEMPTS} tries: {failure.message}")


_RUNNER_LOST = (
    f"Stopped after {ATTEMPTS} tries: its runner died or fell silent while it ran. "
    "The job may be what kills them, by using up memory, say. See the runners' logs."
)
