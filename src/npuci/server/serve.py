"""Runs the server until it is told to stop."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import uvicorn

from npuci.engine.resources import Resources
from npuci.errors import InfrastructureError
from npuci.files import locked
from npuci.hub.credentials import split_address
from npuci.server.core import Server, log
from npuci.server.home import ServerHome
from npuci.server.queue.announcer import Announcer
from npuci.server.queue.merger import Merger
from npuci.server.queue.scheduler import Scheduler
from npuci.server.upkeep.backup import skip_ids_used_since_backup
from npuci.server.upkeep.disk import tend_reserve
from npuci.server.upkeep.retention import keep_mirror_tidy, keep_within_limits
from npuci.server.watch.bases import BaseWatcher
from npuci.server.watch.branches import keep_schedule, watch_branches
from npuci.server.watch.journals import Journals
from npuci.server.watch.pulls import PullWatcher
from npuci.server.watch.visibility import watch_visibility
from npuci.server.web.app import make_app

_THREADS = 128  # runs, forges and pages all hand work to threads, and some of it waits for long
_GRACE_SECONDS = 3  # for open connections, when the server stops


async def serve(home: ServerHome, resources: Resources, secrets: Mapping[str, str], stop: asyncio.Event) -> None:
    """Runs that are going when `stop` is set are queued again, and go on at the next start."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    with locked(home.folder / "server.lock", wait=False) as alone:
        if not alone:
            raise InfrastructureError(f"Another server is using {home.folder}. Use that one, or stop it.")
        tend_reserve(home)
        server = Server(home, resources, secrets)
        skip_ids_used_since_backup(home, server.store)
        with closing(server.database), _listening(home.settings.listen) as listener:
            config = uvicorn.Config(
                make_app(server),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
            web = _Uvicorn(config)
            async with asyncio.TaskGroup() as group:
                group.create_task(web.serve([listener]))
                group.create_task(Scheduler(server).serve())
                endless = [group.create_task(work) for work in _endless_work(server)]
                log.info("Serving %s at %s", ", ".join(server.repos), home.settings.public_url)
                await stop.wait()
                server.stopping.set()
                web.should_exit = True
                for task in endless:
                    task.cancel()


def _endless_work(server: Server) -> Iterator[Coroutine[None, None, None]]:
    """Yield the background work. It may be cancelled at any point, as it may be killed at any point."""
    yield keep_within_limits(server)
    for repo in server.repos.values():
        if server.home.checkout:
            yield Journals(server, repo).follow()
            continue
        yield watch_branches(server, repo)
        yield keep_mirror_tidy(repo)
        if repo.settings.nightly:
            yield keep_schedule(server, repo, repo.settings.nightly)
        if repo.settings.forge and server.settings.reading == "by repo":
            yield watch_visibility(repo)
        if repo.settings.forge:
            yield PullWatcher(server, repo).watch()
            yield Announcer(server, repo).deliver()
            yield BaseWatcher(server, repo).watch()
            yield Merger(server, repo).serve()


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the task's business."""
        yield


def _listening(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=1024)
    except OSError as error:
        why = (error.strerror or str(error)).partition(" (")[0]
        raise InfrastructureError(f"Cannot listen on {address}: {why}. Give another with --listen HOST:PORT.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # its connections inherit this
    return listener
