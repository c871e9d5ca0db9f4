"""Runs jobs again to learn why they fail. Of these trials only the time is recorded."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from npuci.errors import CancelledError
from npuci.plan.model import Job
from npuci.plan.project import Project
from npuci.results.events import Event, Notice, Phase, Progress, Reporter
from npuci.results.model import JobId, JobResult, RunInfo
from npuci.run.batch import Batch
from npuci.run.reading.reader import DirectReader
from npuci.run.request import Options, Request


class Trials:
    """Lets a search that runs in a worker thread run jobs in the event loop in which this was made.

    Builds come from the cache; tests always run. `assess` judges each result, so that a slowdown can be hunted too.
    """

    def __init__(
        self,
        request: Request,
        info: RunInfo,
        emit: Reporter,
        stop: asyncio.Event,
        assess: Callable[[JobResult], Awaitable[JobResult]],
    ) -> None:
        self.info = info
        self.results: list[JobResult] = []  # of every trial so far
        self._request = request
        self._emit = emit
        self._stop = stop
        self._assess = assess
        self._loop = asyncio.get_running_loop()

    def run(
        self, project: Project, jobs: Sequence[Job], avoid: Mapping[JobId, tuple[str, ...]], *, whole_tree: bool
    ) -> Sequence[JobResult]:
        """Run the jobs side by side, and wait for them. Raises CancelledError once the run is told to stop."""
        if not jobs:
            return ()
        low_priority = self._request.options.low_priority
        options = Options(fresh=True, whole_tree=whole_tree, low_priority=low_priority, avoid=avoid)
        info = nested(self.info, project.tree.commit[:10] or "again")
        request = replace(self._request, options=options)
        batch = Batch(request, DirectReader(request, project), info, jobs, self._tell_of_waits, self._assess)
        run = asyncio.run_coroutine_threadsafe(batch.run(self._stop), self._loop).result()
        self.results += run.jobs
        if run.interrupted:
            raise CancelledError("interrupted.")
        return run.jobs

    def one(self, project: Project, job: Job, *, whole_tree: bool) -> JobResult:
        """Run one job, and say how it ended."""
        (result,) = self.run(project, [job], {}, whole_tree=whole_tree)
        where = project.tree.commit[:10] or "the working tree"
        self.say(f"{result.id} at {where}: {result.status} (build: {result.build})")
        return result

    def say(self, text: str) -> None:
        """Send a line to the reporters."""
        self._loop.call_soon_threadsafe(self._emit, Notice(text))

    def _tell_of_waits(self, event: Event) -> None:
        """Pass on a trial's wait for a card, and none of its other events."""
        if isinstance(event, Progress) and event.phase is Phase.WAITING:
            self._emit(Notice(f"{event.job}: {event.text}"))


def nested(info: RunInfo, label: str) -> RunInfo:
    """A run of its own to the engine, with its logs in a folder below those of `info`."""
    return replace(info, id=f"{info.id}/{label}-{uuid.uuid4().hex[:6]}")
