"""The index's account of card time, and its timelines."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from npuci.history.queries import Queries
from npuci.history.records import Saving, StoredRun, StoredSpan
from npuci.report.dashboard.charts import Extent, Mark, Plot
from npuci.report.dashboard.formats import describe_run, duration
from npuci.results.model import JobId, RunInfo

USAGE_RUNS = 300
USAGE_DAYS = 14
_COLUMNS = 40  # the last runs, in the chart
_LABELLED_SPANS = 300
_ROW_PIXELS = 44


class RunUsage(NamedTuple):
    """The seconds that one run's tests took, and those that it saved."""

    info: RunInfo
    used: float
    saved: Saving


@dataclass(frozen=True, slots=True)
class Usage:
    """The seconds that recent runs' tests took, and those that were saved."""

    on_card: bool  # or else no card was involved, and this is time on hosts
    since: str
    used: float
    saved: float
    runs: list[RunUsage]  # oldest first
    by_op: list[tuple[str, float]]  # the most first
    by_card: list[tuple[str, float]]

    @property
    def chart(self) -> Plot:
        """Return a column for each run. Its parts are drawn over each other, the highest first."""
        runs = self.runs[-_COLUMNS:]
        tops = {
            "unselected": [run.used + run.saved.reused + run.saved.unselected for run in runs],
            "reused": [run.used + run.saved.reused for run in runs],
            "used": [run.used for run in runs],
        }
        texts = [
            f"{duration(used)} used, {duration(saved.reused)} reused, {duration(saved.unselected)} not selected\n"
            + describe_run(info)
            for info, used, saved in runs
        ]
        across = Extent(-0.6, max(len(runs), 8) - 0.4)
        plot = Plot("Time by run, oldest first", across, Extent.of_duration(max(tops["unselected"])), 140)
        for css, heights in tops.items():
            plot.columns(list(map(Mark, range(len(runs)), heights, texts)), css)
        return plot


def read_usage(history: Queries) -> Usage | None:
    """Card time, or where no card was involved the time that tests took on hosts. None if no test ran."""
    runs = history.runs(limit=USAGE_RUNS)
    recent = [run for run in reversed(runs) if run.info.started >= runs[0].info.started - USAGE_DAYS * 86400]
    return _usage(history, recent, on_card=True) or _usage(history, recent, on_card=False)


def read_timelines(history: Queries) -> list[tuple[RunInfo, Plot]]:
    """The attempts of the last run in which a step ran, and then those of the last such nightly."""
    runs = dict.fromkeys(filter(None, (history.last_busy_run(), history.last_busy_run(kind="nightly"))))
    return [(info, _timeline(info, history.attempts(info.id))) for info in runs]


def _timeline(info: RunInfo, spans: Sequence[StoredSpan]) -> Plot:
    """Draw a row for each runner. A bar's colour goes by how that attempt ended, and not by how its job did."""
    runners = sorted({span.runner for span in spans}, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name))
    rows = {runner: row + 0.45 for row, runner in enumerate(runners)}
    zero = min(info.started, spans[0].start)
    across = Extent.of_duration(max(span.end for span in spans) - zero)
    plot = Plot("Steps by runner", across, Extent(len(rows), 0), _ROW_PIXELS * len(rows))
    for runner, row in rows.items():
        plot.rule(row, runner, "runner")
    for op, target, step, runner, start, end, status in spans:
        css = {"passed": step, "cancelled": status}.get(status, "failed")
        label = f"{'✕ ' * (css == 'failed')}{op}" if len(spans) <= _LABELLED_SPANS else ""
        text = f"{JobId(op, target)}\n{step} {status}, {duration(end - start)}"
        plot.bar(Mark(start - zero, rows[runner], text), end - zero, label, css)
    return plot


def _usage(history: Queries, runs: Sequence[StoredRun], *, on_card: bool) -> Usage | None:
    ids = [run.info.id for run in runs]
    used = dict(history.seconds_testing(ids, "run", on_card=on_card))
    bars = []
    for run in runs:
        saving = Saving()
        if run.ending:
            saving = run.ending.saved_on_cards if on_card else run.ending.saved_on_hosts
        if used.get(run.info.id) or saving != Saving():
            bars.append(RunUsage(run.info, used.get(run.info.id, 0.0), saving))
    if not bars:
        return None
    by_card: Counter[str] = Counter()
    for runner, card, spent in history.seconds_testing(ids, "runner, card", on_card=True) if on_card else ():
        host = runner.partition("/")[0]
        by_card[f"{host} card {card}" if card else runner] += spent
    return Usage(
        on_card,
        since=time.strftime("%Y-%m-%d", time.gmtime(bars[0].info.started)),
        used=sum(used.values()),
        saved=sum(bar.saved.reused + bar.saved.unselected for bar in bars),
        runs=bars,
        by_op=sorted(history.seconds_testing(ids, "op", on_card=on_card), key=lambda row: -row[1]),
        by_card=list(by_card.most_common()),
    )
