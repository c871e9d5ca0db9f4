"""Starts a runner for a pool, and describes a hub's pools."""

from __future__ import annotations

import asyncio
import platform
import re
import socket
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from npuci.config.load import PIPELINE, RUNNERS, load_config, load_pool
from npuci.config.pool import Pool
from npuci.errors import InfrastructureError, UsageError, suggest
from npuci.execute.cache.session import cache_cap
from npuci.execute.cards.survey import survey
from npuci.execute.local_pool import effective_pool
from npuci.host.cards import pools_here
from npuci.hub.client.health import HubStatus
from npuci.hub.credentials import Credentials
from npuci.hub.service import hide_from_jobs
from npuci.report.text import plural, table


def serve_pool(credentials: Credentials, pool_name: str, configured: Pool, name: str | None) -> None:
    """Be a runner of the pool until SIGTERM or Ctrl-C."""
    from npuci.hub.connection import Hub
    from npuci.hub.runner.workers import Runner

    for flag, word in {"--pool": pool_name, "--name": name}.items():
        if word is not None and not re.fullmatch(r"\w[\w.+-]{0,63}", word):
            raise UsageError(f"{flag} cannot be '{word}'. Use up to 64 letters, digits and . _ + -")
    hide_from_jobs()
    pool = _as_served(pool_name, configured)
    cache_size = cache_cap()
    if credentials.role == "guest":
        raise UsageError(f"'{credentials.name}' is a guest, and cannot be a runner. Enroll it without --guest.")
    asyncio.run(Runner(Hub.greet(credentials), name or socket.gethostname(), pool_name, pool, cache_size).serve())


def find_pool(name: str, file: Path | None) -> Pool:
    """Read the pool from `file`, else from runners/, else from the repo here. A runner's host needs no op repo."""
    if file:
        return load_pool(file)
    if (file := Path(RUNNERS, f"{name}.yaml")).exists():
        return load_pool(file)
    known = {path.stem for path in Path(RUNNERS).glob("*.yaml")}
    pools = pools_here()
    if name not in pools:
        raise UsageError(
            f"There is no pool '{name}' in {file} or {PIPELINE}. {suggest(name, {*known, *pools})} "
            "Name its file with --file."
        )
    return pools[name]


def _as_served(name: str, pool: Pool) -> Pool:
    """Return the pool as this host serves it. With no card it may fall back on the emulator, outside containers."""
    if pool.cpu not in (None, platform.machine()):
        raise UsageError(f"Pool '{name}' is of {pool.cpu} hosts, and this one is {platform.machine()}. Correct 'cpu'.")
    if effective_pool(pool).device != pool.device:
        print(f"No card here: serving '{name}' with the emulator, outside containers. Results are marked emulated.")
        return pool.model_copy(update={"device": "emulator", "fallback": None, "images": ()})
    if pool.device == "ascend" and not survey(pool.cards):
        raise InfrastructureError(f"This host has no card for pool '{name}'. Run `npuci doctor`.")
    return pool


def expected_pools() -> set[str]:
    """Return the pools that the repo here sends jobs to, if there is one."""
    try:
        config = load_config()
    except UsageError:
        return set()
    used = {target.pool for target in config.pipeline.targets.values()}
    return used | set(filter(None, (config.pools[name].build_pool for name in used)))


def pools_json(found: HubStatus, expected: set[str]) -> dict[str, object]:
    pools = [
        {
            "name": pool,
            "queued": {"build": found.queued.get((pool, "build"), 0), "test": found.queued.get((pool, "test"), 0)},
            "runners": [asdict(runner) for runner in found.runners if runner.pool == pool],
        }
        for pool in _names(found, expected)
    ]
    return {"format": 1, "hub": found.address, "pools": pools}


def pools_lines(found: HubStatus, expected: set[str]) -> Iterator[str]:
    yield f"Hub {found.address}"
    for pool in _names(found, expected):
        runners = [runner for runner in found.runners if runner.pool == pool]
        tests, builds = found.queued.get((pool, "test"), 0), found.queued.get((pool, "build"), 0)
        queued = f"{plural(len(runners), 'runner')}; queued: {plural(tests, 'test')}, {plural(builds, 'build')}"
        yield ""
        yield f"{pool}: {queued if runners else 'no live runner'}"
        if pool in found.strangers:
            yield f"  {found.strangers[pool]}"
        rows = [
            (r.name, r.device, r.cpu, plural(r.slots, "slot"), r.trouble or ", ".join(r.steps) or "idle")
            for r in runners
        ]
        for runner, line in zip(runners, table(rows) if rows else (), strict=True):
            yield f"  {line}"
            yield from (f"    card {card.id}  {card.chip}  {card.state}" for card in runner.cards)
    if not _names(found, expected):
        yield "No live runner."


def _names(found: HubStatus, expected: set[str]) -> list[str]:
    return sorted({*expected, *found.strangers, *(runner.pool for runner in found.runners)})
