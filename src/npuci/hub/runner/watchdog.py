"""Ends a runner's steps from another process when the runner is frozen or dead, so that none stays on a card.

The runner writes lines to it: `+FOLDER` and `-FOLDER` as a session begins and ends, and an empty one as a pulse.
"""

from __future__ import annotations

import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from npuci.errors import InfrastructureError, NpuciError
from npuci.execute.environments.marks import stop_steps
from npuci.hub import VARIABLE


class Watchdog:
    """Starts the watchdog process, and tells it of the runner's steps."""

    def __init__(self, lapse: float) -> None:
        self.lapse = lapse
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(lapse)],
            stdin=subprocess.PIPE,
            bufsize=0,  # a short line is then one write, which threads cannot interleave
            env={name: value for name, value in os.environ.items() if name != VARIABLE},
            start_new_session=True,  # out of reach of what stops the runner's process group
        )

    def check(self) -> None:
        if self._process.poll() is not None:
            raise InfrastructureError("The runner's watchdog process has died. Start the runner again.")

    def close(self) -> None:
        self._process.communicate()

    @contextmanager
    def guarding(self, session: Path) -> Iterator[None]:
        self.tell(f"+{session}")
        try:
            yield
        finally:
            self.tell(f"-{session}")

    def tell(self, line: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(os.fsencode(f"{line}\n"))


class Pulse:
    """Shows the watchdog that one step is attended, and fails the step after a gap in which it may have been killed."""

    def __init__(self, watchdog: Watchdog) -> None:
        self._watchdog = watchdog
        self._last = time.monotonic()

    def beat(self) -> None:
        before = time.monotonic()
        self._watchdog.tell("")
        gap, self._last = time.monotonic() - self._last, before
        if gap >= self._watchdog.lapse:
            raise InfrastructureError(f"It was frozen for {gap:.0f} s, and its watchdog ended the step.")


def _watch(lapse: float) -> None:
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(lines,), daemon=True).start()
    sessions: set[str] = set()
    while True:
        try:
            line = lines.get(timeout=lapse)
        except queue.Empty:
            _stop(sessions)
            continue
        if line is None:
            return _stop(sessions)
        if line.startswith("+"):
            sessions.add(line[1:])
        else:
            sessions.discard(line[1:])


def _listen(lines: queue.SimpleQueue[str | None]) -> None:
    for line in sys.stdin.buffer:
        lines.put(os.fsdecode(line.removesuffix(b"\n")))
    lines.put(None)


def _stop(sessions: set[str]) -> None:
    for folder in sessions:
        with suppress(NpuciError):  # it is tried again after the next lapse, and by the next session
            stop_steps(Path(folder))


if __name__ == "__main__":
    _watch(float(sys.argv[1]))
