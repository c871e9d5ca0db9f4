"""Lets parts of the server follow what changes in the store and in logs."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from npuci.results.model import JobId


@dataclass(frozen=True)
class Change:
    """Names what is different now: a run (and perhaps all its jobs), one of its jobs, or one of that job's logs."""

    run: int
    job: JobId | None = None
    log: str = ""  # it has grown, or was replaced by the step's whole log


class Follower:
    """Collects changes. Repeats are merged, so a slow reader costs little memory and misses nothing."""

    def __init__(self, run: int | None, *, jobs: bool, logs: bool) -> None:
        self._run = run
        self._jobs = jobs
        self._logs = logs
        self._pending: dict[Change, None] = {}
        self._any = asyncio.Event()

    async def next(self, timeout: float | None = None) -> list[Change]:
        """Wait for changes, and give all since the last call. Empty after `timeout` seconds without one."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._any.wait()
        changes, self._pending = list(self._pending), {}
        self._any.clear()
        return changes

    def offer(self, change: Change) -> None:
        wanted = self._logs if change.log else self._jobs or not change.job
        if wanted and self._run in (None, change.run):
            self._pending[change] = None
            self._any.set()


class Changes:
    """Passes each change on to its followers. It is for use in the server's event loop only."""

    def __init__(self) -> None:
        self._followers: set[Follower] = set()

    @contextmanager
    def follow(self, run: int | None = None, *, jobs: bool = False, logs: bool = False) -> Iterator[Follower]:
        """Follow one run or all. Begin to follow before reading the store, so that nothing falls in between."""
        follower = Follower(run, jobs=jobs, logs=logs)
        self._followers.add(follower)
        try:
            yield follower
        finally:
            self._followers.remove(follower)

    def tell(self, change: Change) -> None:
        for follower in self._followers:
            follower.offer(change)
