"""Gives a run a place for its workspaces, clears up after killed runs, and keeps the cache under its size cap."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import ByteSize, TypeAdapter, ValidationError

from npuci.errors import InfrastructureError, UsageError
from npuci.execute.cache.store import Store
from npuci.execute.environments.marks import stop_steps
from npuci.execute.workspace import clear_named_workspaces, remove_tree
from npuci.files import ignore_in_git, locked, write_atomic

DEFAULT_CAP = 10 * 10**9  # bytes
SESSIONS_LOCK = "gate"  # held while a session begins or ends. Every release that shares the cache takes this file
_CAPPED = ("blobs", "records", "scans")
_CLOCK_SLACK = 0.05  # file times lag the clock by a tick


def cache_cap() -> int:
    """Return the cache's size limit in bytes. The disk is the host's, so no repo has a say in it."""
    size = os.environ.get("NPUCI_CACHE_SIZE")
    try:
        return TypeAdapter(ByteSize).validate_python(size) if size else DEFAULT_CAP
    except ValidationError:
        raise UsageError(f"NPUCI_CACHE_SIZE cannot be '{size}'. Give a size such as 20GB.") from None


@contextmanager
def session(store: Store, max_bytes: int) -> Iterator[Path]:
    """Yield a folder for workspaces. Nothing that is used while any session lives is evicted."""
    work = store.folder / "work"
    ignore_in_git(store.folder)
    folder = work / uuid.uuid4().hex[:10]
    lock = folder.with_suffix(".lock")
    with ExitStack() as alive:
        with locked(work / SESSIONS_LOCK):
            if _clear_dead(work):
                (work / "usage").unlink(missing_ok=True)  # they did not count what they wrote
                clear_named_workspaces(store.folder)
            alive.enter_context(locked(lock))
        try:
            folder.mkdir()
            yield folder
        finally:
            remove_tree(folder)
            with suppress(OSError), locked(work / SESSIONS_LOCK):
                lock.unlink()
                _apply_cap(store, max_bytes)


def _clear_dead(work: Path) -> bool:
    """End and delete what killed runs left. Returns whether there was any."""
    found = False
    for lock in work.glob("*.lock"):
        # What cannot be stopped now keeps its folder, so that a later run tries again.
        with locked(lock, wait=False) as dead, suppress(InfrastructureError):
            if dead:
                stop_steps(lock.with_suffix(""))
                remove_tree(lock.with_suffix(""))
                lock.unlink()
                found = True
    return found


def _apply_cap(store: Store, max_bytes: int) -> None:
    """Evict if the cache is past its limit. A running total spares most runs from listing the cache."""
    usage = store.folder / "work" / "usage"
    written, store.written = store.written, 0
    try:
        total = int(usage.read_text()) + written
    except (OSError, ValueError):
        total = max_bytes + 1
    write_atomic(usage, str(total if total <= max_bytes else _evict(store.folder, max_bytes)))


def _capped_files(cache: Path) -> Iterator[Path]:
    for area in _CAPPED:
        for parent, _, names in os.walk(cache / area):
            yield from (Path(parent, name) for name in names)


def _evict(cache: Path, max_bytes: int) -> int:
    """Delete what was used longest ago, down to four fifths of the cap. Returns the size that remains."""
    in_use_since = min((lock.stat().st_mtime - _CLOCK_SLACK for lock in cache.glob("work/*.lock")), default=time.time())
    files = []
    for path in _capped_files(cache):
        with suppress(OSError):
            details = path.stat()
            files.append((details.st_mtime, max(details.st_size, details.st_blocks * 512), path))
    total = sum(size for _, size, _ in files)
    if total > max_bytes:
        for _, size, path in sorted(files):
            if total <= max_bytes * 0.8:
                break
            with suppress(OSError):
                if path.stat().st_mtime <= in_use_since:
                    path.unlink()
                    total -= size
    return total
