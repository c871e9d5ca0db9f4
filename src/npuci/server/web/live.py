"""Streams word that a page is out of date, and a job's logs. Each stream begins with the whole state."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import asdict

from sse_starlette import EventSourceResponse
from starlette.requests import Request

from npuci.results.model import JobId
from npuci.server.queue.records import JobRecord
from npuci.server.web.addresses import report_path
from npuci.server.web.files import file_below
from npuci.server.web.logs import LogReader
from npuci.server.web.site import Site

_LOOK_SECONDS = 1.0  # between looks at whether the server is stopping
_PAGE_PAUSE = 0.5  # seconds; changes that come faster are told as one
_LOG_PAUSE = 0.1
_SEND_SECONDS = 30  # a browser that reads nothing for this long is dropped

Event = dict[str, str]


async def follow_page(site: Site, request: Request) -> EventSourceResponse:
    run = site.run(request).id if "run" in request.path_params else None
    return EventSourceResponse(_changes(site, run), send_timeout=_SEND_SECONDS)


async def follow_logs(site: Site, request: Request) -> EventSourceResponse:
    run, job = site.job(request)
    return EventSourceResponse(_logs(site, run.repo, run.id, job.id), send_timeout=_SEND_SECONDS)


async def _changes(site: Site, run: int | None) -> AsyncIterator[Event]:
    with site.server.changes.follow(run, jobs=True) as follower:
        yield {"event": "changed", "data": "since the page was made"}
        while not site.server.stopping.is_set():
            if await follower.next(_LOOK_SECONDS):
                yield {"event": "changed", "data": "now"}
                await asyncio.sleep(_PAGE_PAUSE)


async def _logs(site: Site, repo: str, run: int, job_id: JobId) -> AsyncIterator[Event]:
    readers: dict[str, LogReader] = {}
    with site.server.changes.follow(run, jobs=True, logs=True) as follower:
        while not site.server.stopping.is_set():
            job = site.store.job(run, job_id)
            for event in await asyncio.to_thread(_read, site, repo, job, readers) if job else ():
                yield event
            if not site.store.run(run).is_open or (job and not job.phase):
                yield {"event": "end", "data": "the job is over"}
                return
            await asyncio.sleep(_LOG_PAUSE)
            await follower.next(_LOOK_SECONDS)


def _read(site: Site, repo: str, job: JobRecord, readers: dict[str, LogReader]) -> list[Event]:
    """Make an event for each of the job's logs that has changed."""
    events = []
    for name, relative in job.logs.items():
        if relative not in readers and (path := file_below(site.server.home.reports(repo), relative)):
            readers[relative] = LogReader(path)
        if relative in readers and (update := readers[relative].update()):
            data = {"name": name, "whole": report_path(repo, relative), **asdict(update)}
            events.append({"event": "log", "data": json.dumps(data)})
    return events
