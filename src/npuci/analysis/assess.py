"""Compares a result with its baseline. This is the only place where that is done."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from npuci.analysis.baseline import LOOK_BACK, Baseline, is_own_failure
from npuci.analysis.creep import creeping
from npuci.analysis.findings import find
from npuci.analysis.known_failures import unmatched_entries
from npuci.analysis.speed import (
    acceptance,
    describe_accepted,
    describe_noise,
    describe_slowdown,
    shifts_from_base,
    shifts_from_history,
    slowdown_fails,
)
from npuci.config.figures import Performance
from npuci.evidence.precision import drifts, worst_error
from npuci.evidence.sorts import compare_all
from npuci.history.points import Points
from npuci.results.findings import Drift, Onset, Shift
from npuci.results.measurements import WorstError
from npuci.results.model import Assessment, JobResult, Reference, Status

_NOT_COMPARED = "Speed was not compared: the base has none of these timings."


def assess(job: JobResult, baseline: Baseline, settings: Performance, points: Points | None = None) -> JobResult:
    """The job with its assessment, and failed if it is too slow. An earlier assessment is replaced.

    `points` are the job's own, where the caller has them already.
    """
    job = _unassessed(job)
    if job.status is Status.CANCELLED:
        return replace(job, assessment=Assessment())
    points = points or Points.of(job)
    shifts, less_precise = _compare_figures(job, points, baseline, settings)
    slower = [shift for shift in shifts if shift.slower and not acceptance(job, shift)]

    notes: tuple[str, ...] = ()
    too_slow = job.status is Status.PASSED and bool(slower) and slowdown_fails(job, settings)
    if too_slow:
        job = replace(job, status=Status.FAILED, message=describe_slowdown(job, slower, settings))
    elif job.status is Status.PASSED and slower:
        notes = (describe_slowdown(job, slower, settings),)
    elif job.status is Status.PASSED and job.compared and points.spreads and not shifts:
        notes = (_NOT_COMPARED,)
    notes += tuple(describe_accepted(job, [shift for shift in shifts if shift.slower]))
    if job.status is Status.PASSED and (job.compared or not (job.reused or baseline.run.baseline)):
        notes += tuple(describe_noise(job, shifts, points, baseline.long_past[-LOOK_BACK:], settings.sensitivity))
    notes += tuple(unmatched_entries(job))

    last = baseline.last
    notes += tuple(compare_all(job.evidence, last.job.evidence if last else {}))
    error_of_base = worst_error(job.base_cases)  # of its benchmarks, which need not check any
    assessment = Assessment(
        reference=Reference(last.info.id, last.info.commit, last.job.place) if last else None,
        failing_since=_onset(job, baseline, too_slow=too_slow),
        tests_failing_since=dict(baseline.failing_tests),
        shifts=tuple(shifts),
        drifts=tuple(less_precise),
        error_before=baseline.last_error if error_of_base == WorstError() else error_of_base,
        too_slow=too_slow,
        notes=notes,
    )
    crept = creeping(points, baseline.long_past, settings.sensitivity)
    assessment = replace(assessment, findings=find(job, assessment, baseline, crept))
    return replace(job, notes=job.notes + notes, assessment=assessment)


def _unassessed(job: JobResult) -> JobResult:
    """The job as it was before `assess` saw it."""
    if job.assessment is None:
        return job
    if job.assessment.too_slow:
        job = replace(job, status=Status.PASSED, message="")
    own_notes = tuple(note for note in job.notes if note not in job.assessed.notes)
    return replace(job, notes=own_notes, assessment=None)


def _compare_figures(
    job: JobResult, points: Points, baseline: Baseline, settings: Performance
) -> tuple[Sequence[Shift], Sequence[Drift]]:
    last = baseline.last.job if baseline.last else None
    is_repeat = job.reused and baseline.run.baseline and not job.compared
    if is_repeat and last and last.inputs == job.inputs and not last.compared:
        # Nothing was measured, so what main's last run found in these very figures still holds.
        return last.assessed.shifts, last.assessed.drifts
    less_precise = drifts(points.shares, [each.shares for each in baseline.figures[0]]) if baseline.figures else []
    if job.compared:
        return shifts_from_base(job, settings.sensitivity), less_precise
    return shifts_from_history(points, baseline.figures, settings.sensitivity), less_precise


def _onset_of_tests(job: JobResult, baseline: Baseline) -> Onset | None:
    """Where main began to fail the tests that fail this job, if it fails them all. Main may excuse them."""
    bad = [case.id for case in job.cases if case.bad]
    if not bad or any(test not in baseline.failing_tests for test in bad):
        return None
    return min((baseline.failing_tests[test] for test in bad), key=lambda onset: onset.started)


def _onset(job: JobResult, baseline: Baseline, *, too_slow: bool) -> Onset | None:
    """Where main's failure of the job began, which may be with this very result."""
    if outweighing := baseline.outweighed_by:
        return outweighing.assessment.failing_since
    if job.status is Status.ERROR and baseline.run.baseline:
        return baseline.onset  # which a run with no verdict does not end
    if not job.at_fault or is_own_failure(job, baseline):
        return None
    onset, last = baseline.onset or _onset_of_tests(job, baseline), baseline.last
    if last and last.job.assessed.too_slow and not too_slow:
        onset = None
    if not baseline.run.baseline:
        return onset
    onset = onset or Onset(baseline.run.commit, baseline.run.started)
    if job.diagnosis and job.diagnosis.commits:
        return replace(onset, culprits=job.diagnosis.commits)
    return onset
