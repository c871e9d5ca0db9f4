"""Shows the runs that people start in a checkout, by following the journals that those write."""

from __future__ import annotations

import asyncio
import fcntl
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from npuci.run.journal import JOURNAL_FILE, Begun, JournalEntry
from npuci.serialise import load
from npuci.server.core import Server
from npuci.server.queue.changes import Change
from npuci.server.queue.records import Choices, Run, RunState, Trigger
from npuci.server.queue.store import NotFoundError
from npuci.server.queue.tracker import Tracker
from npuci.server.repos.repo import Repo
from npuci.server.rounds import noting_trouble

_LOOK_SECONDS = 0.2
_BYTES_AT_ONCE = 64 << 10


@dataclass(frozen=True)
class _Bookmark:
    """How far one journal has been read."""

    offset: int = 0
    run: int = 0  # none before its first entry
    going: bool = False


class Journals:
    """Follows the journals in one checkout's reports folder."""

    def __init__(self, server: Server, repo: Repo) -> None:
        self._server = server
        self._store = server.store
        self._repo = repo
        self._reports = server.home.reports(repo.name)
        self._log_sizes: dict[Change, int] = {}

    async def follow(self) -> None:
        """Look at the journals several times a second, until the server stops."""
        while True:
            with noting_trouble(self._repo.troubles, "Following this checkout's runs"):
                await self._look()
            await asyncio.sleep(_LOOK_SECONDS)

    async def _look(self) -> None:
        bookmarks = self._repo.memory.below("journal/", _Bookmark)
        journals = {path.parent.name: path for path in self._reports.glob(f"runs/*/{JOURNAL_FILE}")}
        for report in bookmarks.keys() - journals.keys():
            with suppress(NotFoundError):
                self._break_off(bookmarks[report])
                self._store.update(bookmarks[report].run, expired=True)
            self._repo.memory.drop(f"journal/{report}")
        for report, path in sorted(journals.items()):
            bookmark = bookmarks.get(report, _Bookmark())
            with suppress(FileNotFoundError, NotFoundError):  # the folder or the run was dropped for its age
                if bookmark.going or path.stat().st_size > bookmark.offset:
                    await self._read_on(path, bookmark)
        self._tell_of_growth([bookmark.run for bookmark in bookmarks.values() if bookmark.going])

    async def _read_on(self, path: Path, bookmark: _Bookmark) -> None:
        name = f"journal/{path.parent.name}"
        with path.open("rb") as stream:
            # A run locks its journal before its first line, so only then does a free lock mean that it is dead.
            dead = bookmark.going and not _is_locked(stream)
            while lines := _whole_lines(stream, bookmark.offset):
                with self._store.database.transaction():
                    for line in lines:
                        bookmark = replace(self._take(line, bookmark), offset=bookmark.offset + len(line))
                    self._repo.memory.put(name, bookmark)
                await asyncio.sleep(0)
        if dead:
            self._break_off(bookmark)
            self._repo.memory.put(name, replace(bookmark, going=False))

    def _take(self, line: bytes, bookmark: _Bookmark) -> _Bookmark:
        try:
            entry = load(JournalEntry, line)
        except ValueError:  # cut short by a full disk, or written by another version of npuci
            return bookmark
        if entry.planned:
            bookmark = replace(bookmark, run=self._begin(entry.planned, bookmark.run), going=True)
        if not bookmark.run:
            return bookmark
        Tracker(self._store, bookmark.run)(entry)
        if entry.ended:
            self._store.finish(bookmark.run, entry.ended)
        return replace(bookmark, going=bookmark.going and not entry.ended)

    def _begin(self, planned: Begun, resumed: int) -> int:
        """Store the run, with the choices that a rerun needs. Gives its id."""
        if resumed:
            return self._store.update(resumed, state=RunState.RUNNING, summary="Running", finished=None).id
        info, jobs = planned.info, [job for job, _ in planned.jobs if planned.info.partial]
        ops, targets = tuple(sorted({job.op for job in jobs})), tuple(sorted({job.target for job in jobs}))
        run = Run(
            self._repo.name,
            Trigger.NIGHTLY if info.kind == "nightly" else Trigger.MANUAL,
            info.commit,
            branch=info.branch,
            title=info.subject[:300],
            choices=Choices(full=not info.base, ops=ops, targets=targets),
            since=info.base,
            state=RunState.RUNNING,
            summary="Running",
            notes=("It ran on uncommitted changes.",) if info.dirty else (),
            created=info.started,
            started=info.started,
            external=True,
        )
        return self._store.add(run).id

    def _break_off(self, bookmark: _Bookmark) -> None:
        if bookmark.going:
            self._store.cancel(bookmark.run, "Its process ended without a verdict")
            Tracker(self._store, bookmark.run).break_off()

    def _tell_of_growth(self, runs: list[int]) -> None:
        """Tell of the logs that have grown. A journal says only that one has begun."""
        sizes = {}
        for job in (job for run in runs for job in self._store.busy_jobs(run)):
            for name, path in job.logs.items():
                with suppress(OSError):
                    sizes[Change(job.run, job.id, name)] = (self._reports / path).stat().st_size
        for change, _ in sizes.items() - self._log_sizes.items():
            self._server.changes.tell(change)
        self._log_sizes = sizes


def _is_locked(stream: BinaryIO) -> bool:
    try:
        fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(stream, fcntl.LOCK_UN)
    return False


def _whole_lines(stream: BinaryIO, offset: int) -> list[bytes]:
    stream.seek(offset)
    return list(takewhile(lambda line: line.endswith(b"\n"), stream.readlines(_BYTES_AT_ONCE)))
