"""Picks the entries of `performance.accept` that apply to a job."""

from __future__ import annotations

from collections.abc import Container

from npuci.config.pipeline import Pipeline
from npuci.plan.model import Job
from npuci.results.findings import AcceptedSlowdown
from npuci.results.known_failures import matches


def accepted_of(job: Job, pipeline: Pipeline, added: Container[int]) -> tuple[AcceptedSlowdown, ...]:
    """Return the job's entries, among those at the positions that the change has `added`."""
    return tuple(
        AcceptedSlowdown(entry.test, entry.up_to, entry.reason)
        for position, entry in enumerate(pipeline.performance.accept)
        if position in added
        and (matches(entry.op, job.op.name) or matches(entry.op, job.id.op))
        and (entry.target is None or job.target_name in pipeline.targets_named(entry.target))
    )
