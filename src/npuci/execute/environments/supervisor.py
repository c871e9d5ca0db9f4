"""Starts each command on the host, and ends all that the command leaves.

It runs beside npuci in a bare interpreter, so that it outlives a kill of npuci. Import only the standard library here.
It forks a supervisor for each command, which is much quicker than starting an interpreter for each.

Standard input is a socket on which npuci sends two descriptors a command: a line, and the pipe for its output. The line
carries an order in JSON, and then the exit status. When npuci closes its side, or dies, the command is ended.
"""

from __future__ import annotations

import ctypes
import json
import os
import select
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_RUN = 126  # the shell's exit status for that
_LIBC = ctypes.CDLL(None)


def serve(requests: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # supervisors that have ended need no reaping
    while descriptors := socket.recv_fds(requests, 1, 2)[1]:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        if os.fork() == 0:
            try:
                os.dup2(os.open(os.devnull, os.O_RDONLY), requests.detach())
                _supervise(socket.socket(fileno=descriptors[0]), descriptors[1])
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _supervise(line: socket.socket, output: int) -> None:
    """Run one command. As a subreaper, this process inherits every orphan below it, whatever its session."""
    order = json.loads(line.makefile("rb").readline())
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child_ended, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    shell = os.fork()
    if shell == 0:
        _become_shell(order, output)
    try:
        os.close(output)
        status = _wait(shell, line.fileno(), child_ended)
    finally:
        _end_descendants(shell)
    line.sendall(str(status).encode())


def _become_shell(order: dict[str, Any], output: int) -> NoReturn:
    try:
        os.setsid()
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.chdir(order["cwd"])
        # Python ignores the first two, and a shell has npuci ignore the others if it starts it in the background.
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        os.execve("/bin/sh", ["/bin/sh", "-c", order["command"]], order["env"])
    except (OSError, ValueError) as error:
        os.write(2, f"npuci: error: the command could not be started: {error}\n".encode(errors="replace"))
    finally:
        os._exit(_CANNOT_RUN)


def _wait(shell: int, line: int, child_ended: int) -> int:
    """Wait until the shell ends or npuci hangs up. Returns the exit status as a shell reports it."""
    while line not in select.select([line, child_ended], [], [])[0]:
        os.read(child_ended, 4096)
        if (status := _reap(shell)) is not None:
            return status
    return 128 + signal.SIGKILL


def _reap(shell: int) -> int | None:
    """Collect the children that have ended. Returns the shell's exit status, if it is among them."""
    while (child := os.waitpid(-1, os.WNOHANG))[0]:
        if child[0] == shell:
            code = os.waitstatus_to_exitcode(child[1])
            return code if code >= 0 else 128 - code
    return None


def _end_descendants(shell: int) -> None:
    """Kill the children until there are none. Each one's own children take its place."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(shell, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            children = _children()
            for child in children:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(child, signal.SIGKILL)
            if children:
                os.wait()


def _children() -> list[int]:
    children = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            _state, parent, *_ = (process / "stat").read_bytes().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                children.append(int(process.name))
    return children


if __name__ == "__main__":
    serve(socket.socket(fileno=0))
