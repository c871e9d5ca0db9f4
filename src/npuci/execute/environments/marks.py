"""Ends steps from outside: their processes by a variable that they all inherit, and their containers by a label."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from npuci.errors import InfrastructureError

MARK = "NPUCI_STEP"
HAS_CONTAINERS = "has-containers"  # a file in the session's folder; without it, Docker is not asked
KILL_WAIT = 10  # seconds


def _marked(prefix: str) -> list[int]:
    """Return the live processes whose mark starts with `prefix`."""
    wanted = f"\0{MARK}={prefix}".encode()
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if wanted in b"\0" + (process / "environ").read_bytes():
                found.append(int(process.name))
    return found


def kill_marked(prefix: str) -> None:
    """Kill those processes, and return once they are gone."""
    deadline = time.monotonic() + KILL_WAIT
    while pids := _marked(prefix):
        if time.monotonic() > deadline:
            raise InfrastructureError(f"Process {pids[0]} of a step survives SIGKILL. Check the host and its driver.")
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.001)


def stop_steps(session: Path) -> None:
    """End the session's processes and containers. Raises InfrastructureError if they may not be gone."""
    kill_marked(f"{session.name}/")
    if (session / HAS_CONTAINERS).exists():
        from npuci.execute.environments.containers.daemon import connect

        connect().remove_session(session.name)
