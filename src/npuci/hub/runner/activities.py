"""A step on a runner: the local engine's code, with heartbeats around it."""

from __future__ import annotations

import asyncio
import socket
import threading
from dataclasses import replace
from functools import partial

from temporalio import activity
from temporalio.exceptions import ApplicationError

from npuci.config.pool import Pool
from npuci.errors import InfrastructureError, NpuciError, describe
from npuci.execute.cache.reuse import blobs_of
from npuci.execute.cache.session import session
from npuci.execute.cache.store import MissingBlobError
from npuci.execute.cards.leases import TooFewCardsError
from npuci.execute.local_pool import LocalPool
from npuci.execute.specs import AnySpec, Control, DeviceKind, StepResult
from npuci.execute.step import recall_step, run_step
from npuci.execute.threads import in_thread
from npuci.hub.connection import Hub
from npuci.hub.protocol import MISSING, REFUSED, SPECS, TOO_FEW_CARDS, Order, Parcel, leave_to_write
from npuci.hub.runner.admission import objection
from npuci.hub.runner.feed import FeedWriter
from npuci.hub.runner.watchdog import Pulse, Watchdog
from npuci.hub.service import log
from npuci.hub.store import Sender, SharedStore
from npuci.results.events import Activity, Phase, StepEvent
from npuci.results.model import Span

_PULSE = 0.5  # seconds; the SDK sends fewer heartbeats than this


class Activities:
    """Runs the orders that a runner's workers take."""

    def __init__(
        self, hub: Hub, name: str, local_pool: LocalPool, store: SharedStore, watchdog: Watchdog, cache_size: int
    ) -> None:
        self._hub = hub
        self.running: dict[asyncio.Task[Parcel], str] = {}
        self.extra_cards = 0  # that the running steps need beyond one each
        self._name = name
        self._store = store
        self._watchdog = watchdog
        self._cache_size = cache_size
        self._pool: Pool = local_pool.pool
        self._local_pool = local_pool
        self._build_local_pools: dict[DeviceKind, LocalPool] = {local_pool.pool.device: local_pool}
        self._lock = threading.Lock()

    async def run(self, order: Order) -> Parcel:
        """Run a step. An op's failure is a result; an exception makes Temporal try again, on any free runner."""
        try:
            spec = await self._admit(order)
            feed = FeedWriter(self._hub, order, activity.info().attempt)
            async with feed.sending():
                return await self._attend(spec, feed, lookup=order.is_lookup)
        except MissingBlobError as error:
            raise ApplicationError(str(error), type=MISSING, non_retryable=True) from None
        except TooFewCardsError as error:
            raise ApplicationError(f"Runner {self._name}: {error}", type=TOO_FEW_CARDS, non_retryable=True) from None
        except (NpuciError, OSError) as error:
            cause = describe(error)
            log.info("A step could not run: %s", cause)
            raise ApplicationError(f"Runner {self._name}: {cause}") from None

    async def _admit(self, order: Order) -> AnySpec:
        try:
            unpack = partial(self._store.unpack, SPECS[order.kind], order.spec)
            spec = await asyncio.to_thread(unpack) if order.spec.blob else unpack()
            if not (problem := objection(spec, self._pool)):
                return spec
        except ValueError:
            problem = "its spec is malformed. Install the same npuci on the runner and the client."
        message = f"Runner {self._name} of pool '{self._local_pool.name}' refused the job: {problem}"
        log.info("%s", message)
        raise ApplicationError(message, type=REFUSED, non_retryable=True)

    async def _attend(self, spec: AnySpec, feed: FeedWriter, *, lookup: bool) -> Parcel:
        """Run the step in a thread, and meanwhile show Temporal and the watchdog that this runner is alive."""
        title = f"{'look up ' if lookup else ''}{spec.activity} {spec.op} ({spec.arch})"
        extra_cards = 0 if lookup else max(0, spec.cards - 1)
        control = Control(lambda event: feed.add(self._signed_event(event)))
        control.say(Phase.PREPARING, f"starting on {self._name}")
        pulse = Pulse(self._watchdog)
        step = asyncio.create_task(in_thread(partial(self._perform, spec, title, lookup), control))
        self.running[step] = title
        self.extra_cards += extra_cards
        log.info("%s: started", title)
        try:
            while not step.done():
                await asyncio.wait([step], timeout=_PULSE)
                pulse.beat()
                if not step.done():
                    activity.heartbeat()
            if step.cancelled():
                raise InfrastructureError("It was told to stop at once.")
            return step.result()
        finally:
            if step.cancel():
                log.info("%s: cancelled", title)
                await self._wait_out(step)
            del self.running[step]
            self.extra_cards -= extra_cards

    async def _wait_out(self, step: asyncio.Task[Parcel]) -> None:
        """Wait until a cancelled step has cleared up and freed its card, and keep the watchdog calm meanwhile."""
        while not step.done():
            await asyncio.wait([step], timeout=_PULSE)
            self._watchdog.tell("")

    def _perform(self, spec: AnySpec, title: str, lookup: bool, control: Control) -> Parcel:
        """Run the step in a session of its own, since the cache's cap spares all that a live session may have used."""
        with session(self._store, self._cache_size) as folder, self._watchdog.guarding(folder):
            avoid = tuple(_moved(runner, self._name, socket.gethostname()) for runner in spec.avoid)
            pool = self._local_pool if spec.cards else self._build_local_pool(spec.device)
            if pool.pool.caches and spec.caching and spec.caching.writes and not lookup:
                has_leave = self._store.recall(leave_to_write(spec)) is not None
                spec = replace(spec, caching=replace(spec.caching, writes=has_leave))
            step = replace(spec, avoid=avoid), pool, folder, control
            result = recall_step(*step) if lookup else run_step(*step)
            if not result:
                log.info("%s: no stored result", title)
                return Parcel()
            answer = self._store.pack(self._signed(result))
            sender = Sender(self._store)
            send = sender.send if result.reused else sender.overwrite  # a damaged copy must not cost a new result
            send([answer.blob, *blobs_of(result, self._store)])
        log.info("%s: %s%s", title, result.status, ", from the cache" if result.reused else "")
        return answer

    def _build_local_pool(self, device: DeviceKind) -> LocalPool:
        """The pool as a build sees it: with the toolchain of the device that the build is for."""
        with self._lock:
            if device not in self._build_local_pools:
                pool = self._pool.model_copy(update={"device": device})
                self._build_local_pools[device] = LocalPool(self._local_pool.name, pool, self._store)
            return self._build_local_pools[device]

    def _signed(self, result: StepResult) -> StepResult:
        """The result with the runner's name in place of the host's."""
        if result.reused:
            return result
        place = replace(result.place, runner=_moved(result.place.runner, socket.gethostname(), self._name))
        return replace(result, place=place, spans=tuple(map(self._signed_span, result.spans)))

    def _signed_span(self, span: Span) -> Span:
        return replace(span, runner=_moved(span.runner, socket.gethostname(), self._name))

    def _signed_event(self, event: StepEvent) -> StepEvent:
        if isinstance(event, Activity):
            text = event.text.replace(f" {socket.gethostname()}/", f" {self._name}/")
            return replace(event, text=text, opens=event.opens and self._signed_span(event.opens))
        return self._signed_span(event) if isinstance(event, Span) else event


def _moved(runner: str, old: str, new: str) -> str:
    host, slash, rest = runner.partition("/")
    return f"{new}{slash}{rest}" if host == old else runner
