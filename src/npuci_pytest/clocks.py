"""Times a call in several ways. Each gives one sample at a time, in microseconds."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

Call = Callable[[], object]

BATCH = 20  # calls in one sample of a brief function, which is their mean
_BRIEF = 500  # microseconds, from the host's side
_LONGEST_DELAY = 20_000  # microseconds at the first try; a call that takes longer spends that on the card
_TRIES = 4  # each with twice the delay
_SIDE = 4096  # of the float16 matrices whose product keeps the card busy; they take 64 MiB
_FLUSHED = (96, 1024, 1024)  # float16 values that are read to empty the L2 cache: 192 MiB, as in cann-bench
_SHORTEST = 0.1  # microseconds; less than this is lost in the events' own scatter


class NotQueuedError(Exception):
    """The calls cannot be queued ahead of the card, as when the function itself waits for it."""


def by_wall_clock(call: Call) -> float:
    began = time.perf_counter_ns()
    call()
    return (time.perf_counter_ns() - began) / 1e3


def by_events(call: Call, npu: Any) -> float:
    """Time one call on an idle stream. The card waits while the host dispatches it, and that counts."""
    start, end = npu.Event(enable_timing=True), npu.Event(enable_timing=True)
    start.record()
    call()
    end.record()
    npu.synchronize()
    return float(start.elapsed_time(end)) * 1e3


class Queue:
    """Times calls that were all queued while the card was busy with other work, so that it never waits for the host.

    The calls follow each other, so they find their data in the L2 cache.
    """

    clock = "queued"

    def __init__(self, call: Call, torch: Any) -> None:
        self._call = call
        self._npu = torch.npu
        self._keep_busy, busy_us = _busywork(torch)
        whole_us = min(by_wall_clock(self._call_and_wait) for _ in range(3))
        self.calls = BATCH if whole_us < _BRIEF else 1
        # torch_npu launches from a second thread, which may lag. `whole_us` includes that thread's time.
        self._products = math.ceil(min(2 * whole_us * (self.calls + 1), _LONGEST_DELAY) / busy_us)

    def sample(self) -> float:
        """Return the card's time for one call. Raises NotQueuedError if the card keeps catching up with the host."""
        for _ in range(_TRIES):
            for _ in range(self._products):
                self._keep_busy()
            events = self._queue_calls()
            # Asking for the stream's handle waits until torch_npu's launch thread has handed all this to the card.
            # Before that, `query` is false for an event that the card has not even been given.
            _ = self._npu.current_stream().npu_stream
            caught_up = events[0].query()
            self._npu.synchronize()
            if not caught_up:
                return max(self._milliseconds(events) * 1e3 / self.calls, _SHORTEST)
            self._products *= 2
        raise NotQueuedError

    def _queue_calls(self) -> list[Any]:
        """Queue the calls of one sample, and return the events around them in order."""
        if self.calls > 1:
            self._call()  # refills the caches, so that all the timed calls are alike
        start = self._event()
        for _ in range(self.calls):
            self._call()
        return [start, self._event()]

    def _milliseconds(self, events: list[Any]) -> float:
        """Return how long all the calls took."""
        return float(events[0].elapsed_time(events[1]))

    def _event(self) -> Any:
        event = self._npu.Event(enable_timing=True)
        event.record()
        return event

    def _call_and_wait(self) -> None:
        self._call()
        self._npu.synchronize()


class ColdQueue(Queue):
    """Empties the L2 cache before each queued call, so that the call reads its data from the card's memory."""

    clock = "cold"

    def __init__(self, call: Call, torch: Any) -> None:
        try:
            # Reading leaves nothing in the cache that the timed call would first have to write back.
            self._flush = torch.zeros(*_FLUSHED, dtype=torch.float16, device="npu").max
            self._flush()
        except Exception as error:  # as in `_busywork`
            raise NotQueuedError from error
        super().__init__(call, torch)
        self._products *= 2  # the host also has the flushes and the events to dispatch

    def _queue_calls(self) -> list[Any]:
        events = []
        for _ in range(self.calls):
            self._flush()
            events += [self._event(), self._event()]
            self._call()
            events.append(self._event())
        return events

    def _milliseconds(self, events: list[Any]) -> float:
        """Each call has events of its own, so what a pair of them costs with nothing in between is taken off."""
        triples = (events[first : first + 3] for first in range(0, len(events), 3))
        return sum(float(start.elapsed_time(end) - idle.elapsed_time(start)) for idle, start, end in triples)


def _busywork(torch: Any) -> tuple[Call, float]:
    """Return a call that keeps the card busy for far longer than it takes to launch, and for how many microseconds."""
    try:
        factor, product = (torch.zeros(_SIDE, _SIDE, dtype=torch.float16, device="npu") for _ in range(2))

        def multiply() -> None:
            torch.mm(factor, factor, out=product)

        return multiply, max(1.0, min(by_events(multiply, torch.npu) for _ in range(3)))
    except Exception as error:  # the card's memory is full, or CANN's own ops are not installed
        raise NotQueuedError from error
