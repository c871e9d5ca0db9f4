"""Copies a server's folder while the server runs."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from npuci.errors import UsageError
from npuci.server.home import ServerHome
from npuci.sqlite import WAIT_SECONDS

# The server makes these anew.
_DISPOSABLE = ("cache", "fork-caches", "repos/*/mirror.git", "repos/*/checkouts", "repos/*/submodules")
_LOGS = ("repos/*/artifacts", "repos/*/reports/runs")
_SQLITE_COMPANIONS = ("", "-wal", "-shm", "-journal")


def back_up(home: ServerHome, out: Path, *, logs: bool) -> None:
    """Make `out` a folder that a server can start from. It appears only when it is whole.

    The databases go first, so every run that they know to be over has all of its files in the copy.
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
        for path in _files(home.folder, Path(), left_out):
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # it has expired meanwhile
                shutil.copy2(home.folder / path, draft / path, follow_symlinks=False)
        draft.rename(out)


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
