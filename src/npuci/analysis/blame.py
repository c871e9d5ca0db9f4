"""Finds the commit of main at which a job began to fail or changed its speed, or else the range that holds it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

from npuci.analysis.trends import Trend, Trends
from npuci.evidence.slowdown import Sensitivity
from npuci.history.queries import Queries
from npuci.history.records import Lane, ListedResult, Series
from npuci.results.findings import Onset
from npuci.results.model import JobId, RunInfo, Status


@dataclass(frozen=True, slots=True)
class Suspects:
    """The commits that may be to blame. One alone is named only where no other can be."""

    last: str
    subject: str = ""  # of `last`, if it is the only one
    after: str = ""  # the commit before them, if there are several
    first: str = ""  # in place of `after`, where a bisection has listed them
    is_certain: bool = False  # `last` is the only one
    same_files: bool = False  # none of them changed the job's files


class Blame:
    """Works from main's runs alone, since pages are drawn without the repo."""

    def __init__(self, history: Queries) -> None:
        self._history = history
        self._inputs = cache(self._read_inputs)
        self.between = cache(self._between)

    def of_onset(self, series: Series, onset: Onset) -> Suspects:
        """Return what a bisection blamed for a failure, or else what came between the last run without it and it."""
        if len(onset.culprits) == 1:
            return Suspects(onset.blamed, onset.culprits[0].subject, is_certain=True)
        if onset.culprits:
            return Suspects(onset.culprits[-1].id, first=onset.blamed)
        bad = self._history.last_verdict(series, Lane.MAIN, math.nextafter(onset.started, math.inf))
        good = self._history.last_verdict(series, Lane.MAIN, onset.started)
        if good and good.status not in (Status.PASSED, Status.FAILED):  # so its tests did not run
            good = self._history.last_pass(series, onset.started)
        if not (good and bad and bad.info.started == onset.started):
            return Suspects(onset.commit)
        return self.between(series.job, good.info, bad.info)

    def of_slowdown(self, result: ListedResult, sensitivity: Sensitivity) -> Suspects | None:
        """Return the suspects of the last change of level in the timing that slowed most, as its chart marks it."""
        test = next((shift.test for shift in result.assessment.shifts if shift.slower), None)
        changes = Trends([Trend.read(result.series, self._history)], self._history, sensitivity).changes
        slower = [c for c in changes if c.test == test and c.ratio > 1 and c.first_after.started <= result.info.started]
        last = max(slower, key=lambda change: change.first_after.started, default=None)
        return self.between(result.series.job, last.last_before, last.first_after) if last else None

    def _between(self, job: JobId, good: RunInfo, bad: RunInfo) -> Suspects:
        """Narrow the commits between two of main's runs to those that may have changed the job's files."""
        commit, digests = good.commit, {self._inputs(job, good.id)}  # a nightly's differs from a push's
        after, last = "", None
        for run in (*self._history.main_between(good.started, bad.started), bad):
            inputs = self._inputs(job, run.id)
            was_not_selected = inputs is None and run.base == commit and not run.partial
            if not (run.commit == commit or was_not_selected or (inputs and inputs in digests)):
                after, last, digests = after or commit, run, set()
            commit = run.commit
            digests.add(inputs)
        if last is None:
            return Suspects(bad.commit, after=good.commit if good.commit != bad.commit else "", same_files=True)
        if last.parent == after:
            return Suspects(last.commit, last.subject, is_certain=True)
        return Suspects(last.commit, after=after)

    def _read_inputs(self, job: JobId, run: str) -> str | None:
        """Return the digest of the job's files in a run: empty if it is not known, and None if the job did not run."""
        listed = self._history.listed(run, job)
        return self._history.result(listed.id, measurements=False).job.inputs if listed else None
