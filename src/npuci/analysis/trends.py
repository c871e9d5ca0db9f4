"""Reads a job's figures over time from the history, and finds where its timings on main changed level."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from npuci.analysis.levels import is_flat, level_changes
from npuci.evidence.slowdown import Sensitivity, Spread
from npuci.history.points import SPREAD, PointLayout
from npuci.history.queries import Queries
from npuci.history.records import Lane, Series, TrendRow
from npuci.results.model import JobId, RunInfo

# Each lane has its own allowance, so that pull requests do not push out the nights.
TREND_RUNS = {Lane.NIGHTLY: 90, Lane.MAIN: 90, Lane.ANY: 15}


@dataclass(frozen=True, slots=True)
class Trend:
    """An op's results on one target, oldest first. Emulated ones make a trend of their own."""

    op: str
    target: str
    emulated: bool
    rows: list[TrendRow]

    @classmethod
    def read(cls, series: Series, history: Queries) -> Trend:
        rows = [row for lane, limit in TREND_RUNS.items() for row in history.trend(series, lane, limit)]
        return cls(*series, sorted(rows, key=lambda row: row.started))

    @property
    def job(self) -> JobId:
        return JobId(self.op, self.target)

    @property
    def name(self) -> str:
        return f"{self.target} (emulated)" if self.emulated else self.target

    @property
    def measured(self) -> list[TrendRow]:
        return [row for row in self.rows if row.points]


@dataclass(frozen=True, slots=True)
class TimingChange:
    """A change of level in one test's timings on main."""

    trend: Trend
    test: str
    before: float  # microseconds
    after: float
    last_before: RunInfo
    first_after: RunInfo
    is_current: bool  # no other change has followed it

    @property
    def ratio(self) -> float:
        return self.after / self.before


class _SeriesKey(NamedTuple):
    """Timings are compared only where all of these are equal."""

    test: str
    clock: str
    setup: str


class Trends:
    """All of an op's trends, with the runs and layouts that they refer to, and their changes of level."""

    def __init__(self, trends: Sequence[Trend], history: Queries, sensitivity: Sensitivity) -> None:
        self.trends = trends
        self.rows = [row for trend in trends for row in trend.measured]
        self.runs = {row.run: history.info(row.run) for row in self.rows}
        layout_ids = dict.fromkeys(row.layout for row in self.rows)
        self.layouts: dict[int | None, PointLayout] = {
            number: history.layout(number) for number in layout_ids if number
        }
        self.timed_tests = {test for layout in self.layouts.values() for test, _ in layout.timings}
        self.checked_tests = {test for layout in self.layouts.values() for test in layout.shares}
        changes = [change for trend in trends for change in self._changes(trend, sensitivity)]
        self.changes = sorted(changes, key=_worst_first)

    def _changes(self, trend: Trend, sensitivity: Sensitivity) -> Iterator[TimingChange]:
        on_main = [row for row in trend.measured if row.lane]
        positions = {
            number: {(test, clock): position for position, (test, clock) in enumerate(layout.timings)}
            for number, layout in self.layouts.items()
        }
        for key, medians in self._medians(on_main).items():
            if is_flat(medians, sensitivity):
                continue
            runs, series = [], []
            for row in on_main:
                position = positions[row.layout].get((key.test, key.clock))
                if row.setup == key.setup and position is not None:
                    runs.append(self.runs[row.run])
                    series.append(Spread(*SPREAD.unpack_from(row.points or b"", position * SPREAD.size)))
            changes = level_changes(series, key.clock, sensitivity)
            for change in changes:
                last_before, first_after = runs[change.index - 1 : change.index + 1]
                is_current = change is changes[-1]
                yield TimingChange(trend, key.test, change.before, change.after, last_before, first_after, is_current)

    def _medians(self, rows: Sequence[TrendRow]) -> dict[_SeriesKey, list[float]]:
        """Each series' medians, in no order. They are read in bulk, since a large nightly has ten million."""
        alike: dict[tuple[int | None, str], list[bytes]] = defaultdict(list)
        for row in rows:
            alike[row.layout, row.setup].append(row.points or b"")
        medians: dict[_SeriesKey, list[float]] = defaultdict(list)
        for (layout, setup), packed in alike.items():
            timings = self.layouts[layout].timings
            only_medians = struct.Struct("<" + f"f{SPREAD.size - 4}x" * len(timings))
            by_test = zip(*map(only_medians.unpack_from, packed), strict=True)
            for (test, clock), values in zip(timings, by_test, strict=True):
                medians[_SeriesKey(test, clock, setup)] += values
        return medians


def _worst_first(change: TimingChange) -> tuple[bool, float]:
    """Slowdowns before speedups, and of each the largest first."""
    return change.ratio < 1, -max(change.ratio, 1 / change.ratio)
