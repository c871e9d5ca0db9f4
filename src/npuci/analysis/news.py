"""Keeps what the last night found in view until the next night, whatever runs on main meanwhile."""

from __future__ import annotations

from npuci.history.records import ListedResult
from npuci.results.findings import Finding, FindingKind

# Where a later result of main has the second, the night's first is out of date.
_UNDONE_BY = {FindingKind.SLOWER: FindingKind.FASTER, FindingKind.FASTER: FindingKind.SLOWER}
_OF_FIGURES_AND_TESTS = (
    *_UNDONE_BY,
    FindingKind.LESS_PRECISE,
    FindingKind.FEWER_TESTS,
    FindingKind.GENERATED,
    FindingKind.FLAKY,
)


def current_findings(main: ListedResult, night: ListedResult | None) -> list[tuple[Finding, ListedResult]]:
    """The findings of main's deciding result and those of the last night that still hold, each with its result."""
    found = {finding.kind: (finding, main) for finding in main.assessment.findings}
    if night and night.id != main.id:
        for finding in night.assessment.findings:
            if finding.kind not in found and _still_holds(finding.kind, main):
                found[finding.kind] = finding, night
    if FindingKind.NEWLY_FAILING in found:
        found.pop(FindingKind.STILL_FAILING, None)
    return [found[kind] for kind in sorted(found, key=lambda kind: kind.rank)]


def _still_holds(kind: FindingKind, main: ListedResult) -> bool:
    if kind is FindingKind.NEWLY_FAILING:
        return not main.ok
    if kind is FindingKind.FIXED:
        return main.ok
    is_undone = kind in _UNDONE_BY and main.assessment.has(_UNDONE_BY[kind])
    return kind in _OF_FIGURES_AND_TESTS and not is_undone
