"""Copies a server's folder while the server runs, and prepares such a copy to be served."""

from __future__ import annotations

import filecmp
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from npuci.config.load import RUNNERS
from npuci.errors import UsageError
from npuci.server.home import RESERVE_FILE, SETTINGS_FILE, ServerHome
from npuci.server.queue.store import RunStore
from npuci.sqlite import WAIT_SECONDS

# The server makes these anew.
_DISPOSABLE = (
    "cache",
    "fork-caches",
    "server.lock",
    RESERVE_FILE,
    "repos/*/shared-artifacts",
    "repos/*/mirror.git",
    "repos/*/checkouts",
    "repos/*/submodules",
)
_LOGS = ("repos/*/artifacts", "repos/*/reports/runs")
_SPARE_IDS, _IDS_A_SECOND = 1000, 10
_SQLITE_COMPANIONS = ("", "-wal", "-shm", "-journal")


def back_up(home: ServerHome, out: Path, *, logs: bool) -> list[Path]:
    """Make `out` a folder that a server can start from. It appears only when it is whole.

    The databases go first, so every run that they know to be over has all of its files in the copy. Files
    that are not the server's own, such as credentials, may hold secrets. They are left out, and returned.
    """
    out = out.expanduser().resolve()
    if out.exists():
        raise UsageError(f"{out} is there already. Name a new folder with --out.")
    if out.is_relative_to(home.folder):
        raise UsageError(f"{out} is inside the server's folder. Name a place outside it with --out.")
    out.parent.mkdir(parents=True, exist_ok=True)
    histories = (home.history(folder.name) for folder in home.folder.glob("repos/*/"))
    databases = [path.relative_to(home.folder) for path in (home.database, *histories) if path.exists()]
    left_out = [*_DISPOSABLE, *(() if logs else _LOGS)]
    left_out += (f"{path}{ending}" for path in databases for ending in _SQLITE_COMPANIONS)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir(mode=0o700)
        for path in databases:
            _copy_database(home.folder / path, draft / path)
        foreign = []
        linked: dict[int, Path] = {}  # the first copy of each file that has several names, by its inode
        for path in _files(home.folder, Path(), left_out):
            if _is_own(path) and (home.folder / path) != (home.folder / (home.settings.fork_hub or "")):
                with suppress(FileNotFoundError):  # it has expired meanwhile
                    _copy_file(home.folder / path, draft / path, linked)
            else:
                foreign.append(path)
        draft.rename(out)
    return sorted(foreign)


def _is_own(path: Path) -> bool:
    return path.parts[0] in (SETTINGS_FILE, "repos") or (path.parent == Path(RUNNERS) and path.suffix == ".yaml")


def _copy_file(source: Path, target: Path, linked: dict[int, Path]) -> None:
    """Copy a file or a link. What the server stores once, the copy does too."""
    target.parent.mkdir(parents=True, exist_ok=True)
    status = source.lstat()
    if status.st_nlink > 1 and status.st_ino in linked and filecmp.cmp(source, linked[status.st_ino]):
        with suppress(OSError):  # this file system may have no hard links
            target.hardlink_to(linked[status.st_ino])
            return
    shutil.copy2(source, target, follow_symlinks=False)
    if status.st_nlink > 1:
        linked[status.st_ino] = target


def skip_ids_used_since_backup(home: ServerHome, store: RunStore) -> None:
    """If the folder is a restored backup, move on the ids of new runs, since checks link to those that came after it.

    A backup is known by its lack of mirrors. How many runs came after it is unknown, so the time since stands in.
    """
    newest = store.runs(limit=1)
    if newest and not home.checkout and not any(home.folder.glob("repos/*/mirror.git")):
        unused = newest[0].id + _SPARE_IDS + int(_IDS_A_SECOND * max(0, time.time() - newest[0].created))
        store.database.execute("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = 'runs'", unused)


def _copy_database(source: Path, target: Path) -> None:
    """Copy a SQLite file as it is at one moment, while another process may be writing to it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(source, WAIT_SECONDS)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def _files(top: Path, below: Path, left_out: list[str]) -> Iterator[Path]:
    """Yield the files and links in a folder, relative to `top`."""
    with suppress(FileNotFoundError), os.scandir(top / below) as entries:
        for entry in entries:
            path = below / entry.name
            if any(len(path.parts) == each.count("/") + 1 and fnmatchcase(str(path), each) for each in left_out):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _files(top, path, left_out)
            elif entry.is_file() or entry.is_symlink():
                yield path
