"""Passes a large workspace's files on from one step of a run to the next, which is far cheaper than writing them again.

A file stays only if its inode and change time show that no step has touched it. No program can set a change time back.
All else is deleted, so a step cannot tell such a workspace from a new one, but for the times of its files.
"""

from __future__ import annotations

import json
import os
import shutil
import time
import uuid
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from npuci.execute.cache.store import FileEntry, Manifest

MIN_FILES = 1000  # a smaller workspace is written in no time
_SPARES = "spares"  # in the run's folder
_TICK = 0.002  # seconds

Stamps = dict[str, str]  # by path: what was laid there, and how it stood then


def stamp_files(work: Path, manifest: Manifest, paths: Iterable[str]) -> Stamps:
    """Return the stamps of files that were just laid. Returns once the file system's clock has moved past them."""
    statuses = {path: os.lstat(f"{work}/{path}") for path in paths if manifest[path].kind == "file"}
    newest = max((status.st_ctime_ns for status in statuses.values()), default=0)
    # Until then, a write could leave a file's change time as it is.
    os.utime(work)
    while work.stat().st_ctime_ns == newest:
        time.sleep(_TICK)
        os.utime(work)
    return {path: _stamp(manifest[path], status) for path, status in statuses.items()}


def leave_spare(session: Path, work: Path, stamps: Stamps) -> None:
    """Move a folder whose step has ended to where the run's next step finds it."""
    spare = session / _SPARES / uuid.uuid4().hex
    with suppress(OSError):  # only speed depends on it
        spare.parent.mkdir(exist_ok=True)
        if work.lstat().st_mode != spare.parent.stat().st_mode:
            return  # it is no longer a folder like a new one
        work.rename(spare)
        spare.with_suffix(".new").write_text(json.dumps(stamps))
        spare.with_suffix(".new").rename(spare.with_suffix(".free"))


def take_spare(session: Path, work: Path) -> Stamps:
    """Put a spare in the place of the empty folder `work`, and give its stamps. Empty if there is none."""
    for record in session.glob(f"{_SPARES}/*.free"):
        with suppress(OSError):  # another step was first
            stamps: Stamps = json.loads(record.read_bytes())
            record.unlink()
            record.with_suffix("").rename(work)
            return stamps
    return {}


def prune(work: Path, stamps: Stamps, manifest: Manifest, folders: Container[str]) -> tuple[Stamps, set[str]]:
    """Delete all but the untouched files that the manifest has too, and `folders`. Gives the files and folders left."""
    files, left = {}, set()
    folder_mode = work.stat().st_mode
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        for found in list(os.scandir(f"{work}/{prefix}")):
            path, status = prefix + found.name, found.stat(follow_symlinks=False)
            if not found.is_dir(follow_symlinks=False):
                if path in manifest and stamps.get(path) == _stamp(manifest[path], status):
                    files[path] = stamps[path]
                else:
                    Path(found.path).unlink()
            elif path in folders and status.st_mode == folder_mode:
                left.add(path)
                waiting.append(f"{path}/")
            else:
                shutil.rmtree(found.path)
    return files, left


def _stamp(entry: FileEntry, status: os.stat_result) -> str:
    """Return a text that changes with what should be at a path, and with any write to the file that is."""
    return f"{entry.digest} {entry.executable} {entry.kind} {status.st_ino} {status.st_ctime_ns}"
