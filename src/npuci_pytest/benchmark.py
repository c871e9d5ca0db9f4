"""Provides the `npu_benchmark` fixture."""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import pytest

from .clocks import Call, ColdQueue, NotQueuedError, Queue, by_events, by_wall_clock
from .record import Recorder

Result = TypeVar("Result")

# As (at least, at most, seconds): a slow function gets fewer calls, unless the test names a number.
WARMUP = (1, 5, 0.5)
SAMPLES = (10, 30, 2.0)


class Benchmark:
    def __init__(self, item: pytest.Item) -> None:
        self._record = Recorder(item, "timing")
        self.samples_us: list[float] = []  # of the last call

    def __call__(
        self,
        fn: Callable[..., Result],
        /,
        *args: Any,
        name: str = "",
        warmup: int | None = None,
        samples: int | None = None,
        bytes: float | None = None,  # noqa: A002
        flops: float | None = None,
        warm_cache: bool = False,
        **kwargs: Any,
    ) -> Result:
        """Time `fn(*args, **kwargs)`, record every sample, and return what its last call returned.

        `bytes` moved and `flops` done by one call add bandwidth and throughput. With `warm_cache`, the card's L2
        cache is not emptied before each call.
        """
        __tracebackhide__ = True
        if samples is not None and samples < 1:
            raise ValueError("npu_benchmark needs samples=1 or more.")
        results: list[Result] = []

        def call() -> None:
            results.clear()  # or a batch would hold the outputs of all its calls
            results.append(fn(*args, **kwargs))

        def one_call() -> float:
            results.clear()  # frees the last output before the clock starts
            device = _device()  # the first call may be what imports torch_npu
            return by_events(call, device) if device else by_wall_clock(call)

        _repeat(one_call, warmup, WARMUP)
        clock, self.samples_us = _measure(call, one_call, samples, warm_cache)
        median = statistics.median(self.samples_us)
        self._record(
            name,
            {
                "clock": clock,
                "median_us": f"{median:.6g}",
                "samples_us": " ".join(f"{value:.6g}" for value in self.samples_us),
                "bytes": bytes,
                "flops": flops,
                "gb_per_s": f"{bytes / median / 1e3:.6g}" if bytes and median else None,
                "tflop_per_s": f"{flops / median / 1e6:.6g}" if flops and median else None,
            },
        )
        return results[0]


def _device() -> Any:
    """Returns `torch.npu`, if the test has loaded it and a card answers."""
    device = getattr(sys.modules.get("torch"), "npu", None)
    return device if device is not None and device.is_available() else None


def _measure(
    call: Call, one_call: Callable[[], float], samples: int | None, warm_cache: bool
) -> tuple[str, list[float]]:
    """Take the samples in the best way that works here, and name its clock."""
    device = _device()
    if device:
        device.synchronize()
    emulated = os.environ.get("NPUCI_EMULATED") == "1"
    if device and not emulated:
        kind = Queue if warm_cache else ColdQueue
        with suppress(NotQueuedError):
            return kind.clock, _repeat(kind(call, sys.modules["torch"]).sample, samples, SAMPLES)
    clock = "emulator" if emulated else "device" if device else "wall"
    return clock, _repeat(one_call, samples, SAMPLES)


def _repeat(call: Callable[[], float], times: int | None, default: tuple[int, int, float]) -> list[float]:
    least, most, seconds = default if times is None else (times, times, 0.0)
    deadline = time.monotonic() + seconds
    results: list[float] = []
    while len(results) < least or (len(results) < most and time.monotonic() < deadline):
        results.append(call())
    return results


@pytest.fixture
def npu_benchmark(request: pytest.FixtureRequest) -> Benchmark:
    """`npu_benchmark(fn, *args)` warms up, then times the call on the card, or else by the wall clock."""
    return Benchmark(request.node)
