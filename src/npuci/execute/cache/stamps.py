"""Tells whether files of this host have changed, by their inodes and change times. No program can set those back.

A stamp also says since when it has been true. So one that is taken while a step runs, or after it, still shows what the
step met, unless something has changed since the step began.
"""

from __future__ import annotations

import glob
import os
import re
import stat
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from npuci.execute.cache.store import digest_of, key_of
from npuci.files import is_output_folder

_MOST_FOLDERS = 25_000  # a larger tree always counts as changed; a Python environment with torch has about 4,000
_FEW_FOLDERS = 200
_CLOCK_SLACK = 50_000_000  # ns; file times lag the clock by a tick
_MOST_LINKS = 8  # in a row
_LIVE = re.compile(r"/(proc|sys|run|dev(?!/shm/))(/|$)")  # the kernel's state, which no two runs share
_REWRITTEN_IN_ETC = ("hostname", "hosts", "resolv.conf", "mtab", "docker", "cni")  # by the network's daemons
# These hold a bit of everything, and scripts name them only as the start of a longer path.
_TOO_BROAD = re.compile(r"/(|home|media|mnt|opt|root|srv|tmp|var|var/\w+|usr|usr/(lib\d*|share))")
_INSTALLED = re.compile(r"/usr/|/etc$|.*/lib/python[\d.]+(/|$)")  # large, and seldom written to
_KEPT = (stat.S_IFREG, stat.S_IFLNK)  # the times of a device or a pipe change with every use
_NOT_CONTENT = ("__pycache__", ".git", ".pytest_cache")


class Stamp(NamedTuple):
    """Sums up the state of some files."""

    digest: str
    since: int  # the time in ns from which they were so, until the stamp was taken


class Matches(NamedTuple):
    """Holds the paths that a glob matches. The folders among them are yet to be listed."""

    stamp: Stamp
    folders: list[str]  # their real paths


class _Listing(NamedTuple):
    """Sums up a folder's own entries."""

    stamp: Stamp
    folders: list[str]  # the real paths of those in it
    # Its inode and change time, if no entry can come, go or lead elsewhere without a change of those.
    version: tuple[int, int] | None = None


_last_listings: dict[str, _Listing] = {}  # of installed software, for all the runs of a server or a runner


class Stamps:
    """Stamps paths for one run. It lists each folder only once, when the first of the run's steps asks."""

    def __init__(self) -> None:
        self._folders: dict[str, _Listing] = {}
        self._trees: dict[tuple[str, bool], Stamp] = {}
        self._walking = threading.Lock()

    @staticmethod
    @lru_cache(maxsize=16)
    def of_session(_session: Path) -> Stamps:
        return Stamps()

    def match(self, pattern: str) -> Matches:
        """Do the quick part of stamping a glob. One that ends in a slash stands for a folder's own entries only."""
        found: dict[str, str] = {}
        folders, changed = [], 0
        for path in glob.glob(pattern) or [pattern]:  # noqa: PTH207 - a Path takes no absolute pattern
            if _LIVE.match(path) or _LIVE.match(real := os.path.realpath(path)):
                continue
            links, turned = _way_to(path)
            changed = max(changed, turned)
            with suppress(OSError):
                found[path] = links
                status = Path(path).stat()
                if not stat.S_ISDIR(status.st_mode):
                    found[path] += repr(_of_file(status))
                elif pattern.endswith("/"):
                    own = self._listing(real).stamp
                    found[path] += own.digest
                    changed = max(changed, own.since - _CLOCK_SLACK)
                else:
                    folders.append(real)
        return Matches(Stamp(key_of(found), _since(changed)), sorted(folders))

    def list_small(self, matches: Matches) -> None:
        """List the first few folders below the matches. A step may write there, as Python does its bytecode."""
        _walk(matches.folders, self._listing, _FEW_FOLDERS, short_of=_INSTALLED)

    def stamp(self, matches: Matches, *, to_record: bool = False) -> Stamp:
        """Return a stamp that changes with anything at or below the matches.

        One `to_record` takes an earlier run's listing of an installed folder that still has the same entries. It may
        then miss a file's rewriting. That only costs a rerun, as the file can never be again as the stamp has it.
        """
        for top in matches.folders:
            with self._walking:
                if (top, to_record) not in self._trees:
                    found, is_whole = _walk([top], self._last_listing if to_record else self._listing, _MOST_FOLDERS)
                    found[""] = Stamp("", _since(_way_to(top)[1]))  # another tree may have been moved here
                    self._trees[top, to_record] = _together(found) if is_whole else Stamp(uuid.uuid4().hex, 0)
        return _together({"": matches.stamp} | {top: self._trees[top, to_record] for top in matches.folders})

    def _listing(self, folder: str) -> _Listing:
        if folder not in self._folders:
            listing = self._folders.setdefault(folder, _listed(folder))
            if _INSTALLED.match(folder):
                _last_listings[folder] = listing
        return self._folders[folder]

    def _last_listing(self, folder: str) -> _Listing:
        last = None if folder in self._folders else _last_listings.get(folder)
        return last if last and last.version and last.version == _version_of(folder) else self._listing(folder)


