"""Sends a running step's events to its client, as files in the run's feed on the hub."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import groupby

from npuci.errors import InfrastructureError
from npuci.hub.connection import Hub
from npuci.hub.protocol import EventBatch, Order
from npuci.results.events import Output, StepEvent
from npuci.serialise import dump

_INTERVAL = 0.25  # seconds for which events gather


class FeedWriter:
    """Sends the events of one attempt at an order. What the hub does not take now is sent later."""

    def __init__(self, hub: Hub, order: Order, attempt: int) -> None:
        self._hub = hub
        self._prefix = f"/feeds/{order.feed}/{order.id}-{attempt}"
        self._gathered: deque[StepEvent] = deque()
        self._unsent: EventBatch | None = None  # kept as it is, since the client may have it though sending failed
        self._batches = 0
        self._last_sent = time.monotonic()

    def add(self, event: StepEvent) -> None:
        """Queue an event. May be called from any thread."""
        self._gathered.append(event)

    @asynccontextmanager
    async def sending(self) -> AsyncIterator[None]:
        """Send events as they come, and the last of them on leaving."""
        over = asyncio.Event()
        task = asyncio.create_task(self._send_until(over))
        try:
            yield
        finally:
            over.set()
            await asyncio.shield(task)

    async def _send_until(self, over: asyncio.Event) -> None:
        is_last = False
        while not is_last:
            with suppress(TimeoutError):
                await asyncio.wait_for(over.wait(), _INTERVAL)
            is_last = over.is_set()
            with suppress(InfrastructureError):
                await self._send()

    async def _send(self) -> None:
        """A silent step sends an empty batch now and then, which tells how long it ran if its runner dies."""
        if self._unsent:
            await self._put(self._unsent)
        if self._gathered or time.monotonic() - self._last_sent > self._hub.settings.beat:
            events = [self._gathered.popleft() for _ in range(len(self._gathered))]
            await self._put(EventBatch(time.time(), _with_output_joined(events)))

    async def _put(self, batch: EventBatch) -> None:
        self._unsent = batch
        await asyncio.to_thread(self._hub.quick_files.write, f"{self._prefix}-{self._batches}", dump(batch))
        self._unsent = None
        self._batches += 1
        self._last_sent = time.monotonic()


def _with_output_joined(events: list[StepEvent]) -> tuple[StepEvent, ...]:
    joined: list[StepEvent] = []
    for is_output, neighbours in groupby(events, key=lambda event: isinstance(event, Output)):
        if is_output:
            joined.append(Output("".join(event.text for event in neighbours if isinstance(event, Output))))
        else:
            joined += neighbours
    return tuple(joined)
