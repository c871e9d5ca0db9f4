"""`run`: plan, build, test, judge and report."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from functools import partial

from npuci.results.events import Progress, Reporter, RunFinished, to_all
from npuci.results.model import JobResult, RunResult
from npuci.run.export import prepare_export
from npuci.run.reading.reader import DirectReader, Reader
from npuci.run.recorder import Recorder
from npuci.run.request import Request
from npuci.run.stopping import to_the_end

_HEAD_START = 0.1  # seconds for the first step to lay its workspace, before other work competes for the interpreter


async def run(request: Request, reporters: Sequence[Reporter] = (), stop: asyncio.Event | None = None) -> RunResult:
    """Carry out a request. Any number of runs can go at once, in one event loop or in several.

    Reporters are called in the event loop, so they must not block. Setting `stop` ends the run early: its steps are
    stopped, and it is reported as interrupted. A request that cannot be planned raises NpuciError.
    """
    step_started = asyncio.Event()
    emit = to_all([*reporters, lambda event: step_started.set() if isinstance(event, Progress) else None])
    stop = stop or asyncio.Event()
    async with Recorder.open(request) as recorder, _open_reader(request, stop) as reader:
        planning = asyncio.create_task(asyncio.to_thread(reader.plan))
        await asyncio.sleep(0)
        from npuci.run.batch import Batch  # the engines load while the planner waits for git

        planned = await planning
        recorder.expect(planned.requirement)
        if request.options.export:
            await asyncio.to_thread(prepare_export, request.options.export)
        plan = await recorder.only_failed(planned.plan) if request.only_failed else planned.plan
        assess, past = partial(recorder.assess, info=planned.info), await recorder.past(plan.all_jobs)
        batch = Batch(
            request, reader, planned.info, plan.all_jobs, emit, assess, past, planned.compared_with, planned.changed
        )

        async def warm_up() -> None:
            await step_started.wait()
            await asyncio.sleep(_HEAD_START)
            await recorder.warm_up(plan.all_jobs[0], planned.info)

        warming = asyncio.create_task(warm_up())
        try:
            result = await batch.run(stop)
        finally:
            warming.cancel()
            await to_the_end(asyncio.wait([warming]))
        uncovered = (*plan.uncovered, *_unmatched(request.options.keyword, result.jobs))
        notes = plan.notes + result.notes
        result = replace(result, matrix=planned.matrix, removed=plan.removed, uncovered=uncovered, notes=notes)
        result = await recorder.finish(result, emit)
    emit(RunFinished(result))
    return result


def _open_reader(request: Request, stop: asyncio.Event) -> AbstractAsyncContextManager[Reader]:
    if not request.sandbox:
        return nullcontext(DirectReader(request))
    from npuci.run.reading.sandboxed import sandboxed_reader

    return sandboxed_reader(request, stop)


def _unmatched(keyword: str, jobs: Sequence[JobResult]) -> tuple[str, ...]:
    """A job with no test that matches -k is excused, but a run with none at all must not pass."""
    if keyword and jobs and all(job.ok and not job.cases for job in jobs):
        return (f"-k '{keyword}' matches no test of the selected jobs. Check its spelling.",)
    return ()
