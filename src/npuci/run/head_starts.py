"""Decides which of a job's tests may start their interpreter during the build."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from npuci.execute.specs import TestSpec
from npuci.execute.testing.head_start import HeadStart
from npuci.run.graph.step import Step, StepId, Use
from npuci.run.stopping import to_the_end


@asynccontextmanager
async def head_starts(steps: Sequence[Step]) -> AsyncIterator[Mapping[StepId, HeadStart]]:
    """Give one to each build and to the first tests of its artifacts that suit. Leaving ends those that went unused."""
    starts: dict[StepId, HeadStart] = {}
    for step in steps:
        builds = [need.step for need in step.needs if need.use is Use.ARTIFACTS and need.step not in starts]
        if builds and isinstance(step.work, TestSpec) and HeadStart.suits(step.work):
            starts[step.id] = starts[builds[-1]] = HeadStart(step.work)
    try:
        yield starts
    finally:
        for start in set(starts.values()):
            if start.is_begun:
                await to_the_end(asyncio.to_thread(start.close))
