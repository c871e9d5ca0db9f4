"""Starts and stops a hub's programs: nginx, and Temporal's server unless hub.yaml names one."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from npuci.errors import InfrastructureError
from npuci.files import write_atomic
from npuci.hub.protocol import SharedSettings
from npuci.hub.server.home import Home
from npuci.hub.server.nginx import nginx_conf
from npuci.hub.service import end_with_parent

START_SECONDS = 120
STOP_SECONDS = 10
_WHERE_FROM = {
    "nginx": "Install Debian's or Ubuntu's nginx package, which has the WebDAV module.",
    "temporal": "Install Temporal's program (conda-forge's temporalio-cli), or set 'temporal' in hub.yaml.",
}


class Program:
    """Runs one program, with its output in the hub's run/ folder."""

    def __init__(self, name: str, arguments: list[str], home: Home) -> None:
        self.name = name
        self._log = home.folder / f"run/{name}.log"
        _kill_writers(self._log)
        with self._log.open("wb") as output:
            self._process = subprocess.Popen(
                [_find(name), *arguments],
                cwd=home.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=end_with_parent,
            )

    def check(self) -> None:
        """Raise InfrastructureError if it has stopped."""
        if self._process.poll() is not None:
            last = "\n".join(self._log.read_text(errors="replace").splitlines()[-3:])
            raise InfrastructureError(f"{self.name} stopped (status {self._process.returncode}). {self._log}:\n{last}")

    def stop(self) -> None:
        """End it, and the processes that it has started."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        self._process.kill()
        self._process.wait()
        _kill_writers(self._log)


@contextmanager
def running_programs(home: Home) -> Iterator[list[Program]]:
    """Start the programs. nginx opens last and closes first, so that whoever reaches it finds Temporal behind it."""
    _find("nginx")
    programs = []
    with ExitStack() as stack:
        if home.settings.temporal:
            address = home.settings.temporal.address
        else:
            port = _free_port()
            address = f"127.0.0.1:{port}"
            programs.append(Program("temporal", _temporal_arguments(port, home.settings.shared), home))
            stack.callback(programs[-1].stop)
            _await_port(port, programs[-1])
        write_atomic(home.folder / "run/nginx.conf", nginx_conf(home, address))
        programs.append(Program("nginx", ["-p", "./", "-c", "run/nginx.conf", "-e", "stderr"], home))
        stack.callback(programs[-1].stop)
        yield programs


def _kill_writers(log: Path) -> None:
    """Kill what is left of a program whose parent was killed, such as an nginx worker that still has the port.

    Such a process is known by its standard output, which is the program's log. A recorded id might have been reused.
    """
    deadline = time.monotonic() + STOP_SECONDS
    while (writers := list(_writers(log))) and time.monotonic() < deadline:
        for pid in writers:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.05)


def _writers(log: Path) -> Iterator[int]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "fd/1").readlink() == log.resolve() and int(process.name) != os.getpid():
                yield int(process.name)


def _temporal_arguments(port: int, settings: SharedSettings) -> list[str]:
    dynamic = {
        # More partitions blur priorities.
        "matching.numTaskqueueReadPartitions": 1,
        "matching.numTaskqueueWritePartitions": 1,
        "matching.priorityLevels": settings.priority_levels,
        # A frozen runner's open polls must end before its job is tried again, or they would swallow every attempt.
        "matching.longPollExpirationInterval": f'"{settings.lapse:.1f}s"',
    }
    return [
        *("server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port), "--log-level", "error"),
        *("--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=1"),
        *(f"--dynamic-config-value={key}={value}" for key, value in dynamic.items()),
    ]


def _find(name: str) -> Path:
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")  # Debian leaves it off users' PATH
    if not found:
        raise InfrastructureError(f"`{name}` is not on PATH. {_WHERE_FROM[name]}")
    return Path(found).absolute()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _await_port(port: int, program: Program) -> None:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        program.check()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        time.sleep(0.05)
    raise InfrastructureError(f"{program.name} did not start within {START_SECONDS} s. See its log in the hub's run/.")
