"""The matrix of ops and targets, in its two views: the latest result from any branch, and main's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from npuci.analysis.news import current_findings
from npuci.analysis.standing import Standing, verdict_of_main
from npuci.analysis.verdict import TreeVerdict
from npuci.history.queries import Queries
from npuci.history.records import Head, Lane, ListedResult, Series
from npuci.results.findings import Finding, FindingKind
from npuci.results.model import JobId, Status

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
    of_main: TreeVerdict = field(default_factory=TreeVerdict)

    @property
    def failing_on_main(self) -> list[JobId]:
        """The jobs that main's next run should try again, whatever it selects."""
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
    newest = history.heads()
    standings = {head.latest.series: Standing(history, [(head.main, head.nightly)]) for head in newest}
    heads = [shown for head in newest if (shown := _as_decided(head, standings[head.latest.series]))]
    errors = {head.main.series: head.main for head in newest if head.main and head.main.status is Status.ERROR}
    oldest_import = max((head.latest.info.started for head in heads), default=0) - IMPORT_DAYS * 86400

    on_own_device = {head.latest.series.job: head for head in heads if not head.latest.series.emulated}

    def is_shown(result: ListedResult, view: str) -> bool:
        if (own := on_own_device.get(result.series.job)) and _is_followed_by(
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
                findings = _findings(result, head, errors.get(result.series))
                entries.append(GridEntry(op, result.synopsis.arch, target, views, result, findings))
    on_main = {JobId(entry.op, entry.target) for entry in entries if "main" in entry.views}
    of_jobs_on_main = [head for head in newest if head.latest.series.job in on_main]
    grid = Grid(has_main=bool(on_main), of_main=_verdict(of_jobs_on_main, standings, history))
    filled = {(JobId(entry.op, entry.target), view) for entry in entries for view in entry.views}
    for job, arch in matrices["latest"].items():
        if views := tuple(view for view in VIEWS if job in matrices[view] and (job, view) not in filled):
            entries.append(GridEntry(job.op, arch, job.target, views))
    for entry in sorted(entries, key=_place_in_grid):
        grid.entries.setdefault(entry.op, []).append(entry)
    return grid


def _verdict(heads: list[Head], standings: Mapping[Series, Standing], history: Queries) -> TreeVerdict:
    by_job = defaultdict(list)
    for head in heads:
        by_job[head.latest.series.job].append(head)

    def standing(own: list[Head]) -> Standing:
        if len(own) == 1:
            return standings[own[0].latest.series]
        return Standing(history, [(head.main, head.nightly) for head in own])

    return verdict_of_main(list(map(standing, by_job.values())))


def _as_decided(head: Head, standing: Standing) -> Head | None:
    """The head, with the result that decides in place of main's newest. A card's is shown in its own series."""
    main = standing.result
    if main and main.series != head.latest.series:
        main = None
    latest = main if head.latest is head.main else head.latest
    return Head(latest, main, head.nightly) if latest else None


def _is_followed_by(result: ListedResult, on_own_device: ListedResult | None) -> bool:
    """Whether the result is an emulated one, and the job has had a verdict on its own device since."""
    if not (result.series.emulated and on_own_device) or on_own_device.status is Status.ERROR:
        return False
    return on_own_device.info.started > result.info.started


def _results_and_views(head: Head) -> Iterator[tuple[ListedResult, tuple[str, ...]]]:
    if head.latest is head.main:
        yield head.latest, VIEWS
        return
    yield head.latest, ("latest",)
    if head.main:
        yield head.main, ("main",)


def _findings(result: ListedResult, head: Head, error: ListedResult | None) -> list[tuple[Finding, ListedResult]]:
    """`error` is main's newest result if that has no verdict. It decides nothing, and still needs a look."""
    if result is not head.main:
        return [(finding, result) for finding in result.assessment.findings]
    found = current_findings(result, head.nightly)
    if error and error.id != result.id:
        found += [(each, error) for each in error.assessment.findings if each.kind is FindingKind.NO_VERDICT]
    return found


def _place_in_grid(entry: GridEntry) -> tuple[str, str, str, bool]:
    return entry.op, entry.arch, entry.target, bool(entry.result and entry.result.series.emulated)
