"""Stopping a run without losing what it has found."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from npuci.errors import CancelledError

T = TypeVar("T")


async def until_stopped(work: Coroutine[Any, Any, T], stop: asyncio.Event) -> T:
    """Run `work`. If `stop` is set first, cancel it, wait until it has cleared up, and raise npuci's CancelledError."""
    working, stopping = asyncio.create_task(work), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping.cancel()
        was_cancelled = working.cancel()
        await to_the_end(asyncio.wait([working]))
    if was_cancelled:
        with suppress(asyncio.CancelledError):
            working.result()
        raise CancelledError
    return working.result()


async def to_the_end(work: Awaitable[T]) -> T:
    """Wait for work that must not be left half done. A cancellation meanwhile takes effect at the next wait."""
    task = asyncio.ensure_future(work)
    put_off = False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            put_off = True
    if put_off and (waiter := asyncio.current_task()):
        asyncio.get_running_loop().call_soon(waiter.cancel)
    return task.result()
