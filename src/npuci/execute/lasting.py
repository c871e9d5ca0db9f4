"""Keeps the folders of a pool's `caches` from step to step, such as a compiler's cache.

A step works on a copy in its own workspace. So a step that is killed leaves nothing behind, and only what a run of main
hands back after a pass reaches any other step.
"""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from npuci.config.pool import Pool
from npuci.errors import InfrastructureError
from npuci.execute.cache.store import Store, key_of
from npuci.execute.specs import StepSpec
from npuci.execute.workspace import Workspace, remove_tree
from npuci.files import locked

_FOLDER = "lasting"  # in the cache folder
_WHOLE = "whole"  # a file beside the kept folders, which is absent while they are being changed


def lend_caches(spec: StepSpec, pool: Pool, store: Store, workspace: Workspace) -> None:
    """Give the step a folder for each of the pool's `caches`, with what main's steps have left in it."""
    if not (pool.caches and spec.caching):
        return
    kept = _place(spec, store)
    with locked(kept.with_suffix(".lock")):
        for variable in pool.caches:
            (workspace.caches / variable).mkdir(parents=True)
            if spec.caching.reads and (kept / _WHOLE).exists() and (kept / "folders" / variable).is_dir():
                _copy(kept / "folders" / variable, workspace.caches / variable)
        with suppress(FileNotFoundError):
            os.utime(kept / _WHOLE)


def keep_caches(spec: StepSpec, pool: Pool, store: Store, workspace: Workspace) -> None:
    """Take back what a step of main has added to its folders. Call this only after a pass."""
    if not (pool.caches and spec.caching and spec.caching.writes):
        return
    kept = _place(spec, store)
    with suppress(OSError), locked(kept.with_suffix(".lock")):  # a cache that cannot be kept fails no step
        if not (kept / _WHOLE).exists():
            remove_tree(kept)
        (kept / _WHOLE).unlink(missing_ok=True)
        for path in _plain_files(workspace.caches):
            place = kept / "folders" / path.relative_to(workspace.caches)
            if not place.exists() or place.stat().st_mtime_ns != path.stat().st_mtime_ns:
                place.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, place)
        kept.mkdir(exist_ok=True)
        (kept / _WHOLE).write_text(str(sum(path.stat().st_size for path in _plain_files(kept / "folders"))))
    _keep_within(store.folder / _FOLDER, pool.caches_size)


def _place(spec: StepSpec, store: Store) -> Path:
    assert spec.caching
    return store.folder / _FOLDER / key_of(spec.caching.scope, spec.image, spec.device)[:20]


def _copy(source: Path, target: Path) -> None:
    """Copy a folder's content with its times. Where the file system can share blocks, that costs next to nothing."""
    command = ["cp", "-R", "--preserve=timestamps,mode", "--reflink=auto", f"{source}/.", str(target)]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise InfrastructureError(f"A folder of the pool's 'caches' cannot be copied: {done.stderr.strip()[:300]}")


def _plain_files(top: Path) -> Iterator[Path]:
    """Yield the regular files below a folder. A link that a step has left could lead to any file of the host."""
    for folder, _, names in () if top.is_symlink() else os.walk(top):
        yield from (path for name in names if not (path := Path(folder, name)).is_symlink() and path.is_file())


def _keep_within(top: Path, cap: int) -> None:
    """Drop the least recently used folders past the cap. Each goes whole, since its files may need each other."""
    with suppress(OSError, ValueError):
        for mark in sorted(top.glob(f"*/{_WHOLE}"), key=lambda mark: -mark.stat().st_mtime):
            if (size := int(mark.read_text())) <= cap:
                cap -= size
                continue
            with locked(mark.parent.with_suffix(".lock")):
                mark.unlink()
                remove_tree(mark.parent)
