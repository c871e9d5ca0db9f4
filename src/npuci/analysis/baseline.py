"""Chooses, from the history, what a result is compared with."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from npuci.analysis.speed import is_timed_on_card
from npuci.analysis.standing import Standing
from npuci.history.points import Points, setup_of
from npuci.history.queries import Queries
from npuci.history.records import Lane, ListedResult, Series, StoredResult
from npuci.results.findings import Onset
from npuci.results.measurements import WorstError
from npuci.results.model import JobResult, RunInfo

LOOK_BACK = 10  # runs
LONG_LOOK_BACK = 60  # for slowdowns that add up


@dataclass(frozen=True)
class Baseline:
    """What main's earlier runs say of one job, as the run `run` sees them."""

    run: RunInfo
    last: StoredResult | None = None  # main's deciding one, without measurements; for a nightly, the last night's
    last_error: WorstError = field(default_factory=WorstError)
    figures: tuple[list[Points], ...] = ()  # each list is oldest first: a nightly has the nights', then all of main's
    onset: Onset | None = None  # where main's present failure began
    failing_tests: Mapping[str, Onset] = field(default_factory=dict)  # the same, for the tests that this job fails
    flaky: tuple[bool, ...] = ()  # for each of main's last verdicts
    long_past: Sequence[Points] = ()  # main's figures, oldest first, if a card has timed the job
    outweighed_by: ListedResult | None = None  # of a result of main: the earlier one that still decides


def is_own_failure(job: JobResult, baseline: Baseline) -> bool:
    """Whether a branch fails the job in another way than main does: at another step, or only in other tests."""
    if baseline.run.baseline or not baseline.last or baseline.last.job.ok:
        return False
    bad = {case.id for case in job.cases if case.bad}
    in_other_tests = (
        bool(bad) and any(case.bad for case in baseline.last.job.cases) and bad.isdisjoint(baseline.failing_tests)
    )
    return in_other_tests or job.status is not baseline.last.job.status


def read_baseline(job: JobResult, run: RunInfo, history: Queries, standing: Standing) -> Baseline:
    """Read the job's baseline from runs that started before `run`, so storing `run` does not change it."""
    series, on_main = Series.of(job), standing.result
    onset = _onset(on_main, run, history)
    if on_main and on_main.series != series and (on_main.ok or not job.at_fault):
        # A card's result decides. The emulator's cases and figures are still compared only with its own.
        own = history.last_verdict(series, Lane.MAIN, run.started)
        on_main = own if own and own.ok else None
    if on_main is None:
        return Baseline(run, onset=onset)
    last = _last_night(series, run, history) if run.kind == "nightly" else on_main
    if last and job.at_fault and not last.ok and not (onset and onset.started <= last.info.started):
        last = history.last_pass(series, onset.started if onset else run.started)  # main has passed since that night
    failed = [case.id for case in job.cases if case.failed]
    first_failures = history.failing_since(series, failed, run.started)
    return Baseline(
        run,
        last=history.result(last.id, measurements=False) if last else None,
        last_error=last.synopsis.error if last else WorstError(),
        figures=_figures(job, run, history),
        onset=onset,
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


def _figures(job: JobResult, run: RunInfo, history: Queries) -> tuple[list[Points], ...]:
    """Main's last figures. A nightly also gets the last nights', to report a slowdown that a run by day saw first."""
    lanes = (Lane.NIGHTLY, Lane.MAIN) if run.kind == "nightly" else (Lane.MAIN,)
    results = (tuple(history.last_measured(Series.of(job), lane, run.started, LOOK_BACK)) for lane in lanes)
    return tuple(history.points(ids, setup_of(job)) for ids in dict.fromkeys(results) if ids)


def _onset(on_main: ListedResult | None, run: RunInfo, history: Queries) -> Onset | None:
    """Where main's failure began, as the result that decides says. The night may have found the culprit since."""
    if not on_main or on_main.ok:
        return None
    night = history.last_verdict(on_main.series, Lane.NIGHTLY, run.started)
    onset = on_main.assessment.failing_since or Onset(on_main.info.commit, on_main.info.started)
    of_night = night.assessment.failing_since if night else None
    if of_night and of_night.started == onset.started and not onset.culprits:
        return replace(onset, culprits=of_night.culprits)
    return onset
