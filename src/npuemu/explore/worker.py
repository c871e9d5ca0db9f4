"""Runs an op's code in another process, since a failed check or a crash ends it.

The process serves one call after another, so a case that passes costs no new one.
"""

import contextlib
import ctypes
import faulthandler
import multiprocessing
import os
import pickle
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, ClassVar


class WorkerEndedError(Exception):
    """The process ended during a call. The message is what it printed."""


class WorkerTooSlowError(WorkerEndedError):
    """The call used up its CPU time."""


class Worker:
    """Calls the methods of an object that `make` builds in a process of its own, which is started when needed."""

    _running: ClassVar[set["Worker"]] = set()

    def __init__(self, make: Callable[[], object], variables: Mapping[str, str], *, forked: bool = True) -> None:
        """A process that is not `forked` has none of the libraries that this one has loaded."""
        self._make, self._variables = make, dict(variables)
        self._context = multiprocessing.get_context("fork") if forked else multiprocessing.get_context("spawn")
        self._process: BaseProcess | None = None
        self._seconds = 0.0
        self.printed = ""
        """By the last call."""

    @staticmethod
    def cpu_seconds() -> float:
        """What this process, its workers and its other children have used."""
        ended = os.times()
        running = sum(worker._seconds for worker in Worker._running)
        return time.process_time() + ended.children_user + ended.children_system + running

    @staticmethod
    def stop_all() -> None:
        for worker in list(Worker._running):
            worker.stop()

    def call(self, method: str, *arguments: Any, seconds: float) -> Any:
        process = self._process or self._start()
        try:
            self._line.send_bytes(pickle.dumps((method, arguments, seconds)))
            result, self._seconds = pickle.loads(self._line.recv_bytes())
        except (EOFError, ConnectionError):
            process.join()
            status, printed = process.exitcode or 0, self._take_log()
            self.stop()
            if -status in (signal.SIGPROF, signal.SIGXCPU):
                raise WorkerTooSlowError(printed) from None
            ending = f"npuemu: error: the case ended with {signal.Signals(-status).name}\n" if status < 0 else ""
            raise WorkerEndedError(printed + ending) from None
        self.printed = self._take_log()
        return result

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._process.close()
            self._line.close()
            self._log.close()
            self._process, self._seconds = None, 0
            self._running.discard(self)

    def _start(self) -> BaseProcess:
        self._log = tempfile.NamedTemporaryFile(prefix="npuemu-", buffering=0)  # noqa: SIM115 - `stop` closes it
        self._line, other_end = self._context.Pipe()
        arguments = (self._make, self._variables, self._log.name, other_end, self._line)
        self._process = self._context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        other_end.close()
        self._running.add(self)
        return self._process

    def _take_log(self) -> str:
        printed = self._log.read()
        if printed:
            self._log.seek(0)
            self._log.truncate()
        return printed.decode(errors="replace")


def _serve(
    make: Callable[[], object], variables: dict[str, str], log: str, line: Connection, parents: Connection
) -> None:
    parents.close()  # so that this process ends with its parent
    os.environ.update(variables)
    file = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(file, 1)
    os.dup2(file, 2)
    sys.stdout = sys.stderr = open(file, "w", buffering=1, encoding="utf-8")  # noqa: SIM115, PTH123
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.disable()  # a crash is the op's, and Python's stack says nothing about it
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    server, flush = make(), ctypes.CDLL(None).fflush
    with contextlib.suppress(EOFError):
        while True:
            method, arguments, seconds = pickle.loads(line.recv_bytes())
            signal.setitimer(signal.ITIMER_PROF, seconds)
            result = getattr(server, method)(*arguments)
            signal.setitimer(signal.ITIMER_PROF, 0)
            flush(None)
            line.send_bytes(pickle.dumps((result, time.process_time())))
