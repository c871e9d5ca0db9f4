"""Estimates the time that a run saved by reusing results and by not selecting jobs."""

from __future__ import annotations

from collections.abc import Mapping

from npuci.history.records import Hint, Saving
from npuci.results.model import JobId, RunResult


def time_saved(run: RunResult, hints: Mapping[JobId, Hint], *, on_card: bool) -> Saving:
    """Seconds of testing saved on cards, or on hosts. A job that was not selected counts as it last took."""
    tests = (step for job in run.jobs for step in job.test_steps)
    reused = sum(step.cost for step in tests if step.reused and step.on_card == on_card)
    if run.info.kind != "ci" or run.info.partial or run.interrupted or run.errors:
        return Saving(reused)
    left_out = {JobId(cell.op, cell.target) for cell in run.matrix} - {job.id for job in run.jobs}
    known = (hints[job] for job in left_out if job in hints)
    return Saving(reused, sum(hint.test_seconds for hint in known if hint.on_card == on_card))
