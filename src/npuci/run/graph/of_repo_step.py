"""Lays out the job of one of the repo's own steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from npuci.config.steps import ALL_JOBS
from npuci.engine.base import Placement
from npuci.plan.model import StepJob
from npuci.results.model import JobId, JobResult, Role, Status
from npuci.run.graph.step import JobGraph, Need, Step, StepId, Use, known
from npuci.run.reading.reader import Reader


def graph_of_repo_step(
    job: StepJob,
    placement: Placement,
    blank: JobResult,
    jobs_of_ops: Iterable[JobId],
    on_start: Callable[[], None],
    reader: Reader,
) -> JobGraph:
    """Copy the step's files into the store, and make its one node. This blocks."""
    spec = reader.stage_step(job, placement)
    needs = [Need(StepId(needed), Use.ARTIFACTS) for needed in job.needs]
    if ALL_JOBS in job.settings.needs:
        needs += [Need(StepId(needed)) for needed in jobs_of_ops]
    work = known(Status.UNTESTED, placement.obstacle) if placement.obstacle else spec
    step = Step(StepId(job.id, job.name), Role.TEST, work, placement, tuple(needs), on_start=on_start)
    return JobGraph(replace(blank, emulated=placement.emulated, inputs=spec.files), (step,))
