"""Times a call in several ways. Each gives one sample at a time, in microseconds."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

Call = Callable[[], object]

BATCH = 20  # calls in one sample of a brief function, which share the cost of the two events
_BRIEF = 500  # microseconds, from the host's side
_LONGEST_DELAY = 20_000  # microseconds at the first try; a call that takes longer spends that on the card
_TRIES = 4  # each with twice the delay
_SIDE = 4096  # of the float16 matrices whose product keeps the card busy; they take 64 MiB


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
    """Times calls that were all queued while the card was busy with other work, so that it never waits for the host."""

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
            start, end = self._npu.Event(enable_timing=True), self._npu.Event(enable_timing=True)
            for _ in range(self._products):
                self._keep_busy()
            if self.calls > 1:
                self._call()  # refills the caches, so that all the timed calls are alike
            start.record()
            for _ in range(self.calls):
                self._call()
            end.record()
            # Asking for the stream's handle waits until torch_npu's launch thread has handed all this to the card.
            # Before that, `query` is false for an event that the card has not even been given.
            _ = self._npu.current_stream().npu_stream
            caught_up = start.query()
            self._npu.synchronize()
            if not caught_up:
                return float(start.elapsed_time(end)) * 1e3 / self.calls
            self._products *= 2
        raise NotQueuedError

    def _call_and_wait(self) -> None:
        self._call()
        self._npu.synchronize()


def _busywork(torch: Any) -> tuple[Call, float]:
    """Return a call that keeps the card busy for far longer than it takes to launch, and for how many microseconds."""
    try:
        factor, product = (torch.zeros(_SIDE, _SIDE, dtype=torch.float16, device="npu") for _ in range(2))

        def multiply() -> None:
            torch.mm(factor, factor, out=product)

        return multiply, max(1.0, min(by_events(multiply, torch.npu) for _ in range(3)))
    except Exception as error:  # the card's memory is full, or CANN's own ops are not installed
        raise NotQueuedError from error
