"""Keeps the server's folder within the limits of `keep`, and clears away what a killed server left."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from npuci.engine.resources import Resources
from npuci.execute.cache.session import session
from npuci.execute.cache.store import Store
from npuci.execute.workspace import remove_tree
from npuci.server.core import Server
from npuci.server.home import ServerHome
from npuci.server.repos.repo import Repo
from npuci.server.rounds import noting_trouble
from npuci.server.settings import Keep

_DAY = 24 * 3600
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2, 600  # seconds between sweeps
_FORGOTTEN_AT_ONCE = 50  # few, since the store is busy meanwhile


async def keep_within_limits(server: Server) -> None:
    """Sweep whenever runs have changed, and as they age, until cancelled."""
    with server.changes.follow() as changes:
        while True:
            with noting_trouble(server.troubles, "Deleting old runs"):
                await _sweep(server)
            await asyncio.sleep(_SHORTEST_PAUSE)
            await changes.next(timeout=min(_LONGEST_PAUSE, _file_seconds(server.settings.keep)))


async def _sweep(server: Server) -> None:
    """Delete what is past a limit. A run is marked only once its files are gone, so a kill leaves none behind."""
    store, keep, now = server.store, server.settings.keep, time.time()
    for run_id in to_expire(await asyncio.to_thread(store.with_files), keep, now):
        for folder in server.home.files_of(store.run(run_id)):
            await asyncio.to_thread(remove_tree, folder)
        store.update(run_id, expired=True)
    while store.forget(now - keep.days * _DAY, _FORGOTTEN_AT_ONCE):
        await asyncio.sleep(0)


def to_expire(runs: Iterable[tuple[int, float, int]], keep: Keep, now: float) -> Iterator[int]:
    """Yield the runs, of `RunStore.with_files`, that are past a limit. The last to end stays, however large."""
    total = 0
    for place, (run_id, finished, size) in enumerate(runs):
        total += size
        if finished < now - _file_seconds(keep) or (place and size and total > keep.size):
            yield run_id


def _file_seconds(keep: Keep) -> float:
    return min(keep.days, keep.file_days) * _DAY


def size_of(folders: Iterable[Path]) -> int:
    """Count the bytes in these folders. Links are not followed."""
    total = 0
    for path in (path for folder in folders for path in folder.rglob("*")):
        with suppress(OSError):
            total += path.lstat().st_size
    return total


async def keep_mirror_tidy(repo: Repo) -> None:
    """Let git repack the repo's mirror once a day, until cancelled."""
    while True:
        await asyncio.sleep(_DAY)
        with noting_trouble(repo.troubles, f"Repacking the mirror of {repo.name}"):
            await repo.mirror.tidy()


def clear_leftovers(home: ServerHome, resources: Resources) -> None:
    """End the processes and containers of a killed server's steps, and delete its forks' caches."""
    of_forks = list(home.fork_caches.glob("*/"))
    for cache in (resources.cache, *of_forks):
        if any(cache.glob("work/*.lock")):
            with session(Store(cache), sys.maxsize):  # opening one clears away the dead ones
                pass
    for cache in of_forks:
        remove_tree(cache)
