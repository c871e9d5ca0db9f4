"""Steps on the runners of a hub."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from temporalio.service import RPCError

from npuci.config.pool import Pool
from npuci.engine.base import Placement, Route, Ticket
from npuci.engine.local import LocalEngine
from npuci.engine.slots import Slots
from npuci.errors import CancelledError, InfrastructureError, UsageError
from npuci.execute.cache.reuse import blobs_of, step_key
from npuci.execute.cache.store import MissingBlobError, Store
from npuci.execute.specs import AnySpec, StepResult, StepSpec
from npuci.hub.client.dispatch import BlobLostError, Dispatcher, WrongRunnerError
from npuci.hub.client.routing import own_queue_for, require_cards
from npuci.hub.connection import Hub
from npuci.hub.credentials import Credentials
from npuci.hub.protocol import ATTEMPTS, Parcel, Roster, RunnerStatus, kind_of, leave_to_write, lookup_queue, queue_name
from npuci.hub.service import hide_from_jobs
from npuci.hub.store import Sender, SharedStore
from npuci.results.model import Status

T = TypeVar("T")
_LOOK = 0.25  # seconds between looks for a pool's first runner
_SENDING = 2  # steps whose files are being sent at once; few, so that steps reach the hub in the run's order
_RESENDS = 2  # the second is for a sound copy that a slow runner deleted in place of the damaged one


@dataclass(frozen=True)
class _Errand:
    """A step on its way to a runner."""

    queue: str
    spec: AnySpec
    ticket: Ticket


@asynccontextmanager
async def open_hub_engine(
    credentials: Credentials,
    pools: Mapping[str, Pool],
    local: Store,
    local_engine: Callable[[Store], LocalEngine],
    *,
    name: str,
    low_priority: bool,
) -> AsyncIterator[TemporalEngine]:
    """Begin a run on the hub. A newer run with the same `name` cancels this one."""
    hide_from_jobs()
    hub = await asyncio.to_thread(Hub.greet, credentials)
    client = await hub.connect(hub.credentials.name)
    store = SharedStore(local.folder, hub.files, guest=hub.credentials.role == "guest")
    dispatcher = Dispatcher(hub, client, name)
    engine = TemporalEngine(pools, store, local_engine(store), dispatcher, low_priority)
    try:
        await engine.open()
        yield engine
        if engine.superseded:
            raise engine.superseded
    finally:
        hub.files.hurry()
        local.written += store.written
        await dispatcher.close()


class TemporalEngine:
    """Sends steps to the hub's runners. Of their results only the logs are fetched; artifacts stay on the hub."""

    def __init__(
        self, pools: Mapping[str, Pool], store: SharedStore, here: LocalEngine, dispatcher: Dispatcher, low: bool
    ) -> None:
        self.superseded: CancelledError | None = None  # set once that has cost a step
        self._pools = pools
        self._store = store
        self._here = here
        self._dispatcher = dispatcher
        self._low = low
        self._settings = dispatcher.hub.settings
        self._roster = Roster()
        self._sender = Sender(store)
        self._sending = Slots(_SENDING)
        self._sent: Counter[str] = Counter()  # this run's unanswered tests, by queue
        self._wants: dict[str, tuple[str, str]] = {}  # by queue: its pool, and the kind of runner that it needs
        self._unserved: dict[str, float] = {}  # since when each queue in use has been without a runner
        self._secret = dispatcher.hub.credentials.file_digest

    async def open(self) -> None:
        await asyncio.gather(self._dispatcher.open(), self._refresh_roster())
        self._dispatcher.spawn(self._watch())

    async def route(self, pool: str) -> Route:
        """Find the device and CPU of the pool's live runners. Cards go before an emulator that may stand in."""
        wanted = self._pools[pool]

        def fits(runner: RunnerStatus) -> bool:
            usable = runner.pool == pool and not runner.trouble and wanted.cpu in (None, runner.cpu)
            return usable and runner.device in (wanted.device, wanted.fallback)

        cpu = f" on {wanted.cpu}" if wanted.cpu else ""
        runners = await self._live_runners(fits, pool, f"with device '{wanted.device}'{cpu}")
        best = max(runners, key=lambda runner: (runner.device == wanted.device, runner.slots))
        return Route(best.device, best.cpu)

    async def build_route(self, pool: str, image: str) -> Route:
        wanted = self._pools[pool]
        if not wanted.build_pool:
            return await self._here.build_route(pool, image)
        if any(runner.pool == pool and not runner.trouble for runner in self._roster.runners):
            return await self.route(pool)

        def fits(runner: RunnerStatus) -> bool:
            return runner.pool == wanted.build_pool and wanted.cpu in (None, runner.cpu)

        builders = await self._live_runners(fits, wanted.build_pool, f"on {wanted.cpu or 'any CPU'}")
        return Route(wanted.device, max(builders, key=lambda runner: runner.slots).cpu)

    async def _live_runners(self, fits: Callable[[RunnerStatus], bool], pool: str, kind: str) -> list[RunnerStatus]:
        deadline = time.monotonic() + self._settings.lapse  # runners need a moment to find a hub that has restarted
        while not (runners := list(filter(fits, self._roster.runners))):
            if time.monotonic() > deadline:
                raise self._no_runner(pool, kind)
            await asyncio.sleep(_LOOK)
            await self._refresh_roster()
        return runners

    async def fetch(self, artifacts: str) -> None:
        def download() -> None:
            for entry in self._store.manifest(artifacts).values():
                self._store.require(entry.digest)

        await self._unless_ended(asyncio.to_thread(download))

    async def require_cards(self, placement: Placement, soc: str, count: int) -> None:
        if placement.device == "ascend":
            require_cards(self._runners_of(_test_queue(placement)), count)

    async def run_step(self, spec: AnySpec, ticket: Ticket) -> StepResult:
        if spec.secrets:  # so that neither they nor its log reach the hub
            return await self._unless_ended(self._here.run_step(spec, ticket))
        if spec.cards:
            step = _Errand(_test_queue(ticket.placement), spec, ticket)
            self._wants[step.queue] = ticket.pool, f"with device '{spec.device}' on {ticket.placement.cpu}"
            return await self._unless_ended(self._reuse_or(self._run_on_cards, step))
        if queue := self._build_queue(spec, ticket):
            return await self._unless_ended(self._reuse_or(self._dispatch, _Errand(queue, spec, ticket)))
        return await self._unless_ended(self._run_here(spec, ticket))

    def _build_queue(self, spec: StepSpec, ticket: Ticket) -> str:
        """The queue for a step that needs no card, or "" if the client runs those."""
        if not (pool := self._pools[ticket.pool].build_pool):
            return ""
        queue = queue_name(pool, "build", spec.device, spec.cpu)
        self._wants[queue] = pool, f"on {spec.cpu}"
        return queue

    def _runners_of(self, queue: str) -> list[RunnerStatus]:
        return [runner for runner in self._roster.runners if queue in runner.queues]

    async def _run_on_cards(self, step: _Errand) -> StepResult:
        """Send a step to the pool's queue, or to one runner's where only some suit it."""
        tries_left = ATTEMPTS
        while True:
            tries_left -= 1
            queue = own_queue_for(step.spec, self._runners_of(step.queue), self._sent) or step.queue
            self._wants[queue] = self._wants[step.queue]
            self._sent[queue] += 1
            try:
                return await self._dispatch(replace(step, queue=queue))
            except WrongRunnerError:
                if not tries_left or not self._runners_of(step.queue):
                    raise
            finally:
                self._sent[queue] -= 1
            await asyncio.sleep(2 * self._settings.beat)  # until the roster shows what the runner knew

    async def _reuse_or(self, run: Callable[[_Errand], Awaitable[StepResult]], step: _Errand) -> StepResult:
        """Get a step's result without waiting for a slot, if a runner can reuse one. Else run it.

        Only a runner knows the whole key. So that new steps cost no question, those that have passed are marked.
        """
        mark = step_key(step.spec, step.queue)
        async with self._sending.hold(step.ticket.rank):
            has_passed = await asyncio.to_thread(self._store.recall, mark) is not None
        if has_passed and step.spec.may_be_reused and (reused := await self._look_up(step)):
            return reused
        result = await run(step)
        if result.status is Status.PASSED and not has_passed:
            await asyncio.to_thread(self._store.remember, mark, b"passed")
        return result

    async def _look_up(self, step: _Errand) -> StepResult | None:
        """Ask a runner for the stored result. Whatever goes wrong here, the step itself will report."""
        queue = lookup_queue(step.queue)
        self._wants[queue] = self._wants[step.queue]
        if not self._runners_of(queue):
            return None
        priority = self._settings.priority(step.ticket.rank, low=self._low)
        with suppress(InfrastructureError):
            parcel = self._store.pack(step.spec)
            if parcel.blob:
                await asyncio.to_thread(self._sender.send, [parcel.blob])
            answer = await self._dispatcher.run(kind_of(step.spec), queue, priority, parcel, lambda event: None)
            if answer != Parcel():
                return await asyncio.to_thread(self._receive, answer)
        return None

    async def _run_here(self, spec: AnySpec, ticket: Ticket) -> StepResult:
        """Run a step on the client, and share its pass."""
        if self._secret and self._store.path(self._secret).exists():  # some job has had it among its inputs
            self._blobs(spec)
        result = await self._here.run_step(spec, ticket)
        if result.status is Status.PASSED and not result.reused:
            await asyncio.to_thread(lambda: self._sender.send(blobs_of(result, self._store)))
        return result

    async def _dispatch(self, step: _Errand) -> StepResult:
        queue, ticket = step.queue, step.ticket
        priority = self._settings.priority(ticket.rank, low=self._low)
        resends, lost_since = 0, None
        while True:
            if self._is_given_up(queue):
                raise self._no_runner(*self._wants[queue])
            async with self._sending.hold(ticket.rank):
                parcel = await asyncio.to_thread(self._send, step.spec, lost_since)
            ordered = time.monotonic()
            try:
                parcel = await self._dispatcher.run(kind_of(step.spec), queue, priority, parcel, ticket.listen)
                return await asyncio.to_thread(self._receive, parcel)
            except BlobLostError:
                if resends == _RESENDS:
                    raise
                resends, lost_since = resends + 1, ordered

    def _send(self, spec: StepSpec, lost_since: float | None) -> Parcel:
        """Put the step's blobs on the hub. Once one was lost there, none of its copies is trusted."""
        if spec.caching and spec.caching.writes:
            self._store.remember(leave_to_write(spec), b"given")
        parcel = self._store.pack(spec)
        blobs = [parcel.blob, *self._blobs(spec)]
        if lost_since is None:
            self._sender.send(blobs)
        else:
            self._sender.overwrite(blobs, unless_since=lost_since)
        return parcel

    def _blobs(self, spec: StepSpec) -> list[str]:
        """List the step's blobs that this host has. The rest were made by a runner, and are on the hub."""
        digests = []
        for manifest in (digest for digest in spec.manifests if self._store.path(digest).exists()):
            for path, entry in self._store.listing(manifest).items():
                if entry.digest == self._secret:
                    raise UsageError(
                        f"{path} holds the hub's credentials, and jobs would see it. Move it off the repo."
                    )
                digests.append(entry.digest)
            digests.append(manifest)
        return digests

    def _receive(self, parcel: Parcel) -> StepResult:
        try:
            result = self._store.unpack(StepResult, parcel)
        except ValueError:
            raise InfrastructureError("A runner's answer is malformed. Install the same npuci on every host.") from None
        try:
            for _, digest in result.logs:
                self._store.require(digest)
        except MissingBlobError:
            if not result.reused:
                raise
            return replace(result, logs=(), notes=(*result.notes, "The hub has lost the log of this earlier run."))
        return result

    async def _refresh_roster(self) -> None:
        self._roster = await asyncio.to_thread(self._dispatcher.hub.roster)

    async def _unless_ended(self, work: Coroutine[Any, Any, T]) -> T:
        """Stop the work if the run is superseded or the hub is lost."""
        task = asyncio.create_task(work)
        try:
            await self._dispatcher.either(task)
            if task.done():
                return task.result()
        finally:
            if task.cancel():
                self._dispatcher.hub.files.hurry()
                await asyncio.wait([task])
        reason = self._dispatcher.ended.result()
        if isinstance(reason, CancelledError):
            self.superseded = reason
        raise type(reason)(str(reason))

    async def _watch(self) -> None:
        """Keep the roster fresh, and fail the steps that wait for a pool with no live runner."""
        answered = time.monotonic()
        while True:
            await asyncio.sleep(self._settings.beat / 3)
            try:
                await self._refresh_roster()
                await self._dispatcher.poll()
            except (InfrastructureError, RPCError):
                self._unserved.clear()  # runners could not be heard either
                if time.monotonic() - answered > self._settings.patience:
                    raise
                continue
            answered = time.monotonic()
            served = {queue for runner in self._roster.runners for queue in runner.queues}
            self._unserved = {queue: self._unserved.get(queue, answered) for queue in self._wants.keys() - served}
            for sent in self._dispatcher.unanswered:
                if not sent.running and self._is_given_up(sent.order.queue):  # a draining runner ends what it has
                    self._dispatcher.give_up(sent, self._no_runner(*self._wants[sent.order.queue]))

    def _is_given_up(self, queue: str) -> bool:
        return queue in self._unserved and time.monotonic() - self._unserved[queue] > self._settings.lapse

    def _no_runner(self, pool: str, kind: str) -> WrongRunnerError:
        others = [
            f"Its runner {r.name}: {r.trouble}" if r.trouble else f"Its runner {r.name} has '{r.device}' on {r.cpu}."
            for r in self._roster.runners
            if r.pool == pool
        ]
        remedy = f"Start `npuci runner --pool {pool}` on one of its hosts; `npuci pools` shows who is there."
        why = self._roster.strangers.get(pool) or " ".join(others[:3]) or remedy
        return WrongRunnerError(f"Pool '{pool}' has no live runner {kind}. {why}")


def _test_queue(placement: Placement) -> str:
    return queue_name(placement.pool, "test", placement.device, placement.cpu)
