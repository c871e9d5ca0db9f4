"""The table of tests on an op's page: a row for each measurement, and a group of columns for each result.

Its cells are written here and not in the template, because a large nightly has about a million of them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from markupsafe import Markup

from npuci.errors import shortened
from npuci.evidence.precision import accuracies
from npuci.evidence.timings import timings
from npuci.report.dashboard.formats import SIGNS, percent
from npuci.results.findings import Shift
from npuci.results.measurements import Accuracy, Timing, format_microseconds
from npuci.results.model import Case, JobResult, Outcome

CLOCKS = {
    "cold": "card time",
    "queued": "card time, warm L2",
    "device": "latency",
    "wall": "wall clock",
    "emulator": "emulator time",
    "profiler": "kernel time",
}
HEADINGS = ("error", "MERE", "MARE", *CLOCKS.values(), "against base", "GB/s", "TFLOP/s")


@dataclass(slots=True)
class TableLine:
    """What one result has in one row."""

    case: Case | None  # None for a profiled kernel
    accuracy: Accuracy | None = None
    timing: Timing | None = None
    shift: Shift | None = None  # with --compare


def lines_of(job: JobResult) -> dict[str, TableLine]:
    """The job's rows, by the name of the test or measurement."""
    shifts = {shift.test: shift for shift in job.assessed.shifts} if job.compared else {}
    lines: dict[str, TableLine] = {}
    seen: Counter[str] = Counter()
    for case in sorted(job.cases, key=lambda case: (not case.bad, not case.failed)):
        own = {test: TableLine(case, accuracy) for test, accuracy in accuracies([case]).items()}
        for test, timing in timings([case]).items():
            line = own.setdefault(test, TableLine(case))
            line.timing, line.shift = timing, shifts.get(test)
        for test, line in (own or {case.id: TableLine(case)}).items():
            seen[test] += 1  # two suites may each have a test of this name
            lines[test if seen[test] == 1 else f"{test} #{seen[test]}"] = line
    return lines | {kernel.name: TableLine(None, None, kernel, shifts.get(kernel.name)) for kernel in job.profile}


def table_context(columns: Sequence[tuple[str, dict[str, TableLine]]]) -> dict[str, Any]:
    """`columns` holds each result's CSS classes and its lines. Failing tests come first."""
    tests = dict.fromkeys(test for _, lines in columns for test in lines)
    failing = {test for _, lines in columns for test, line in lines.items() if line.case and line.case.failed}
    shown = sorted(tests, key=lambda test: test not in failing)
    cells = [{test: dict(_cells(test, lines[test])) for test in shown if test in lines} for _, lines in columns]
    used = {heading for column in cells for row in column.values() for heading in row}
    headings = [heading for heading in HEADINGS if heading in used]
    rows = []
    for test in shown:
        parts = []
        for (css, _), column in zip(columns, cells, strict=True):
            row, start = column.get(test, {}), f'<td class="{css}">' if css else "<td>"
            parts.append(f'<td class="first{css}">{row.get("", "–")}</td>')
            parts += [f"{start}{row.get(heading, '')}</td>" for heading in headings]
        rows.append({"test": test, "cells": Markup("".join(parts))})
    cases = {line.case.id for _, lines in columns for line in lines.values() if line.case}
    return {"headings": headings, "rows": rows, "test_count": len(cases)}


def _cells(test: str, line: TableLine) -> Iterator[tuple[str, str]]:
    yield "", _outcome(line.case) if line.case else ""
    if found := line.accuracy:
        if found.share is not None:
            yield "error", f"<b>{escape(percent(found.share))}</b>"
        yield from (
            (key, f"{value:.2e}" if value else "0")
            for key, value in (("MERE", found.mere), ("MARE", found.mare))
            if value is not None
        )
    if timing := line.timing:
        median = timing.median
        heading = CLOCKS.get(timing.clock, "wall clock")
        yield heading, f'<a href="#latency" data-test="{escape(test)}">{format_microseconds(median)}</a>'
        if timing.bytes:
            yield "GB/s", f"{timing.bytes / median / 1e3:.4g}"
        if timing.flops:
            yield "TFLOP/s", f"{timing.flops / median / 1e6:.4g}"
    if shift := line.shift:
        yield "against base", f'<span class="{_tone(shift)}">{shift.ratio - 1:+.0%}</span>'


def _tone(shift: Shift) -> str:
    if shift.slower:
        return "tag warn"
    return "tag good" if shift.faster else "quiet"


def _outcome(case: Case) -> str:
    if case.known:
        return f'<span class="tag plain" title="{escape(case.known)}">✕ known</span>'
    sign = f'<span class="sign {case.outcome}" title="{case.outcome}">{SIGNS[case.outcome]}</span>'
    if case.outcome is Outcome.SKIPPED:
        return f'{sign}<span class="quiet">{escape(shortened(case.message, 200)) or "skipped"}</span>'
    return f'{sign}<span class="tag warn">≈ flaky</span>' if case.flaky else sign
