"""What the index shows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from npuci.history.queries import Queries
from npuci.history.records import StoredRun
from npuci.report.dashboard.grid import VIEWS, Grid, GridEntry
from npuci.report.dashboard.usage import read_timelines, read_usage
from npuci.results.findings import FindingKind
from npuci.results.model import NO_TARGET, Status, Verdict


@dataclass(frozen=True, slots=True)
class Row:
    """One op's line of the matrix."""

    op: str
    cells: list[list[GridEntry]]  # by target; a step that has none has one cell for all
    has_page: bool
    is_step: bool
    css: str
    rank: int  # of its most pressing finding


def index_context(history: Queries, grid: Grid) -> dict[str, Any]:
    """The variables of index.html."""
    entries = [entry for found in grid.entries.values() for entry in found]
    archs = {entry.target: entry.arch for entry in entries if entry.target != NO_TARGET}
    targets = sorted(archs, key=lambda target: (not archs[target], archs[target], target))
    attention = [(finding, source, entry) for entry in entries for finding, source in entry.findings]
    return {
        "two_views": grid.views_differ,
        "targets": [(target, archs[target]) for target in targets],
        "rows": sorted((_row(op, found, targets) for op, found in grid.entries.items()), key=lambda row: row.rank),
        "attention": sorted(attention, key=lambda item: item[0].kind.rank),
        "totals": {view: _totals([entry for entry in entries if view in entry.views]) for view in VIEWS},
        "last_runs": {view: _last_run(history, main_only=view == "main") for view in VIEWS},
        "verdict_after": partial(_verdict_after, grid=grid),
        "usage": read_usage(history),
        "timelines": read_timelines(history),
    }


def _last_run(history: Queries, *, main_only: bool) -> StoredRun | None:
    """The newest run. A bisection by hand has no verdict, and so is passed over."""
    return next((run for run in history.runs(main_only=main_only) if run.info.kind != "bisect"), None)


def _verdict_after(run: StoredRun, grid: Grid) -> Verdict:
    """How the tree of a run that has ended stands. Only for main is there other evidence than the run's own."""
    assert run.ending
    if not run.info.baseline or run.ending.interrupted or not grid.has_main:
        return run.ending.verdict
    return replace(grid.of_main, uncovered=run.ending.uncovered, errors=run.ending.errors).verdict


def _row(op: str, entries: list[GridEntry], targets: list[str]) -> Row:
    views = {view for entry in entries for view in entry.views}
    runs_once = any(entry.target == NO_TARGET for entry in entries)
    return Row(
        op,
        [[entry for entry in entries if entry.target == target] for target in ([NO_TARGET] if runs_once else targets)],
        any(entry.result for entry in entries),
        runs_once or any(entry.result and entry.result.synopsis.of_repo for entry in entries),
        f"only-{views.pop()}" if len(views) == 1 else "",
        min((kind.rank for entry in entries for kind in entry.kinds), default=len(FindingKind)),
    )


def _totals(entries: list[GridEntry]) -> Counter[str]:
    totals: Counter[str] = Counter(kind for entry in entries for kind in entry.kinds)
    totals[FindingKind.STILL_FAILING] += totals[FindingKind.NEWLY_FAILING]
    passed = [entry.result for entry in entries if entry.result and entry.result.status is Status.PASSED]
    totals.update(
        all=len(entries),
        passed=len(passed),
        emulated=sum(result.series.emulated for result in passed),
        waiting=sum(entry.result is None for entry in entries),
    )
    return totals
