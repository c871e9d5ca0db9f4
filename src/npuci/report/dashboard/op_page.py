"""What an op's page shows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markupsafe import Markup

from npuci.analysis.blame import Blame
from npuci.analysis.trends import Trend, Trends
from npuci.config.variants import SEPARATOR
from npuci.evidence.coverage import COVERAGE
from npuci.evidence.slowdown import Sensitivity
from npuci.history.queries import Queries
from npuci.history.records import Series, TrendRow
from npuci.report.dashboard.grid import Grid, GridEntry
from npuci.report.dashboard.heatmap import Heatmap, heatmap_of
from npuci.report.dashboard.names import short_names
from npuci.report.dashboard.result import ResultView
from npuci.report.dashboard.table import TableLine, lines_of, table_context
from npuci.report.dashboard.trends import latency_data, latency_frame, margin_chart, packed_timings
from npuci.results.model import RunInfo

RECENT_RUNS = 30


@dataclass(frozen=True, slots=True)
class Panel:
    """One column of the page: a result on one target."""

    entry: GridEntry
    view: ResultView
    lines: dict[str, TableLine]
    heatmap: Heatmap
    recent: list[TrendRow]  # the results that led up to this one
    coverage_trend: list[tuple[RunInfo, float]]  # the share of lines that ran, in those of `recent` that measured it


def op_context(op: str, grid: Grid, history: Queries, reports: Path, sensitivity: Sensitivity) -> dict[str, Any]:
    """The variables of op.html."""
    entries, blame = grid.entries[op], Blame(history)
    by_target: dict[Series, Trend] = {}
    panels = []
    for entry in entries:
        if result := entry.result:
            if result.series not in by_target:
                by_target[result.series] = Trend.read(result.series, history)
            view = ResultView.of(history.result(result.id), reports, blame)
            panels.append(_panel(entry, view, by_target[result.series], history))
    trends = Trends(list(by_target.values()), history, sensitivity)
    cases = {case.id for panel in panels for case in panel.view.job.cases}
    tests = {test for panel in panels for test in panel.lines}
    names = short_names(cases | tests | trends.timed_tests | trends.checked_tests)
    return {
        "op": op,
        "variants": list(_variants(op, grid)),
        "panels": panels,
        "waiting": [entry for entry in entries if not entry.result],
        "two_views": any(entry.css for entry in entries) and any("main" in panel.entry.views for panel in panels),
        **table_context([(panel.entry.css, panel.lines) for panel in panels]),
        "names": names,
        "trends": trends,
        "blame": blame,
        "run_info": history.info,
        "latency_frame": Markup(latency_frame(trends)) if trends.timed_tests else None,
        "latency_data": latency_data(trends, names),
        "packed_timings": Markup(packed_timings(trends)),
        "margin_chart": margin_chart(trends, names) if trends.checked_tests else None,
    }


def _variants(op: str, grid: Grid) -> Iterator[tuple[str, str]]:
    """Yield the page and the name of each variant of the same op, if this is the page of one."""
    family, is_variant, _ = op.partition(SEPARATOR)
    for other, entries in grid.entries.items() if is_variant else ():
        if other.startswith(family + SEPARATOR) and any(entry.result for entry in entries):
            yield other, other.partition(SEPARATOR)[2]


def _panel(entry: GridEntry, view: ResultView, trend: Trend, history: Queries) -> Panel:
    lines = lines_of(view.job)
    earlier = [row for row in trend.rows if row.started <= view.info.started]
    if view.info.baseline:
        earlier = [row for row in earlier if row.lane]
    heatmap = heatmap_of({test: line.accuracy for test, line in lines.items() if line.accuracy})
    recent = earlier[-RECENT_RUNS:]
    past = history.evidence(Series.of(view.job), [row.run for row in recent]) if view.coverage else {}
    shares = [(history.info(row.run), each.share) for row in recent if (each := COVERAGE.of(past.get(row.run, {})))]
    return Panel(entry, view, lines, heatmap, recent, shares)
