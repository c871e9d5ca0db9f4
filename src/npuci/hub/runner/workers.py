"""Keeps a Temporal worker for each usable card, one for builds, and two for stored results. All dial out."""

from __future__ import annotations

import asyncio
import os
import platform
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from npuci import __version__
from npuci.config.load import cache_folder
from npuci.config.pool import Pool
from npuci.errors import InfrastructureError
from npuci.execute.cards.survey import survey
from npuci.execute.device import cpu_count
from npuci.execute.local_pool import LocalPool
from npuci.hub.connection import Hub
from npuci.hub.files import ShutOutError, status_location
from npuci.hub.protocol import PROTOCOL, SPECS, CardStatus, Order, Parcel, RunnerStatus, lookup_queue
from npuci.hub.runner.activities import Activities
from npuci.hub.runner.watchdog import Watchdog
from npuci.hub.service import begin, log
from npuci.hub.store import SharedStore
from npuci.serialise import dump

_DRAIN = timedelta(days=30)  # a step's own timeout comes first
_REPUBLISH = 600  # seconds, so that an unchanged status does not expire
_LOOKUPS = 2  # at once, of each kind of step


class _Seat:
    """Runs one worker. Cards come and go, and a worker's number of slots cannot change, so each card has its own."""

    def __init__(self, client: Client, activities: Activities, queue: str, slots: int, beat: float):
        self.busy = False

        def step(name: str) -> Callable[[Order], Awaitable[Parcel]]:
            @activity.defn(name=name)
            async def run(order: Order) -> Parcel:
                self.busy = True
                try:
                    return await activities.run(order)
                finally:
                    self.busy = False

            return run

        self._worker = Worker(
            client,
            task_queue=queue,
            activities=list(map(step, SPECS)),
            max_concurrent_activities=slots,
            max_concurrent_activity_task_polls=1,
            max_heartbeat_throttle_interval=timedelta(seconds=beat / 2),  # a cancellation comes as a heartbeat's answer
            graceful_shutdown_timeout=_DRAIN,
        )
        self.task = asyncio.create_task(self._worker.run())
        self.leaving: asyncio.Task[None] | None = None

    def leave(self) -> None:
        """Take no more steps, and finish those that were taken."""
        self.leaving = self.leaving or asyncio.create_task(self._worker.shutdown())


