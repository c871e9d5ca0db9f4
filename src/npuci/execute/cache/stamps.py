"""Tells whether files of this host have changed, by their inodes and change times. No program can set those back."""

from __future__ import annotations

import glob
import os
import re
import stat
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from npuci.execute.cache.store import digest_of, key_of
from npuci.files import is_output_folder

_MOST_FOLDERS = 25_000  # a larger tree always counts as changed; a Python environment with torch has about 4,000
_RECENT = 10  # seconds; a runner has a session for each step, and need not list all its software for each
_LIVE = re.compile(r"/(proc|sys|run|dev(?!/shm/))(/|$)")  # the kernel's state, which no two runs share
# These hold a bit of everything, and scripts name them only as the start of a longer path.
_TOO_BROAD = re.compile(r"/(|etc|home|media|mnt|opt|root|srv|tmp|var|var/\w+|usr|usr/(lib\d*|share))")
_KEPT = (stat.S_IFREG, stat.S_IFLNK)  # the times of a device or a pipe change with every use
_NOT_CONTENT = ("__pycache__", ".git", ".pytest_cache")


class Stamps:
    """Stamps paths for one run. It lists each folder only once, when the first of the run's steps asks."""

    _newest: Stamps | None = None

    def __init__(self) -> None:
        self._made = time.monotonic()
        self._folders: dict[str, tuple[str, list[str]]] = {}
        self._trees: dict[str, str] = {}
        self._lock = threading.Lock()

    @staticmethod
    @lru_cache(maxsize=16)
    def of_session(_session: Path) -> Stamps:
        Stamps._newest = Stamps()
        return Stamps._newest

    @staticmethod
    def recent(session: Path) -> Stamps:
        """Return stamps that may be seconds old. They will do for recording, where old ones only cost a rerun."""
        newest = Stamps._newest
        return newest if newest and time.monotonic() - newest._made < _RECENT else Stamps.of_session(session)

    def stamp(self, pattern: str) -> str:
        """Return a digest that changes with anything at or below the paths that match the glob."""
        with self._lock:
            paths = glob.glob(pattern)  # noqa: PTH207 - a Path takes no absolute pattern
            return key_of({path: self._path(Path(path)) for path in paths}) if paths else ""

    def _path(self, path: Path) -> list[str]:
        """Stamp the path and the links on the way to it, which may be turned elsewhere and back."""
        stamps = []
        with suppress(OSError):
            real = os.path.realpath(path)
            if _LIVE.match(str(path)) or _LIVE.match(real):
                return []
            if real != str(path):
                stamps = [_stamp(part.lstat()) for part in (path, *path.parents) if part.is_symlink()]
            stamps.append(self._tree(real) if path.is_dir() else _stamp(path.stat()))
        return stamps

    def _tree(self, top: str) -> str:
        if top not in self._trees:
            found: dict[str, str] = {}
            waiting = [top]
            while waiting and len(found) < _MOST_FOLDERS:
                if (folder := waiting.pop()) not in found:
                    if folder not in self._folders:
                        self._folders[folder] = _listed(folder)
                    found[folder], below = self._folders[folder]
                    waiting += below
            self._trees[top] = uuid.uuid4().hex if waiting else key_of(found)
        return self._trees[top]


def _listed(folder: str) -> tuple[str, list[str]]:
    """Return a digest of the folder's own entries, and the real paths of the folders in it."""
    entries, below = {}, []
    if _LIVE.match(folder) or _TOO_BROAD.fullmatch(folder) or folder in (tempfile.gettempdir(), os.environ.get("HOME")):
        return "", []
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in listing:
            with suppress(OSError):  # a link that leads nowhere, or a file that has just gone
                if not entry.is_dir():
                    entries[entry.name] = _stamp(entry.stat())
                elif entry.name not in _NOT_CONTENT:
                    below.append(os.path.realpath(entry) if entry.is_symlink() else entry.path)
                    entries[entry.name] = below[-1]
    if ".gitignore" in entries and is_output_folder(Path(folder)):
        return "", []
    if "os.py" in entries:  # Python's own library; an environment that uses these packages has them on its path
        below = [path for path in below if not path.endswith("/site-packages")]
    return digest_of(repr(sorted(entries.items())).encode()), below


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}" if stat.S_IFMT(status.st_mode) in _KEPT else ""
