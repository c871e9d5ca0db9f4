"""Turns an op's trends into the data of its charts."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from typing import Any

from npuci.analysis.trends import Trends
from npuci.report.dashboard.formats import origin

MAX_SUBJECT = 100


def chart_data(trends: Trends, names: Mapping[str, str]) -> dict[str, Any]:
    """Gather what the browser needs to read `packed_points`, and what to mark in the charts."""
    runs = {run: number for number, run in enumerate(trends.runs)}
    setups = {setup: number for number, setup in enumerate(dict.fromkeys(row.setup for row in trends.rows))}
    return {
        "runs": [
            {
                "started": info.started,
                "commit": info.commit[:7],
                "subject": info.subject[:MAX_SUBJECT],
                "origin": origin(info),
            }
            for info in trends.runs.values()
        ],
        "setups": [json.loads(setup) for setup in setups],
        "layouts": {
            number: {"timings": layout.timings, "shares": layout.shares} for number, layout in trends.layouts.items()
        },
        "names": [(test, names[test]) for test in sorted(trends.timed_tests | trends.checked_tests)],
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


def packed_points(trends: Trends) -> str:
    """Join every run's figures as history packs them, in base64."""
    return base64.b64encode(b"".join(row.points or b"" for row in trends.rows)).decode()
