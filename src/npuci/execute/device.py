"""Defines the seam between a test step and what it runs on."""

from __future__ import annotations

import itertools
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from npuci.config.pool import Pool
from npuci.execute.environments.base import Environment, Lease
from npuci.execute.spans import timed
from npuci.execute.specs import Control, StepResult, StepSpec
from npuci.results.model import Place

Tests = Callable[[Lease], StepResult]  # runs a job's tests in a workspace that is ready
Turn = Callable[[], AbstractContextManager[None]]  # waits until the engine lets the job ask for its cards


@dataclass(frozen=True)
class Attempt:
    """Holds a job's tests, which a device may run on any slot or card that it has leased."""

    prepare: Callable[[], AbstractContextManager[Tests]]  # does all that needs no card, in a fresh workspace
    turn: Turn
    environment: Environment
    session: Path


class Device(Protocol):
    """Gives a pool's tests what they run on: its CPU slots or its cards."""

    @property
    def slots(self) -> int:
        """Return how many tests can run at once."""

    def require_cards(self, soc: str, count: int) -> None:
        """Raise InfrastructureError if a job of that many cards could never run here."""

    def identity(self) -> str:
        """Return what a passed test depends on, such as the chip and driver. It is part of the cache key."""

    def lease(self, spec: StepSpec, control: Control) -> AbstractContextManager[Lease]:
        """Wait for a slot or card that suits the job, and hold it."""

    def test(self, spec: StepSpec, attempt: Attempt, control: Control) -> StepResult:
        """Lease a slot or card and make the attempt there; again elsewhere, if the device was at fault."""


class Cpu:
    """Serves a pool with no device or the emulator. It only counts slots: the engine never asks for too many."""

    def __init__(self, name: str, pool: Pool) -> None:
        self._name = name
        self._chip = "emulator" if pool.device == "emulator" else ""
        self.slots = pool.slots or cpu_count()
        self._seats = Seats()

    def require_cards(self, soc: str, count: int) -> None:
        """It has no cards to run short of."""

    def identity(self) -> str:
        return self._chip

    @contextmanager
    def lease(self, spec: StepSpec, control: Control) -> Iterator[Lease]:
        host = socket.gethostname()
        with self._seats.take() as seat:
            yield Lease(Place(runner=f"{host}/{self._name}/{seat}", host=host, chip=self._chip))

    def test(self, spec: StepSpec, attempt: Attempt, control: Control) -> StepResult:
        with attempt.prepare() as tests, attempt.turn(), self.lease(spec, control) as lease:
            return timed("test", lease.place, control, partial(tests, lease))


class Seats:
    """Numbers the things that run side by side, so that each has a row in the waterfall."""

    def __init__(self) -> None:
        self._taken: set[int] = set()
        self._lock = threading.Lock()

    @contextmanager
    def take(self) -> Iterator[int]:
        """Hold the lowest number that is free."""
        with self._lock:
            seat = next(number for number in itertools.count() if number not in self._taken)
            self._taken.add(seat)
        try:
            yield seat
        finally:
            with self._lock:
                self._taken.remove(seat)


def cpu_count() -> int:
    return len(os.sched_getaffinity(0))
