"""Picks the entries of `known_failures` that apply to a job."""

from __future__ import annotations

from datetime import UTC, datetime

from npuci.config.pipeline import Pipeline
from npuci.plan.model import Job
from npuci.results.known_failures import KnownFailure, matches


def known_failures_of(job: Job, pipeline: Pipeline) -> tuple[KnownFailure, ...]:
    """The job's entries as they stand today, the expired ones among them."""
    today = datetime.now(UTC).date()
    return tuple(
        KnownFailure(
            entry.op,
            entry.test,
            entry.reason,
            until=entry.until.isoformat() if entry.until else "",
            expired=entry.until is not None and entry.until < today,
        )
        for entry in pipeline.known_failures
        if (matches(entry.op, job.op.name) or matches(entry.op, job.id.op))
        and (entry.target is None or job.target_name in pipeline.targets_named(entry.target))
    )
