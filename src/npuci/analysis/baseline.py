"""Chooses, from the history, what a result is compared with."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from npuci.analysis.news import is_outranked
from npuci.analysis.speed import is_timed_on_card
from npuci.history.points import Points, setup_of
from npuci.history.queries import Queries
from npuci.history.records import Lane, ListedResult, Series, StoredResult
from npuci.results.diagnosis import Cause
from npuci.results.findings import Onset
from npuci.results.measurements import WorstError
from npuci.results.model import JobResult, RunInfo

LOOK_BACK = 10  # runs
LONG_LOOK_BACK = 60  # for slowdowns that add up


@dataclass(frozen=True)
class Baseline:
    """What main's earlier runs say of one job, as the run `run` sees them."""

    run: RunInfo
    last: StoredResult | None = None  # main's last verdict, without its measurements; for a nightly, the last night's
    last_error: WorstError = field(default_factory=WorstError)
    figures: tuple[list[Points], ...] = ()  # each list is oldest first: a nightly has the nights', then all of main's
    onset: Onset | None = None  # where main's present failure began
    failing_tests: Mapping[str, Onset] = field(default_factory=dict)  # the same, for the tests that this job fails
    flaky: tuple[bool, ...] = ()  # for each of main's last verdicts
    long_past: Sequence[Points] = ()  # main's figures, oldest first, if a card has timed the job


def is_own_failure(job: JobResult, baseline: Baseline) -> bool:
    """Whether a branch fails the job in another way than main does: at another step, or only in other tests."""
    if baseline.run.baseline or not baseline.last or baseline.last.job.ok:
        return False
    bad = {case.id for case in job.cases if case.bad}
    in_other_tests = (
        bool(bad) and any(case.bad for case in baseline.last.job.cases) and bad.isdisjoint(baseline.failing_tests)
    )
    return in_other_tests or job.status is not baseline.last.job.status


def read_baseline(job: JobResult, run: RunInfo, history: Queries) -> Baseline:
    """Read the job's baseline from runs that started before `run`, so storing `run` does not change it."""
    series = Series.of(job)
    on_main = history.last_verdict(series, Lane.MAIN, run.started)
    if on_main is None or (not on_main.ok and is_outranked(on_main, _on_own_device(series, run, history))):
        return Baseline(run)
    last = _last_night(series, run, history) if run.kind == "nightly" else on_main
    if last and job.at_fault and not last.ok:
        last = _mended_since(last, run, history) or last
    failed = [case.id for case in job.cases if case.failed]
    first_failures = history.failing_since(series, failed, run.started)
    return Baseline(
        run,
        last=history.result(last.id, measurements=False) if last else None,
        last_error=last.synopsis.error if last else WorstError(),
        figures=_figures(job, run, history),
        onset=None if job.ok else _onset(on_main, history.last_verdict(series, Lane.NIGHTLY, run.started)),
        failing_tests={test: Onset(info.commit, info.started) for test, info in first_failures.items()},
        flaky=tuple(history.flakiness(series, run.started, LOOK_BACK)),
        long_past=figures_on_main(job, history, LONG_LOOK_BACK, run.started) if is_timed_on_card(job) else (),
    )


def figures_on_main(job: JobResult, history: Queries, runs: int, before: float = math.inf) -> list[Points]:
    """Return the figures of main's last runs, oldest first, with the timings that the job's can be compared with."""
    return history.points(history.last_measured(Series.of(job), Lane.MAIN, before, runs), setup_of(job))


def _last_night(series: Series, run: RunInfo, history: Queries) -> ListedResult | None:
    """The last night's verdict, or else main's. An interrupted night's failures had no follow-up, and stay new."""
    night = history.last_verdict(series, Lane.NIGHTLY, run.started, skip_unfinished_nights=True)
    return night or history.last_verdict(series, Lane.MAIN, run.started, skip_unfinished_nights=True)


def _on_own_device(series: Series, run: RunInfo, history: Queries) -> ListedResult | None:
    return history.last_verdict(series._replace(emulated=False), Lane.MAIN, run.started)


def _mended_since(failure: ListedResult, run: RunInfo, history: Queries) -> ListedResult | None:
    """Main's last pass after a night's failure, unless a run by day could not have shown that failure."""
    passed = history.last_pass(failure.series, run.started)
    if not passed or passed.info.started <= failure.info.started:
        return None
    # Only the night on which it began has looked for the cause.
    began = (failure.assessment.failing_since or failure.info).started
    first = history.last_verdict(failure.series, Lane.NIGHTLY, math.nextafter(began, math.inf)) or failure
    diagnosis = history.result(first.id, measurements=False).job.diagnosis
    cause = diagnosis.cause if diagnosis and not first.ok else None
    if cause is Cause.ENVIRONMENT:
        return None if history.result(passed.id, measurements=False).job.reused else passed
    return None if cause is Cause.BLIND_SPOT else passed


def _figures(job: JobResult, run: RunInfo, history: Queries) -> tuple[list[Points], ...]:
    """Main's last figures. A nightly also gets the last nights', to report a slowdown that a run by day saw first."""
    lanes = (Lane.NIGHTLY, Lane.MAIN) if run.kind == "nightly" else (Lane.MAIN,)
    results = (tuple(history.last_measured(Series.of(job), lane, run.started, LOOK_BACK)) for lane in lanes)
    return tuple(history.points(ids, setup_of(job)) for ids in dict.fromkeys(results) if ids)


def _onset(on_main: ListedResult, night: ListedResult | None) -> Onset | None:
    """Where main's failure began, as its last result says. The night may have found the culprit since."""
    if on_main.ok:
        return None
    onset = on_main.assessment.failing_since or Onset(on_main.info.commit, on_main.info.started)
    of_night = night.assessment.failing_since if night else None
    if of_night and of_night.started == onset.started and not onset.culprits:
        return replace(onset, culprits=of_night.culprits)
    return onset
