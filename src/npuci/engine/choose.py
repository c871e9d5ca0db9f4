"""Which engine a run uses."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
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
    """Open the hub's engine if there is a hub, else the local one. A newer run with `supersedes` cancels this one."""

    def local_engine(its_store: Store) -> LocalEngine:
        return LocalEngine(pools, its_store, session, resources, low_priority=low_priority)

    local = local_engine(store)
    if not resources.hub:
        yield Engines(local, local)
        return
    require_extra("pools")
    from npuci.engine.temporal import open_hub_engine

    opening = open_hub_engine(resources.hub, pools, store, local_engine, name=supersedes, low_priority=low_priority)
    async with opening as hub:
        yield Engines(hub, local)
