"""Keeps build products in a cache that simultaneous runs share.

A product is a folder named after a digest of what goes into it. It is built under a lock in a scratch folder and then
renamed, so it is either absent or whole. Its manifest lists each file's size, which exposes later damage, and the
manifest's modification time is the product's last use.
"""

import fcntl
import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

MANIFEST = "npuemu-manifest.json"
SCRATCH_PREFIX = "npuemu-scratch-"
UNUSED_SECONDS = 14 * 24 * 3600


@dataclass(frozen=True)
class Product:
    path: Path
    build: Callable[[Path], None]
    """Fills the given scratch folder, which then becomes `path`."""

    def is_whole(self) -> bool:
        try:
            sizes = json.loads((self.path / MANIFEST).read_bytes())
            return all((self.path / name).stat().st_size == size for name, size in sizes.items())
        except (OSError, ValueError):
            return False

    def make(self) -> None:
        """Builds the product, replacing a damaged one. The caller holds the lock."""
        scratch = self.path.with_name(SCRATCH_PREFIX + uuid.uuid4().hex)
        scratch.mkdir()
        try:
            self.build(scratch)
            files = (file for file in scratch.rglob("*") if file.is_file())
            sizes = {str(file.relative_to(scratch)): file.stat().st_size for file in files}
            (scratch / MANIFEST).write_text(json.dumps(sizes), encoding="utf-8")
            shutil.rmtree(self.path, ignore_errors=True)
            scratch.rename(self.path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def mark_used(self) -> None:
        with suppress(OSError):  # a read-only cache is still usable
            os.utime(self.path / MANIFEST)


def digest(sources: Iterable[Path], *facts: object) -> str:
    """A digest of the files at or below `sources`, by content and relative name, and of the facts' text."""
    result = hashlib.sha256(repr(facts).encode())
    for source in sources:
        for name, path in _files(source.name, str(source)):
            with open(path, "rb", buffering=0) as stream:  # noqa: PTH123 - a Path costs more than the read
                result.update(os.fsencode(name) + hashlib.sha256(stream.read()).digest())
    return result.hexdigest()[:20]


def _files(name: str, path: str) -> Iterator[tuple[str, str]]:
    """Yields the relative name and the path of each file at or below a path, in order."""
    if os.path.isfile(path):  # noqa: PTH113
        yield name, path
    elif os.path.isdir(path):  # noqa: PTH112
        for entry in sorted(set(os.listdir(path)) - {"__pycache__"}):  # noqa: PTH208
            yield from _files(f"{name}/{entry}", f"{path}/{entry}")


@contextmanager
def locked(cache: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Holds the cache's lock, which the kernel releases if this process dies."""
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "npuemu.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def sweep(cache: Path) -> None:
    """Removes what killed runs left, and products long unused. The caller holds the lock."""
    deadline = time.time() - UNUSED_SECONDS
    unused = [manifest.parent for manifest in cache.glob(f"*/{MANIFEST}") if manifest.stat().st_mtime < deadline]
    for folder in [*cache.glob(f"{SCRATCH_PREFIX}*"), *unused]:
        shutil.rmtree(folder, ignore_errors=True)
