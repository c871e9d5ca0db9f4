"""Turns an op's trends into its charts.

A large nightly has 100,000 series of timings. So only the axes of the latency charts are drawn here, and the page's
script puts the line of the test that the reader picks between them.
"""

from __future__ import annotations

import base64
import json
import struct
from collections.abc import Mapping
from typing import Any

from npuci.analysis.trends import Trend, Trends
from npuci.history.points import SPREAD
from npuci.history.records import TrendRow
from npuci.report.dashboard.charts import Extent, Mark, Plot
from npuci.report.dashboard.formats import describe_run, origin, percent

_CEILING = 1.15  # larger shares of the allowed error are drawn here
_GRID_LINES = 5


def latency_frame(trends: Trends) -> Plot:
    """Return the empty chart that all targets use. The script labels its lines."""
    dates = Extent.of_dates([row.started for row in trends.rows if trends.layouts[row.layout].timings])
    return Plot("Latency, run by run", dates, Extent(0, _GRID_LINES - 1, range(_GRID_LINES), lambda _: ""))


def margin_chart(trends: Trends, names: Mapping[str, str]) -> Plot:
    """Return the chart of each run's worst error: main's as a line, and other runs' as hollow dots."""
    dates = Extent.of_dates([row.started for row in trends.rows if trends.layouts[row.layout].shares])
    plot = Plot("The worst error, run by run", dates, Extent(-0.04, 1.2, (0, 0.25, 0.5, 0.75, 1), "{:.0%}".format))
    plot.rule(1, "limit", "limit")
    for number, trend in enumerate(trends.trends):
        rows = [row for row in trend.measured if trends.layouts[row.layout].shares]
        if on_main := [_worst(row, trend, trends, names) for row in rows if row.lane]:
            plot.line(on_main, f"trend-{number % 4}")
            plot.dots(on_main, f"trend-{number % 4}")
        if others := [_worst(row, trend, trends, names) for row in rows if not row.lane]:
            plot.dots(others, f"trend-{number % 4} hollow only-latest")
    return plot


def _worst(row: TrendRow, trend: Trend, trends: Trends, names: Mapping[str, str]) -> Mark:
    layout = trends.layouts[row.layout]
    shares = struct.unpack_from(f"<{len(layout.shares)}f", row.points or b"", SPREAD.size * len(layout.timings))
    worst = max(shares)
    test, share = names[layout.shares[shares.index(worst)]], percent(float(f"{worst:.7g}"))  # as a 32-bit float holds
    text = f"{share} {test} on {trend.name}\n{describe_run(trends.runs[row.run])}"
    return Mark(row.started, min(worst, _CEILING), text)


def latency_data(trends: Trends, names: Mapping[str, str]) -> dict[str, Any]:
    """Gather what the browser needs to read `packed_timings`, and what to mark in the charts."""
    runs = {run: number for number, run in enumerate(trends.runs)}
    setups = {setup: number for number, setup in enumerate(dict.fromkeys(row.setup for row in trends.rows))}
    return {
        "runs": [
            {"started": info.started, "commit": info.commit[:7], "origin": origin(info), "text": describe_run(info)}
            for info in trends.runs.values()
        ],
        "setups": [json.loads(setup) for setup in setups],
        "layouts": {number: layout.timings for number, layout in trends.layouts.items()},
        "names": [(test, names[test]) for test in sorted(trends.timed_tests)],
        "firstTest": trends.changes[0].test if trends.changes else None,
        "trends": [
            {
                "name": trend.name,
                "emulated": trend.emulated,
                "rows": [[runs[row.run], row.lane, setups[row.setup], row.layout] for row in trend.measured],
                "changes": [
                    {"test": change.test, "run": runs[change.first_after.id], "ratio": change.ratio}
                    for change in trends.changes
                    if change.trend is trend
                ],
            }
            for trend in trends.trends
        ],
    }


def packed_timings(trends: Trends) -> str:
    """Join every run's timings as history packs them, in base64."""
    packed = ((row.points or b"")[: SPREAD.size * len(trends.layouts[row.layout].timings)] for row in trends.rows)
    return base64.b64encode(b"".join(packed)).decode()
