"""What an op's page shows."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from npuci.analysis.trends import Trend, Trends
from npuci.evidence.coverage import COVERAGE, Coverage
from npuci.evidence.generated import GENERATED, GeneratedCases
from npuci.evidence.slowdown import Sensitivity
from npuci.evidence.sorts import describe_all
from npuci.files import is_plain_relative
from npuci.history.queries import Queries
from npuci.history.records import Series, StoredResult, TrendRow
from npuci.report.dashboard.grid import GridEntry
from npuci.report.dashboard.heatmap import Heatmap, heatmap_of
from npuci.report.dashboard.names import short_names
from npuci.report.dashboard.table import TableLine, lines_of, table_context
from npuci.report.dashboard.trends import chart_data, packed_points
from npuci.results.model import RunInfo

RECENT_RUNS = 30


@dataclass(frozen=True, slots=True)
class Panel:
    """One column of the page: a result on one target."""

    entry: GridEntry
    recorded: StoredResult
    lines: dict[str, TableLine]
    heatmap: Heatmap
    logs: list[tuple[str, str]]  # the name and address of those that still exist
    recent: list[TrendRow]  # the results that led up to this one
    coverage: Coverage | None
    coverage_trend: list[tuple[RunInfo, float]]  # the share of lines that ran, in those of `recent` that measured it
    generated: GeneratedCases | None


def op_context(
    op: str, entries: list[GridEntry], history: Queries, reports: Path, sensitivity: Sensitivity
) -> dict[str, Any]:
    """The variables of op.html."""
    by_target: dict[Series, Trend] = {}
    panels = []
    for entry in entries:
        if result := entry.result:
            if result.series not in by_target:
                by_target[result.series] = Trend.read(result.series, history)
            panels.append(_panel(entry, history.result(result.id), by_target[result.series], history, reports))
    trends = Trends(list(by_target.values()), history, sensitivity)
    tests = {test for panel in panels for test in panel.lines}
    tests |= {case.id for panel in panels for case in panel.recorded.job.cases}
    names = short_names(tests | trends.timed_tests | trends.checked_tests)
    return {
        "op": op,
        "panels": panels,
        "waiting": [entry for entry in entries if not entry.result],
        "two_views": any(entry.css for entry in entries) and any("main" in panel.entry.views for panel in panels),
        **table_context([(panel.entry.css, panel.lines) for panel in panels]),
        "names": names,
        "describe_evidence": describe_all,
        "trends": trends,
        "run_info": history.info,
        "chart_data": chart_data(trends, names),
        "packed_points": Markup(packed_points(trends)),
    }


def _panel(entry: GridEntry, recorded: StoredResult, trend: Trend, history: Queries, reports: Path) -> Panel:
    lines = lines_of(recorded.job)
    logs = [
        (name, quote(os.fsencode(path)))
        for name, path in recorded.job.logs
        if is_plain_relative(path) and (reports / path).exists()
    ]
    earlier = [row for row in trend.rows if row.started <= recorded.info.started]
    if recorded.info.baseline:
        earlier = [row for row in earlier if row.lane]
    heatmap = heatmap_of({test: line.accuracy for test, line in lines.items() if line.accuracy})
    recent, evidence = earlier[-RECENT_RUNS:], recorded.job.evidence
    coverage = COVERAGE.of(evidence)
    past = history.evidence(Series.of(recorded.job), [row.run for row in recent]) if coverage else {}
    shares = [(history.info(row.run), each.share) for row in recent if (each := COVERAGE.of(past.get(row.run, {})))]
    return Panel(entry, recorded, lines, heatmap, logs, recent, coverage, shares, GENERATED.of(evidence))
