"""The builds that serve several jobs of a run."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace

from npuci.engine.base import Placement
from npuci.execute.specs import CommandSpec, StepResult
from npuci.serialise import dump

_Key = tuple[bytes, Placement]


class SharedBuilds:
    """Runs each build once, whether it passes or fails, and with or without the cache.

    The first job that asks for a build runs it. If that job is cancelled, the next one does.
    """

    def __init__(self) -> None:
        self._turns: dict[_Key, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._results: dict[_Key, StepResult] = {}

    async def once(
        self, spec: CommandSpec, placement: Placement, build: Callable[[], Awaitable[StepResult]]
    ) -> StepResult:
        """The result of `build`, or of an earlier job's with the same spec, marked as reused."""
        key = dump(spec), replace(placement, gate=None)
        async with self._turns[key]:
            if key in self._results:
                return replace(self._results[key], reused=True)
            self._results[key] = await build()
            return self._results[key]
