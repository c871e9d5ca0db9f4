"""Times background work that is done over and over, and keeps any fault from ending it."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from npuci.errors import NpuciError, describe

log = logging.getLogger(__name__)


@contextmanager
def noting_trouble(troubles: dict[str, str], what: str) -> Iterator[None]:
    """Keep a fault of the work inside in `troubles[what]`, until that work succeeds. It is logged once."""
    try:
        yield
    except Exception as error:
        known = isinstance(error, NpuciError | OSError)
        text = explain(error)
        if troubles.get(what) != text:
            log.warning("%s: %s", what, text, exc_info=not known)
        troubles[what] = text
    else:
        if troubles.pop(what, None):
            log.info("%s: it works again.", what)


class Rounds:
    """Times work that is due every `period` seconds, and sooner after it has failed."""

    def __init__(self, troubles: dict[str, str], what: str, period: float) -> None:
        self._troubles = troubles
        self._what = what
        self._period = period
        self._failures = 0
        self._due = 0.0

    @property
    def pause(self) -> float:
        """Return the seconds until the work is due."""
        return self._due - time.monotonic()

    @property
    def works(self) -> bool:
        """Return whether the last round went well."""
        return not self._failures

    @contextmanager
    def round(self) -> Iterator[None]:
        """Do the work inside this. Its fault is noted, and not raised."""
        with noting_trouble(self._troubles, self._what):
            yield
        self._failures = self._failures + 1 if self._what in self._troubles else 0
        self._due = time.monotonic() + (pause_after(self._failures, self._period) if self._failures else self._period)


def explain(error: Exception) -> str:
    """Describe a fault for a page. A crash's own words may hold anything, so they are left to the log."""
    if isinstance(error, NpuciError | OSError):
        return describe(error)
    return f"npuci itself failed ({type(error).__name__}). Please report it with the server's log."


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    """Wait until the event is set or the time has passed, and clear it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()


def pause_after(failures: int, longest: float) -> float:
    """Return the seconds before the next try: one, and then twice as many each time."""
    return min(2.0 ** min(failures - 1, 20), longest)
