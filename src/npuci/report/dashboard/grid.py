"""The matrix of ops and targets, in its two views: the latest result from any branch, and main's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from npuci.analysis.news import current_findings, is_outranked
from npuci.history.queries import Queries
from npuci.history.records import Head, Lane, ListedResult
from npuci.results.findings import Finding, FindingKind
from npuci.results.model import JobId

VIEWS = ("latest", "main")
IMPORT_DAYS = 30


@dataclass(slots=True)
class GridEntry:
    """What one cell shows in some views: a result, or that it has none."""

    op: str
    arch: str
    target: str
    views: tuple[str, ...]
    result: ListedResult | None = None
    findings: list[tuple[Finding, ListedResult]] = field(default_factory=list)  # each with the result that it came from

    @property
    def css(self) -> str:
        return f" only-{self.views[0]}" if len(self.views) == 1 else ""

    @property
    def kinds(self) -> list[FindingKind]:
        return [finding.kind for finding, _ in self.findings]


@dataclass
class Grid:
    """Every entry of the matrix."""

    entries: dict[str, list[GridEntry]] = field(default_factory=dict)  # by op
    has_main: bool = False

    @property
    def failing_on_main(self) -> list[JobId]:
        """The jobs that make main red, whichever of them the last run has selected."""
        failing = {FindingKind.NEWLY_FAILING, FindingKind.STILL_FAILING, FindingKind.UNTESTED}
        entries = (entry for found in self.entries.values() for entry in found if "main" in entry.views)
        return [JobId(entry.op, entry.target) for entry in entries if failing.intersection(entry.kinds)]

    @property
    def views_differ(self) -> bool:
        return self.has_main and any(entry.css for entries in self.entries.values() for entry in entries)


def read_grid(history: Queries) -> Grid:
    """Reads the matrix, without the ops and targets that have left the repo. Imported results leave by age instead."""
    of_main, of_last_run = (
        {JobId(cell.op, cell.target): cell.arch for cell in history.matrix(lane)} for lane in (Lane.MAIN, Lane.ANY)
    )
    # The last run may have been on a branch that is older than some of main's ops.
    matrices = {"latest": of_main | of_last_run, "main": of_main}
    heads = history.heads()
    oldest_import = max((head.latest.info.started for head in heads), default=0) - IMPORT_DAYS * 86400

    on_own_device = {head.latest.series.job: head for head in heads if not head.latest.series.emulated}

    def is_shown(result: ListedResult, view: str) -> bool:
        if (own := on_own_device.get(result.series.job)) and is_outranked(
            result, own.main if view == "main" else own.latest
        ):
            return False
        if result.series.job in matrices[view]:
            return True
        return result.info.started > oldest_import if result.info.kind == "import" else not matrices[view]

    entries = []
    for head in heads:
        for result, candidates in _results_and_views(head):
            if views := tuple(view for view in candidates if is_shown(result, view)):
                op, target, _ = result.series
                entries.append(GridEntry(op, result.synopsis.arch, target, views, result, _findings(result, head)))
    grid = Grid(has_main=any("main" in entry.views for entry in entries))
    filled = {(JobId(entry.op, entry.target), view) for entry in entries for view in entry.views}
    for job, arch in matrices["latest"].items():
        if views := tuple(view for view in VIEWS if job in matrices[view] and (job, view) not in filled):
            entries.append(GridEntry(job.op, arch, job.target, views))
    for entry in sorted(entries, key=_place_in_grid):
        grid.entries.setdefault(entry.op, []).append(entry)
    return grid


def _results_and_views(head: Head) -> Iterator[tuple[ListedResult, tuple[str, ...]]]:
    if head.latest is head.main:
        yield head.latest, VIEWS
        return
    yield head.latest, ("latest",)
    if head.main:
        yield head.main, ("main",)


def _findings(result: ListedResult, head: Head) -> list[tuple[Finding, ListedResult]]:
    if result is head.main:
        return current_findings(result, head.nightly)
    return [(finding, result) for finding in result.assessment.findings]


def _place_in_grid(entry: GridEntry) -> tuple[str, str, str, bool]:
    return entry.op, entry.arch, entry.target, bool(entry.result and entry.result.series.emulated)