def _walk(
    tops: Iterable[str], listing_of: Callable[[str], _Listing], most: int, short_of: re.Pattern[str] | None = None
) -> tuple[dict[str, Stamp], bool]:
    """Return the stamps of these folders and those below them, and whether that is all of them."""
    found: dict[str, Stamp] = {}
    waiting = list(tops)
    while waiting and len(found) < most:
        if (folder := waiting.pop()) not in found and not (short_of and short_of.match(folder)):
            found[folder], below, _ = listing_of(folder)
            waiting += below
    return found, not waiting


def is_too_broad(folder: str) -> bool:
    """Tell whether the folder holds so much that no step is taken to use all of it."""
    return bool(_TOO_BROAD.fullmatch(folder)) or folder in (tempfile.gettempdir(), os.environ.get("HOME"))


def _listed(folder: str) -> _Listing:
    """List the folder's own entries."""
    if _LIVE.match(folder) or is_too_broad(folder):
        return _Listing(Stamp("", 0), [])
    files, folders, links, began = {}, {}, [], time.time_ns()
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in [each for each in listing if each.name not in _REWRITTEN_IN_ETC] if folder == "/etc" else listing:
            try:  # `suppress` would cost as much as the rest
                if entry.is_symlink() and "/" in os.readlink(entry):  # noqa: PTH115
                    links.append(entry.path)
                if not entry.is_dir():
                    files[entry.name] = _of_file(entry.stat())
                elif entry.name not in _NOT_CONTENT:
                    folders[entry.name] = os.path.realpath(entry) if entry.is_symlink() else entry.path
            except OSError:  # a link that leads nowhere, or a file that has just gone
                continue
    if ".gitignore" in files and is_output_folder(Path(folder)):
        return _Listing(Stamp("", 0), [])
    if "os.py" in files:  # Python's own library; an environment that uses these packages has them on its path
        folders.pop("site-packages", None)
    version = _version_of(folder)
    entries_changed = version[1] if version else 0  # only the folder's own time tells of an entry that has gone
    lstat = cache(os.lstat)  # the links of one folder go much the same way
    ways = (_way_to(link, lstat)[1] for link in links)
    changed = max([entries_changed, *ways, *(file[2] for file in files.values())])
    digest = digest_of(repr((sorted(files.items()), sorted(folders.items()))).encode())
    is_settled = not links and entries_changed + _CLOCK_SLACK < began
    return _Listing(Stamp(digest, _since(changed)), list(folders.values()), version if is_settled else None)


def _version_of(folder: str) -> tuple[int, int] | None:
    try:
        status = os.stat(folder)  # noqa: PTH116 - a Path costs as much as the call
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def _way_to(path: str, lstat: Callable[[str], os.stat_result] = os.lstat, depth: int = _MOST_LINKS) -> tuple[str, int]:
    """Return a stamp of the links that lead to a path, and the last time at which it can have meant something else."""
    links, changed, is_missing = "", 0, False
    for part in reversed([*accumulate(path.split("/"), lambda above, name: f"{above}/{name}")]):
        try:
            status = lstat(part.rstrip("/") or "/")
        except OSError:
            is_missing = True  # it may have been deleted, which only the folder above can tell
            continue
        was_renamed = status.st_ctime_ns != status.st_mtime_ns
        if is_missing or was_renamed or stat.S_IFMT(status.st_mode) in _KEPT:
            changed = max(changed, status.st_ctime_ns)
        is_missing = False
        if stat.S_ISLNK(status.st_mode) and depth and not part.endswith("/"):
            with suppress(OSError):
                target = os.path.join(os.path.dirname(part), os.readlink(part))  # noqa: PTH115, PTH118, PTH120
                further, turned = _way_to(target, lstat, depth - 1)
                links, changed = f"{links}{_of_file(status)}{further}", max(changed, turned)
    return links, changed


def _of_file(status: os.stat_result) -> tuple[int, int, int]:
    return (status.st_ino, status.st_size, status.st_ctime_ns) if stat.S_IFMT(status.st_mode) in _KEPT else (0, 0, 0)


def _since(changed: int) -> int:
    """Return the time from which a stamp that has just been taken is true, given its files' last change."""
    return min(time.time_ns(), changed + _CLOCK_SLACK)


def _together(stamps: dict[str, Stamp]) -> Stamp:
    digests = {path: stamp.digest for path, stamp in stamps.items()}
    return Stamp(key_of(digests), max(stamp.since for stamp in stamps.values()))
