"""Gives a run what it takes from this process: its variables, its signals and the name that it was started by."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from npuci.config.load import REPORTS, Config, cache_folder, find_root
from npuci.engine.resources import Resources
from npuci.errors import UsageError
from npuci.execute.cache.session import cache_cap
from npuci.forge.context import Context
from npuci.forge.links import links_of
from npuci.hub.service import hide_from_jobs
from npuci.report.files import withdraw_latest
from npuci.run.request import Origin, Request
from npuci.tasks.credentials import hub_credentials

T = TypeVar("T")


def new_request(config: Config, context: Context, build_slots: int | None = None) -> Request:
    """Make a request for the full matrix, with this process's cache, history, hub and secrets."""
    origin = Origin(context.branch, context.pull_request, context.base, context.repo, links=links_of(context))
    names = {name for step in config.pipeline.steps.values() for name in step.secrets}
    if secrets := {name: os.environ[name] for name in names if name in os.environ}:
        hide_from_jobs()
    own = replace(resources(build_slots), secrets=secrets)
    return Request(config, own, origin=origin, history_file=history_file(), program=program())


def resources(build_slots: int | None = None) -> Resources:
    """Return the cache and the hub that the variables name."""
    return Resources(cache_folder(), cache_cap(), hub_credentials(), build_slots)


def history_file() -> Path | None:
    """Return the file that NPUCI_HISTORY names."""
    named = os.environ.get("NPUCI_HISTORY")
    return Path(named).expanduser().absolute() if named else None


def program() -> tuple[str, ...]:
    """Return the words that start npuci in the user's shell. A wrapper script gives its name in NPUCI_PROGRAM."""
    if wrapper := os.environ.get("NPUCI_PROGRAM"):
        return (wrapper,)
    script = Path(sys.executable).with_name("npuci")
    on_path = shutil.which("npuci")
    if not script.exists():
        return ("npuci",) if on_path else (sys.executable, "-m", "npuci")
    return ("npuci",) if on_path and script.samefile(on_path) else (str(script),)


def withdraw_latest_here() -> None:
    """Withdraw the verdict of the repo that the working folder is in, before anything can go wrong."""
    with suppress(UsageError):
        withdraw_latest(find_root() / REPORTS)


def run_until_signal(work: Callable[[asyncio.Event], Awaitable[T]]) -> T:
    """Run `work` in an event loop. Ctrl-C, SIGTERM and a hangup set the event that it is given."""
    heeded = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        heeded.append(signal.SIGHUP)
    previous = {number: signal.getsignal(number) for number in heeded}

    async def main() -> T:
        stop = asyncio.Event()
        for number in heeded:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        return await work(stop)

    try:
        return asyncio.run(main())
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
