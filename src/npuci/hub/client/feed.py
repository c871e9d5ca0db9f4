"""Reads the events that runners put in a run's feed on the hub. None of them passes through Temporal."""

from __future__ import annotations

import asyncio
import json
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from npuci.errors import InfrastructureError
from npuci.hub.files import Files
from npuci.hub.protocol import EventBatch
from npuci.results.events import Activity, StepEvent
from npuci.results.model import Span, Status
from npuci.serialise import load

_INTERVAL = 0.25  # seconds between looks at the feed


class BatchName(NamedTuple):
    """Holds the parts of a batch's file name."""

    order: str
    attempt: int
    number: int

    @classmethod
    def parse(cls, name: str) -> BatchName:
        order, attempt, number = name.split("-")
        return cls(order, int(attempt), int(number))


class Listener:
    """Passes on one order's events, each once and in order, and ends the spans that its runners leave open."""

    def __init__(self, listen: Callable[[StepEvent], None]) -> None:
        self.listen = listen
        self.attempt = 0  # the last that was heard
        self._number = 0  # of its last batch
        self._open: dict[tuple[str, float], Span] = {}  # by runner and start; each ends when it was last heard of
        self._heard = 0.0  # by the monotonic clock

    def hear(self, name: BatchName, batch: EventBatch) -> None:
        if (name.attempt, name.number) <= (self.attempt, self._number):
            return
        if name.attempt > self.attempt:
            self.end_spans(Status.ERROR)
        self.attempt, self._number, self._heard = name.attempt, name.number, time.monotonic()
        for event in batch.events:
            if isinstance(event, Activity) and event.opens:
                self._open[event.opens.runner, event.opens.start] = event.opens
            elif isinstance(event, Span):
                self._open.pop((event.runner, event.start), None)
            self.listen(event)
        self._open = {key: replace(span, end=batch.sent) for key, span in self._open.items()}

    def end_spans(self, status: Status) -> None:
        """End the open spans: a lost runner's when it was last heard, and a cancelled step's now."""
        since_heard = time.monotonic() - self._heard if status is Status.CANCELLED else 0
        for span in self._open.values():
            self.listen(replace(span, end=span.end + since_heard, status=status))
        self._open = {}


class FeedReader:
    """Takes the batches out of one run's feed, and gives each to the listener of its order."""

    def __init__(self, files: Files) -> None:
        self.name = uuid.uuid4().hex
        self.listeners: dict[str, Listener] = {}  # by order
        self._files = files
        self._wanted = asyncio.Event()
        self._next_look_done = asyncio.Event()

    async def follow(self) -> None:
        """Read the feed until cancelled. While the hub is down, the batches wait there."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _INTERVAL)
            self._wanted.clear()
            done, self._next_look_done = self._next_look_done, asyncio.Event()
            for name, batch in await asyncio.to_thread(self._take) if self.listeners else ():
                if listener := self.listeners.get(name.order):
                    listener.hear(name, batch)
            done.set()

    async def catch_up(self) -> None:
        """Wait until all that is in the feed now has been passed on."""
        self._wanted.set()
        await self._next_look_done.wait()

    def _take(self) -> list[tuple[BatchName, EventBatch]]:
        folder, taken = f"/feeds/{self.name}/", []
        with suppress(InfrastructureError):
            files = [entry["name"] for entry in json.loads(self._files.read(folder) or b"[]")]
            for file in sorted(files, key=BatchName.parse):
                with suppress(ValueError):  # a damaged batch is only a gap; the step's result has its log and spans
                    taken.append((BatchName.parse(file), load(EventBatch, self._files.read(folder + file) or b"")))
                self._files.delete(folder + file)
        return taken
