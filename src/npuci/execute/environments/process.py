"""Runs a command on the host, under a supervisor that lets nothing outlive its deadline, its step or npuci."""

from __future__ import annotations

import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from npuci.errors import InfrastructureError
from npuci.execute.environments.marks import KILL_WAIT, MARK, kill_marked
from npuci.execute.logs import Log
from npuci.execute.specs import Control

_TICK = 0.05
_DRAIN = 1  # seconds to go on reading output, in case the pipe was handed to a process outside the step
_PIECE = 1 << 16
_SUPERVISOR = Path(__file__).with_name("supervisor.py")


@dataclass(frozen=True)
class Ending:
    """Says how a command ended."""

    status: int  # as a shell reports it: 128 + n after signal n
    timed_out: bool = False

    def describe(self, timeout: float) -> str:
        if self.timed_out:
            return f"was killed after the timeout of {timeout:g} s"
        with suppress(ValueError):
            return f"was killed by {signal.Signals(self.status - 128).name} (exit status {self.status})"
        return f"exited with status {self.status}"


RunProcess = Callable[[str, Path, Mapping[str, str], float, Log, Control], Ending]


def run_process(command: str, cwd: Path, env: Mapping[str, str], timeout: float, log: Log, control: Control) -> Ending:
    """Run a command with `sh`. Its variables must include the step's mark."""
    control.check()
    with Supervised(command, cwd, env) as process:
        return process.finish(timeout, log, control)


def start_supervisors() -> None:
    """Start the supervisors' server, which the first command would otherwise wait for."""
    _SERVER.start()


class Supervised:
    """Starts a command, and holds the line to its supervisor and the pipe on which its output arrives."""

    def __init__(self, command: str, cwd: Path, env: Mapping[str, str]) -> None:
        self.command = command
        self.env = env
        self.has_ended = False  # it was told to stop, and waited for
        self._answer = bytearray()
        self._log = Log()
        self._gone = False
        self._line, far_end = socket.socketpair()
        self._output, write_end = os.pipe()
        try:
            _SERVER.send([far_end.fileno(), write_end])
        finally:
            far_end.close()
            os.close(write_end)
        self._poll = select.poll()
        self._poll.register(self._output, select.POLLIN)
        self._poll.register(self._line, select.POLLIN)
        self._line.sendall(json.dumps({"command": command, "cwd": str(cwd), "env": env}).encode() + b"\n")

    def __enter__(self) -> Supervised:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._end()
        finally:
            self._line.close()
            os.close(self._output)

    def finish(self, timeout: float, log: Log, control: Control) -> Ending:
        """Copy the output to the log until the command ends. Its time counts from now."""
        self._log = log
        timed_out = not self._wait(timeout, control.check)
        self._end()
        deadline = time.monotonic() + _DRAIN
        while self._read(0) and time.monotonic() < deadline:
            pass
        if not self._answer:
            raise InfrastructureError(
                "The process that supervises the step was killed. Look for a lack of memory, or a `kill` in the step."
            )
        return Ending(int(self._answer), timed_out)

    def _end(self) -> None:
        """Kill whatever is left of the command."""
        if self.has_ended:
            return
        self.has_ended = True
        self._line.shutdown(socket.SHUT_WR)
        is_gone = self._wait(KILL_WAIT, lambda: None)
        if not self._answer:
            kill_marked(f"{self.env[MARK]}\0")
        if not is_gone:
            raise InfrastructureError("A process of a step survives SIGKILL. Check the host and its driver.")

    def _wait(self, seconds: float, check: Callable[[], None]) -> bool:
        """Copy the output until the supervisor has gone. Returns False if the time is up first."""
        deadline = time.monotonic() + seconds
        while not self._gone and time.monotonic() < deadline:
            check()
            self._read(_TICK)
        return self._gone

    def _read(self, seconds: float) -> bool:
        ready = self._poll.poll(seconds * 1000)
        for descriptor, _ in ready:
            data = os.read(descriptor, _PIECE)
            if not data:
                self._poll.unregister(descriptor)
            if descriptor == self._output:
                self._log.write(data)
            else:
                self._answer += data
                self._gone = not data
        return bool(ready)


class _Server:
    """Keeps the one process that forks the supervisors. It starts on first use, and ends when npuci does."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.Lock()

    def start(self) -> socket.socket:
        """Returns the line to the server, which is started unless it is running."""
        with self._lock:
            if not self._running or self._running[0].poll() is not None:
                self._running = self._spawn()
            return self._running[1]

    def send(self, descriptors: list[int]) -> None:
        socket.send_fds(self.start(), [b"."], descriptors)

    @staticmethod
    def _spawn() -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair()
        # It gets no variable that could hold a secret, and encodes file names as npuci does.
        env = {name: os.environ[name] for name in _INTERPRETER_VARIABLES if name in os.environ}
        with theirs:
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-S",
                    "-P",
                    f"-Xutf8={sys.flags.utf8_mode}",
                    _SUPERVISOR,
                ],
                env=env,
                cwd="/",
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # out of reach of Ctrl-C, and of what kills npuci's process group
            )
        return process, ours


_INTERPRETER_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME", "LANG", "LC_ALL", "LC_CTYPE")
_SERVER = _Server()
