"""Asks the engine what each target's pool turns out to be."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Collection, Mapping

from npuci.config.pipeline import Target
from npuci.engine.base import Engine, Route
from npuci.errors import InfrastructureError, NpuciError

_IDLE_WAIT = 3.0  # seconds; a pool without jobs is asked only so that its check keeps its name

Routes = Mapping[str, Route | NpuciError]  # by target: what its pool is, or why that cannot be used


async def find_routes(
    engine: Engine, targets: Mapping[str, Target], busy: Collection[str], *, build_only: bool
) -> Routes:
    """The route of every target. Those that are `busy` have jobs, and are waited for."""
    busy_pools = {targets[name].pool for name in busy}
    of_pools: dict[str, asyncio.Task[Route]] = {}  # so that a pool's targets all get the same answer

    async def find(name: str, target: Target) -> Route | NpuciError:
        pool = target.pool
        try:
            if build_only or target.build_only:
                return await _answer(engine.build_route(pool, target.image or ""), pool, is_busy=name in busy)
            if pool not in of_pools:
                of_pools[pool] = asyncio.create_task(_answer(engine.route(pool), pool, is_busy=pool in busy_pools))
            return await of_pools[pool]
        except NpuciError as error:
            return error

    found = await asyncio.gather(*(find(name, target) for name, target in targets.items()))
    return dict(zip(targets, found, strict=True))


async def _answer(asking: Awaitable[Route], pool: str, *, is_busy: bool) -> Route:
    try:
        return await asyncio.wait_for(asking, None if is_busy else _IDLE_WAIT)
    except TimeoutError:
        raise InfrastructureError(f"Pool '{pool}' did not answer.") from None
