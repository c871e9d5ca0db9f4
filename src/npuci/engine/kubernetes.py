"""The engine that runs steps in the pods of a Kubernetes cluster."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from npuci.cluster.manifest import settings_of
from npuci.cluster.namespace import Namespace
from npuci.cluster.pool import ClusterPool
from npuci.config.pool import Pool
from npuci.engine.base import Engine, Placement, Route, Ticket
from npuci.engine.resources import Resources
from npuci.engine.slots import Slots
from npuci.execute.cache.store import Store
from npuci.execute.specs import AnySpec, Control, StepResult
from npuci.execute.step import recall_step
from npuci.execute.threads import in_thread
from npuci.results.events import Activity, Phase

_BUILDS = 16  # pods at once, unless the pool's `slots` says otherwise
_LOOKUPS = 2  # at once


class KubernetesEngine:
    """Runs the steps of pools that have `kubernetes`, and hands all others to the engine `rest`."""

    def __init__(
        self,
        pools: Mapping[str, Pool],
        store: Store,
        session: Path,
        resources: Resources,
        rest: Engine,
        *,
        low_priority: bool,
    ) -> None:
        self._pools = pools
        self._store = store
        self._session = session
        self._resources = resources
        self._rest = rest
        self._low = low_priority
        self._began = time.monotonic()
        self._namespaces: dict[str | None, Namespace] = {}
        self._opened: dict[str, asyncio.Task[ClusterPool]] = {}
        self._opening = threading.Lock()
        self._lookups = {name: Slots(_LOOKUPS) for name in pools}

    async def close(self) -> None:
        """Have the cluster remove whatever the run has left."""
        await asyncio.gather(*self._opened.values(), return_exceptions=True)
        await asyncio.gather(*(asyncio.to_thread(namespace.close) for namespace in self._namespaces.values()))

    async def route(self, pool: str) -> Route:
        if not self._pools[pool].kubernetes:
            return await self._rest.route(pool)
        return Route(self._pools[pool].device, (await self._pool(pool)).source.cpu)

    async def build_route(self, pool: str, image: str) -> Route:
        return await (self.route(pool) if self._pools[pool].kubernetes else self._rest.build_route(pool, image))

    async def require_cards(self, placement: Placement, soc: str, count: int) -> None:
        if self._pools[placement.pool].kubernetes:
            (await self._pool(placement.pool)).device.require_cards(soc, count)
        else:
            await self._rest.require_cards(placement, soc, count)

    async def fetch(self, artifacts: str) -> None:
        await self._rest.fetch(artifacts)

    async def run_step(self, spec: AnySpec, ticket: Ticket) -> StepResult:
        if not self._pools[ticket.pool].kubernetes:
            return await self._rest.run_step(spec, ticket)
        pool, rank = await self._pool(ticket.pool), (self._low, self._began, ticket.rank)
        pool.require(spec)
        for artifacts in spec.artifacts:  # a hub's runner may have made them
            await self.fetch(artifacts)
        async with self._lookups[pool.name].hold(*rank):
            if reused := await in_thread(partial(recall_step, spec, pool, self._session), Control(ticket.listen)):
                return reused
        with self._slots(pool, spec).queue(*rank, places=max(1, spec.cards) * spec.hosts) as admitted:
            if not admitted.done():
                ticket.listen(Activity(Phase.WAITING, "waiting for a slot"))
            await admitted
            secrets = {name: self._resources.secrets[name] for name in spec.secrets}
            return await in_thread(partial(pool.run, spec, self._session), Control(ticket.listen, secrets=secrets))

    def _slots(self, pool: ClusterPool, spec: AnySpec) -> Slots:
        """Limit the steps that have a workspace and a pod. The rest wait here, unknown to the cluster."""
        apart = " in the background" if self._low and not pool.pool.slots else ""  # so that those hold up no others
        count = pool.device.slots if spec.cards else pool.pool.slots or _BUILDS
        return self._resources.slots(f"{'test' if spec.cards else 'build'} pods of {pool.name}{apart}", count)

    async def _pool(self, name: str) -> ClusterPool:
        if name not in self._opened:
            self._opened[name] = asyncio.create_task(asyncio.to_thread(self._open, name))
        return await asyncio.shield(self._opened[name])

    def _open(self, name: str) -> ClusterPool:
        pool = self._pools[name]
        namespace = settings_of(pool).namespace
        with self._opening:
            if namespace not in self._namespaces:
                self._namespaces[namespace] = Namespace(namespace)
        return ClusterPool(name, pool, self._store, self._namespaces[namespace], low_priority=self._low)
