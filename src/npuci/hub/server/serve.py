"""Runs the hub: Temporal on loopback, nginx in front of it, and the worker that hosts the runs' workflows."""

from __future__ import annotations

import asyncio
import os
import shutil
import time
from contextlib import suppress
from datetime import timedelta

from temporalio.api.workflowservice.v1 import ListWorkersRequest
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import Worker

from npuci.errors import InfrastructureError, UsageError
from npuci.files import locked, write_atomic
from npuci.hub.connection import Hub
from npuci.hub.protocol import ROSTER, WORKFLOW_QUEUE
from npuci.hub.server.expiry import expire, expire_feeds
from npuci.hub.server.home import Home
from npuci.hub.server.programs import START_SECONDS, STOP_SECONDS, Program, running_programs
from npuci.hub.server.roster import RosterKeeper
from npuci.hub.server.workflow import RunWorkflow, gather_news, presence
from npuci.hub.service import begin, log
from npuci.serialise import dump

_ROUND_SECONDS = 0.5  # between two looks at the programs and the runners
_TIDY_SECONDS = 3600
_MAX_LOG_BYTES = 64 << 20


def serve(home: Home) -> None:
    """Run the hub until SIGINT or SIGTERM, or until one of its programs stops."""
    with locked(home.folder / "run/lock", wait=False) as alone:
        if not alone:
            raise UsageError(f"The hub in {home.folder} is being served already. Stop that one first.")
        write_atomic(home.store / "hub.json", dump(home.settings.shared))
        (home.store / ROSTER).unlink(missing_ok=True)
        shutil.rmtree(home.folder / "run/tmp", ignore_errors=True)
        with running_programs(home) as programs, suppress(asyncio.CancelledError):
            asyncio.run(_attend(home, programs))


async def _attend(home: Home, programs: list[Program]) -> None:
    task = asyncio.current_task()
    assert task
    begin(on_stop=task.cancel)
    client = await _reach(home, programs)
    roster = RosterKeeper(client, home.store, home.settings.heartbeat_timeout)
    worker = Worker(
        client,
        task_queue=WORKFLOW_QUEUE,
        workflows=[RunWorkflow],
        activities=[gather_news, presence],
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),  # what a restart costs the runs under way
        debug_mode=True,  # or a busy host would be taken for a deadlock
    )
    async with worker:
        await roster.refresh()
        log.info("Serving %s from %s.", home.settings.address, home.folder)
        tidying = asyncio.create_task(_keep_tidy(home))
        while not tidying.done():
            await asyncio.sleep(_ROUND_SECONDS)
            for program in programs:
                program.check()
            await roster.refresh()
        tidying.result()


async def _reach(home: Home, programs: list[Program]) -> Client:
    """Connect to Temporal through nginx, as runners do, and try the call that the roster depends on."""
    credentials = home.own_credentials()
    deadline = time.monotonic() + (STOP_SECONDS if home.settings.temporal else START_SECONDS)
    while True:
        try:
            client = await Hub.greet(credentials).connect("hub")
            await client.workflow_service.list_workers(ListWorkersRequest(namespace=client.namespace))
            return client
        except (InfrastructureError, RPCError) as error:
            for program in programs:
                program.check()
            if time.monotonic() > deadline:
                existing = home.settings.temporal
                which = f"The Temporal server at {existing.address}" if existing else "Temporal"
                raise InfrastructureError(
                    f"{which} cannot be used. Check its address, namespace and TLS files in hub.yaml, and that it is "
                    f"version 1.31 or later.\n{error}"
                ) from None
            await asyncio.sleep(0.1)


async def _keep_tidy(home: Home) -> None:
    while True:
        await asyncio.to_thread(_tidy, home)
        await asyncio.sleep(_TIDY_SECONDS)


def _tidy(home: Home) -> None:
    expire_feeds(home.store)
    if removed := expire(home.store, home.settings.keep_days, home.settings.max_size):
        log.info("%d stored files expired.", removed)
    writes = home.folder / "run/writes.log"
    if writes.exists() and writes.stat().st_size > _MAX_LOG_BYTES:
        shutil.copyfile(writes, writes.with_suffix(".log.1"))
        os.truncate(writes, 0)
