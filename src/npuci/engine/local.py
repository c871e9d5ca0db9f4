"""The engine that runs steps on this host."""

from __future__ import annotations

import asyncio
import platform
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from npuci.config.pool import Pool
from npuci.engine.base import Placement, Route, Ticket
from npuci.engine.resources import Resources
from npuci.engine.slots import Slots
from npuci.execute.cache.store import Store
from npuci.execute.device import cpu_count
from npuci.execute.local_pool import LocalPool, effective_pool, has_cann
from npuci.execute.specs import AnySpec, Control, StepResult
from npuci.execute.step import recall_step, run_step
from npuci.execute.threads import in_thread
from npuci.results.events import Activity, Phase

# Whatever is emulated in place of a card shares one pool of this host's cores. No configured pool can have this name.
_STAND_INS = "(emulator)"
_LOOKUPS = 2  # at once


class LocalEngine:
    """Runs each step in a thread of its own, as many at once as the host has slots."""

    def __init__(
        self, pools: Mapping[str, Pool], store: Store, session: Path, resources: Resources, *, low_priority: bool
    ) -> None:
        self._pools = pools
        self._store = store
        self._session = session
        self._resources = resources
        self._run_order = (low_priority, time.monotonic())  # among the runs that share the slots
        self._slot_counts: dict[str, int] = {}
        self._local_pools: dict[tuple[str, str | None, tuple[str, ...]], LocalPool] = {}
        self._lookups = Slots(_LOOKUPS)
        widest = max((pool.slots or 1 for pool in pools.values() if pool.device != "ascend"), default=1)
        self._builds = resources.slots("builds", resources.build_slots or max(cpu_count(), widest))

    async def route(self, pool: str) -> Route:
        served = await asyncio.to_thread(effective_pool, self._pools[pool])
        return Route(served.device, platform.machine())

    async def build_route(self, pool: str, image: str) -> Route:
        wanted = self._pools[pool]
        if wanted.fallback and not await asyncio.to_thread(has_cann, wanted, image):
            return await self.route(pool)
        return Route(wanted.device, wanted.cpu or platform.machine())

    async def fetch(self, artifacts: str) -> None:
        """Do nothing, since a local step's files are in this host's store already."""

    async def require_cards(self, placement: Placement, soc: str, count: int) -> None:
        pool = self._local_pool(placement)
        await asyncio.to_thread(lambda: pool.device.require_cards(soc, count))

    async def run_step(self, spec: AnySpec, ticket: Ticket) -> StepResult:
        pool = self._local_pool(ticket.placement)
        step = spec, pool, self._session
        recall = partial(recall_step, *step)
        if not spec.cards:
            secrets = {name: self._resources.secrets[name] for name in spec.secrets}

            def without_card(control: Control) -> StepResult:
                return run_step(*step, replace(control, secrets=secrets), head_start=ticket.head_start)

            return await self._in_slot(self._builds, ticket, recall, without_card)
        count = await self._slot_count(pool)
        slots = self._resources.slots(f"tests of {pool.name}", count)
        if pool.pool.device != "ascend":
            on_cpu = partial(run_step, *step, head_start=ticket.head_start)
            return await self._in_slot(slots, ticket, recall, on_cpu, places=spec.cards)
        loop = asyncio.get_running_loop()

        def run(control: Control) -> StepResult:
            rank = *self._run_order, ticket.rank
            return run_step(*step, control, partial(slots.hold_from_thread, loop, control, *rank, places=spec.cards))

        # For each card, one job gets its workspace ready while another runs.
        return await self._in_slot(self._resources.slots(f"workspaces of {pool.name}", 2 * count), ticket, recall, run)

    async def _in_slot(
        self,
        slots: Slots,
        ticket: Ticket,
        recall: Callable[[Control], StepResult | None],
        run: Callable[[Control], StepResult],
        places: int = 1,
    ) -> StepResult:
        """Run a step in its turn. If it must wait, a stored result is looked for meanwhile, which needs no slot."""
        rank = *self._run_order, ticket.rank
        with slots.queue(*rank, places=places) as admitted:
            if not admitted.done():
                async with self._lookups.hold(*rank):
                    if not admitted.done() and (reused := await in_thread(recall, Control(ticket.listen))):
                        return reused
            if not admitted.done():
                ticket.listen(Activity(Phase.WAITING, "waiting for a slot"))
            await admitted
            return await in_thread(run, Control(ticket.listen))

    async def _slot_count(self, pool: LocalPool) -> int:
        """Counting cards runs npu-smi, so it is done once, and off the event loop."""
        if pool.name not in self._slot_counts:
            count = await asyncio.to_thread(lambda: pool.device.slots)
            self._slot_counts.setdefault(pool.name, count)
        return self._slot_counts[pool.name]

    def _local_pool(self, placement: Placement) -> LocalPool:
        name, pool = placement.pool, self._pools[placement.pool]
        if placement.stand_in:
            name, pool = _STAND_INS, pool.stand_in()
        key = name, pool.third_party, pool.caches
        if key not in self._local_pools:
            self._local_pools[key] = LocalPool(name, pool, self._store)
        return self._local_pools[key]
