"""Server-sent events: word that a page is out of date, and a job's logs as they grow."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import asdict

from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.routing import Route

from npuci.results.model import JobId
from npuci.server.core import Server
from npuci.server.queue.records import JobRecord
from npuci.server.web.addresses import report_path
from npuci.server.web.files import file_below
from npuci.server.web.logs import LogReader
from npuci.server.web.lookups import job_named

_LOOK_SECONDS = 1.0  # between looks at whether the server is stopping
_PAGE_PAUSE = 0.5  # seconds; changes that come faster are told as one
_LOG_PAUSE = 0.1
_SEND_SECONDS = 30  # a browser that reads nothing for this long is dropped

Event = dict[str, str]


class Streams:
    """The routes that stay open. A stream that is opened again begins with the whole state, so nothing is missed."""

    def __init__(self, server: Server) -> None:
        self._server = server

    def routes(self) -> list[Route]:
        return [
            Route("/events", self._follow_page),
            Route("/runs/{run:int}/events", self._follow_page),
            Route("/runs/{run:int}/logs/{target}/{op:path}", self._follow_logs),
        ]

    async def _follow_page(self, request: Request) -> EventSourceResponse:
        return EventSourceResponse(self._changes(request.path_params.get("run")), send_timeout=_SEND_SECONDS)

    async def _follow_logs(self, request: Request) -> EventSourceResponse:
        run, job = job_named(request, self._server.store)
        return EventSourceResponse(self._logs(run.repo, run.id, job.id), send_timeout=_SEND_SECONDS)

    async def _changes(self, run: int | None) -> AsyncIterator[Event]:
        with self._server.changes.follow(run, jobs=True) as follower:
            yield {"event": "changed", "data": "since the page was made"}
            while not self._server.stopping.is_set():
                if await follower.next(_LOOK_SECONDS):
                    yield {"event": "changed", "data": "now"}
                    await asyncio.sleep(_PAGE_PAUSE)

    async def _logs(self, repo: str, run: int, job_id: JobId) -> AsyncIterator[Event]:
        readers: dict[str, LogReader] = {}
        with self._server.changes.follow(run, jobs=True, logs=True) as follower:
            while not self._server.stopping.is_set():
                job = self._server.store.job(run, job_id)
                for event in await asyncio.to_thread(self._read, repo, job, readers) if job else ():
                    yield event
                if not self._server.store.run(run).is_open or (job and not job.phase):
                    yield {"event": "end", "data": "the job is over"}
                    return
                await asyncio.sleep(_LOG_PAUSE)
                await follower.next(_LOOK_SECONDS)

    def _read(self, repo: str, job: JobRecord, readers: dict[str, LogReader]) -> list[Event]:
        """An event for each of the job's logs that has changed."""
        events = []
        for name, relative in job.logs.items():
            if relative not in readers and (path := file_below(self._server.home.reports(repo), relative)):
                readers[relative] = LogReader(path)
            if relative in readers and (update := readers[relative].update()):
                data = {"name": name, "whole": report_path(repo, relative), **asdict(update)}
                events.append({"event": "log", "data": json.dumps(data)})
        return events
