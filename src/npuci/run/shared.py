"""What all the jobs of a run use."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from npuci.engine.choose import Engines
from npuci.history.records import Series
from npuci.results.events import Reporter
from npuci.run.reader import Reader
from npuci.run.request import Request
from npuci.run.shared_builds import SharedBuilds

T = TypeVar("T")


@dataclass(frozen=True)
class Shared:
    """A run's request, and its ways to the checkout, the engines and the reporters."""

    request: Request
    reader: Reader
    engines: Engines
    run_folder: Path
    emit: Reporter
    test_seconds: Mapping[Series, Mapping[str, float]]  # the recorded times of the tests of each job with shards
    builds: SharedBuilds = field(default_factory=SharedBuilds)
    _reading: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def read(self, question: Callable[[Reader], T]) -> T:
        """Ask the reader, for one job at a time and in their order, while the first ones already run."""
        async with self._reading:
            return await asyncio.to_thread(question, self.reader)
