"""Decides where each job runs: its device, its image, and whether the emulator stands in for a card."""

from __future__ import annotations

import platform
from collections.abc import Mapping
from dataclasses import replace

from npuci.config.pool import Pool
from npuci.engine.base import Engine, Placement, Route, StandIn
from npuci.plan.model import Job, StepJob

THIS_HOST = "(host)"  # the pool of the repo's steps that name none; no configured pool can have this name


def place(job: Job, pool: Pool, route: Route) -> Placement:
    """Place an op's job, given its pool as configured and what the engine found that pool to be."""
    obstacle = _too_many(job.cards * job.hosts) or job.op.emulator_obstacle
    placement = _on_route(job.target.pool, pool, route, job.target.image or "", obstacle)
    if placement.emulated or not job.target.gate:
        return placement
    gate = Placement(job.target.pool, "emulator", platform.machine(), stand_in=StandIn.GATE, obstacle=obstacle)
    return replace(placement, gate=gate)


async def place_repo_step(job: StepJob, pools: Mapping[str, Pool], engine: Engine) -> Placement:
    """Place one of the repo's own steps. Without cards it goes where its pool's builds do."""
    if not job.pool:
        return Placement(THIS_HOST, "none", platform.machine(), job.image)
    route = await (engine.route(job.pool) if job.settings.cards else engine.build_route(job.pool, job.image))
    return _on_route(job.pool, pools[job.pool], route, job.image, _too_many(job.settings.cards))


def falls_back(pool: Pool, route: Route) -> bool:
    """Whether the emulator serves a pool that is meant to have cards."""
    return route.device != pool.device


def _on_route(name: str, pool: Pool, route: Route, image: str, obstacle_to_emulating: str) -> Placement:
    if falls_back(pool, route):  # the image holds CANN, which is of no use to the emulator
        return Placement(name, route.device, route.cpu, stand_in=StandIn.FALLBACK, obstacle=obstacle_to_emulating)
    obstacle = obstacle_to_emulating if route.device == "emulator" else ""
    return Placement(name, route.device, route.cpu, image, obstacle=obstacle)


def _too_many(cards: int) -> str:
    return f"Its tests need {cards} cards, and the emulator stands in for one." if cards > 1 else ""
