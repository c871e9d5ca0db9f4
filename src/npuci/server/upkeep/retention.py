"""Keeps the server's folder within the limits of `keep`, and clears away what a killed server left."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from npuci.engine.resources import Resources
from npuci.execute.cache.session import session
from npuci.execute.cache.store import Store
from npuci.execute.workspace import remove_tree
from npuci.server.core import Server
from npuci.server.home import ServerHome
from npuci.server.queue.ledger import prune_evidence
from npuci.server.repos.repo import Repo
from npuci.server.rounds import noting_trouble
from npuci.server.settings import Keep
from npuci.server.upkeep.disk import is_full, require_space, tend_reserve

_DAY = 24 * 3600
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2, 600  # seconds between sweeps
_FORGOTTEN_AT_ONCE, _PRUNED_AT_ONCE = 50, 2000  # few, since the store is busy meanwhile


async def keep_within_limits(server: Server) -> None:
    """Sweep whenever runs have changed, as they age, and while the disk is full, until cancelled."""
    home, due = server.home, 0.0
    with server.changes.follow() as changes:
        while True:
            tend_reserve(home)
            if await changes.next(timeout=0) or time.monotonic() > due or is_full(home):
                with noting_trouble(server.troubles, "Deleting old runs"):
                    await _sweep(server)
                due = time.monotonic() + min(_LONGEST_PAUSE, _file_seconds(server.settings.keep))
            with noting_trouble(server.troubles, "Looking at the disk"):
                require_space(home)
            await asyncio.sleep(_SHORTEST_PAUSE)


async def _sweep(server: Server) -> None:
    """Delete what is past a limit. A run is marked only once its files are gone, so a kill leaves none behind."""
    store, home, keep, now = server.store, server.home, server.settings.keep, time.time()
    runs = await asyncio.to_thread(store.with_files)
    while runs:
        shared = await asyncio.to_thread(_sweep_shared, home)
        if not must_expire(runs, keep, now, shared, full=is_full(home)):
            break
        run_id, _, _ = runs.pop()
        for folder in home.files_of(store.run(run_id)):
            await asyncio.to_thread(remove_tree, folder)
        store.update(run_id, expired=True)
    else:
        await asyncio.to_thread(_sweep_shared, home)
    while store.forget(now - keep.days * _DAY, _FORGOTTEN_AT_ONCE):
        await asyncio.sleep(0)
    while prune_evidence(server.database, now - _file_seconds(keep), _PRUNED_AT_ONCE):
        await asyncio.sleep(0)


def must_expire(runs: Sequence[tuple[int, float, int]], keep: Keep, now: float, shared: int, *, full: bool) -> bool:
    """Say whether the oldest of `RunStore.with_files` is past a limit. The last to end stays, however large it is.

    `shared` is the size of the artifacts that are stored once for all runs.
    """
    too_large = full or shared + sum(size for _, _, size in runs) > keep.size
    return runs[-1][1] < now - _file_seconds(keep) or (too_large and len(runs) > 1)


def _sweep_shared(home: ServerHome) -> int:
    """Delete the shared artifacts that no run links to any more, and count the bytes of the others."""
    total = 0
    for path in (path for repo in home.settings.repos for path in home.shared_artifacts(repo).glob("[!.]*")):
        with suppress(FileNotFoundError):
            if (status := path.stat()).st_nlink == 1:
                path.unlink()
            else:
                total += status.st_size
    return total


def _file_seconds(keep: Keep) -> float:
    return min(keep.days, keep.file_days) * _DAY


def size_of(folders: Iterable[Path]) -> int:
    """Count the bytes that these folders share with no other. Links are not followed."""
    total = 0
    for path in (path for folder in folders for path in folder.rglob("*")):
        with suppress(OSError):
            status = path.lstat()
            total += status.st_size if status.st_nlink == 1 else 0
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
