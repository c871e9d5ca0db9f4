"""Sets up a long-lived process, such as the hub or a runner: its log, its signals and its privacy."""

from __future__ import annotations

import asyncio
import ctypes
import logging
import signal
import sys
from collections.abc import Callable

log = logging.getLogger("npuci.hub")

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_prctl = ctypes.CDLL(None).prctl


def log_to_stdout(logger: logging.Logger) -> None:
    logging.basicConfig(stream=sys.stdout, format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logger.setLevel(logging.INFO)


def begin(on_stop: Callable[[], object]) -> None:
    """Log to standard output, and call `on_stop` in the running loop at each SIGINT or SIGTERM."""
    log_to_stdout(log)
    logging.getLogger("temporalio").setLevel(logging.ERROR)  # it warns, with a traceback, of each step that we refuse
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_stop)


def end_with_parent() -> None:
    """Have this process end when its parent does. Call it in a child, between fork and exec."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def hide_from_jobs() -> None:
    """Close this process's memory, environment and open files to other processes of the same user."""
    _prctl(_PR_SET_DUMPABLE, 0)