class Runner:
    """Serves one pool's steps on this host."""

    def __init__(self, hub: Hub, name: str, pool_name: str, pool: Pool, cache_size: int) -> None:
        store = SharedStore(cache_folder(), hub.files)
        self._hub = hub
        self._name = name
        self._identity = f"{name}/{os.getpid()}-{uuid.uuid4().hex[:6]}"
        self._local_pool = LocalPool(pool_name, pool, store)
        self._watchdog = Watchdog(hub.settings.lapse)
        self._activities = Activities(hub, name, self._local_pool, store, self._watchdog, cache_size)
        self._permanent: list[_Seat] = []  # those that do not depend on the cards
        self._seats: list[_Seat] = []
        self._stopping = asyncio.Event()
        self._published: tuple[RunnerStatus, float] | None = None

    async def serve(self) -> None:
        """Serve until SIGTERM or SIGINT, and then until the running steps have ended."""
        begin(on_stop=self._on_signal)
        with closing(self._watchdog):
            try:
                await self._open()
                while not self._stopping.is_set():
                    with suppress(TimeoutError):
                        async with asyncio.timeout(self._hub.settings.beat):
                            await self._stopping.wait()
                    await self._tend()
            finally:
                seats = self._permanent + self._seats
                for seat in seats:
                    seat.leave()
                await asyncio.gather(*(seat.task for seat in seats), return_exceptions=True)
        log.info("Stopped.")

    async def _open(self) -> None:
        """Start the workers. The one for builds is always there, so its heartbeats are the runner's."""
        status = await self._status()
        await self._publish(status)
        await self._seat(status)
        settings = self._hub.settings
        if status.device == "ascend":
            client = await self._hub.connect(self._identity)
            self._permanent.append(_Seat(client, self._activities, status.own_queue, 1, settings.beat))
        client = await self._hub.connect(self._identity)
        for kind in ("build", "test"):
            queue = lookup_queue(status.queue(kind))
            self._permanent.append(_Seat(client, self._activities, queue, _LOOKUPS, settings.beat))
        client = await self._hub.connect(self._identity, beating=True)
        slots = max(cpu_count(), self._local_pool.pool.slots or 0)
        self._permanent.append(_Seat(client, self._activities, status.queue("build"), slots, settings.beat))
        await self._await_roster()
        address = self._hub.credentials.address
        log.info("Serving pool '%s' for %s: device %s, slots %d.", status.pool, address, status.device, status.slots)

    async def _await_roster(self) -> None:
        """Wait until clients can find this runner."""
        deadline = time.monotonic() + self._hub.settings.heartbeat_timeout
        while time.monotonic() < deadline:
            if self._identity in (await asyncio.to_thread(self._hub.roster)).identities:
                return
            await asyncio.sleep(0.1)

    async def _tend(self) -> None:
        self._watchdog.check()
        for seat in self._permanent + self._seats:
            if seat.task.done() and not seat.leaving:
                raise InfrastructureError(f"A worker has stopped ({seat.task.exception()}). Start the runner again.")
        if not self._stopping.is_set():
            status = await self._status()
            try:
                await asyncio.to_thread(self._hub.files.exists, "/hub.json")  # the SDK polls on in silence if refused
                await self._seat(status)
                await self._publish(status)
            except ShutOutError:
                raise
            except InfrastructureError as error:
                log.info("%s", error)

    async def _seat(self, status: RunnerStatus) -> None:
        """Keep a worker for each usable card, less those that wide jobs need, so that no job waits here in vain."""
        wanted = status.slots and max(1, status.slots - self._activities.extra_cards)
        self._seats = [seat for seat in self._seats if not seat.task.done()]
        staying = sorted((seat for seat in self._seats if not seat.leaving), key=lambda seat: not seat.busy)
        for seat in staying[wanted:]:
            seat.leave()
        for _ in range(wanted - len(self._seats)):
            client = await self._hub.connect(self._identity)  # the SDK allows one such worker a client
            self._seats.append(_Seat(client, self._activities, status.queue("test"), 1, self._hub.settings.beat))

    async def _status(self) -> RunnerStatus:
        local_pool = self._local_pool
        slots, trouble, cards = await asyncio.to_thread(_capacity, local_pool, self._name)
        return RunnerStatus(
            PROTOCOL,
            __version__,
            name=self._name,
            pool=local_pool.name,
            device=local_pool.pool.device,
            cpu=platform.machine(),
            slots=slots,
            trouble=trouble,
            cards=cards,
            steps=tuple(self._activities.running.values()),
        )

    async def _publish(self, status: RunnerStatus) -> None:
        if status.trouble and not (self._published and self._published[0].trouble):
            log.info("Taking no tests: %s", status.trouble)
        if not self._published or self._published[0] != status or time.monotonic() > self._published[1]:
            await asyncio.to_thread(self._hub.files.write, status_location(self._identity), dump(status))
            self._published = status, time.monotonic() + _REPUBLISH

    def _on_signal(self) -> None:
        running = self._activities.running
        if self._stopping.is_set():
            log.info("Stopping now. Steps that were running will be tried again elsewhere.")
            for step in running:
                step.cancel()
        elif running:
            log.info("Draining: waiting for %s. Signal again to stop now.", ", ".join(running.values()))
        if self._stopping.is_set() or not running:
            self._hub.files.hurry()
        self._stopping.set()
        for seat in self._permanent + self._seats:
            seat.leave()


def _capacity(local_pool: LocalPool, name: str) -> tuple[int, str, tuple[CardStatus, ...]]:
    """Return how many tests the host can take now, why it can take none for the time being, and its cards."""
    if local_pool.pool.device != "ascend":
        return local_pool.device.slots, "", ()
    try:
        cards = survey(local_pool.pool.cards)
    except InfrastructureError as error:
        return 0, str(error), ()
    shown = tuple(
        CardStatus(str(c.id), c.chip, c.usable, c.state, f"{name}/{local_pool.name}/card{c.id}", bool(c.quarantine))
        for c in cards
    )
    if not (usable := [card for card in cards if card.usable]):
        states = "; ".join(f"card {card.id} {card.state}" for card in cards) or "it has none"
        return 0, f"no card is fit for use ({states}). Run `npuci doctor` there.", shown
    # Where other programs hold every card, one job waits here, so that the wait has the pool's bound.
    ours = max(1, sum(card.jobs for card in usable if not card.state.startswith("in use by")))
    return min(ours, local_pool.pool.slots or ours), "", shown
