"""Every exit status and every error that ends a task. The entry point prints these without a traceback."""

from __future__ import annotations

import difflib
import errno
from collections.abc import Iterable
from enum import IntEnum

_LONGEST_WORD = 40


class Exit(IntEnum):
    """The exit statuses of every task."""

    PASSED = 0
    FAILED = 1
    USAGE = 2
    INFRASTRUCTURE = 3
    INTERRUPTED = 130


class NpuciError(Exception):
    """A fault whose message names the cause and the remedy."""

    exit_status = Exit.INFRASTRUCTURE


class UsageError(NpuciError):
    """The command line, the configuration or an input file is wrong."""

    exit_status = Exit.USAGE


class InfrastructureError(NpuciError):
    """The host, Docker, a card or the hub is at fault, so there is no verdict on the change."""


class ReportError(UsageError):
    """A JUnit or profiler file is unreadable, truncated or past its size limit."""


class ForgeError(InfrastructureError):
    """The forge refused a request or could not be reached."""


class CancelledError(NpuciError):
    """The run was interrupted or superseded while this step waited or ran."""

    exit_status = Exit.INTERRUPTED


def describe(error: NpuciError | OSError) -> str:
    """The cause and the remedy."""
    if isinstance(error, NpuciError):
        return str(error)
    where = f" ({error.filename})" if error.filename else ""
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    remedy = (
        "Free some space, or move the cache with NPUCI_CACHE." if full else "Mend that on this host, then run again."
    )
    return f"{error.strerror or error}{where}. {remedy}"


def suggest(word: str, valid: Iterable[str]) -> str:
    """The sentence that points from a wrong word to the nearest valid one, or lists the choices."""
    choices = sorted(valid)
    if near := difflib.get_close_matches(word, choices, n=1, cutoff=0.6):
        return f"Did you mean '{near[0]}'?"
    if not choices:
        return "None is defined."
    return f"Choose from: {', '.join(choices[:12])}{', ...' if len(choices) > 12 else ''}."


def some(names: Iterable[str], shown: int = 3) -> str:
    """List the first few names for a sentence, and count the rest."""
    listed = list(names)
    return ", ".join(listed[:shown]) + (f" and {len(listed) - shown} more" if len(listed) > shown else "")


def shortened(line: str, length: int) -> str:
    """Cut a long line after a word, and mark the cut. A word that is long, as a path or Chinese is, is cut itself."""
    if len(line) <= length:
        return line
    space = line.rfind(" ", max(length - _LONGEST_WORD, 0), length)
    return line[: space if space > 0 else length - 1] + "…"
