"""Which engine a run uses."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from npuci.config.pool import Pool
from npuci.engine.base import Engine
from npuci.engine.local import LocalEngine
from npuci.engine.resources import Resources
from npuci.execute.cache.store import Store
from npuci.extras import require_extra


@dataclass(frozen=True)
class Engines:
    """The engines of one run."""

    main: Engine
    local: LocalEngine  # for emulator gates, which always run on the client


@asynccontextmanager
async def open_engines(
    pools: Mapping[str, Pool], resources: Resources, store: Store, session: Path, *, low_priority: bool, supersedes: str
) -> AsyncIterator[Engines]:
    """Open the hub's engine if there is a hub, else the local one. Pools on a cluster go there in either case.

    On a hub, a newer run with `supersedes` cancels this one.
    """

    def local_engine(its_store: Store) -> LocalEngine:
        return LocalEngine(pools, its_store, session, resources, low_priority=low_priority)

    local = local_engine(store)
    main: Engine = local
    async with AsyncExitStack() as opened:
        if resources.hub:
            require_extra("pools")
            from npuci.engine.temporal import open_hub_engine

            hub = open_hub_engine(resources.hub, pools, store, local_engine, name=supersedes, low_priority=low_priority)
            main = await opened.enter_async_context(hub)
        if any(pool.kubernetes for pool in pools.values()):
            require_extra("kubernetes")
            from npuci.engine.kubernetes import KubernetesEngine

            main = cluster = KubernetesEngine(pools, store, session, resources, main, low_priority=low_priority)
            opened.push_async_callback(cluster.close)
        yield Engines(main, local)
