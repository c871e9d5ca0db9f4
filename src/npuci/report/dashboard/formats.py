"""How results, times and shares are written on the pages."""

from __future__ import annotations

import functools
import json
import math
import re
import time

from markupsafe import Markup, escape

from npuci.errors import shortened
from npuci.results.findings import FindingKind
from npuci.results.model import RunInfo

_SOURCE_LINE = re.compile(r"(?<![\w./+-])((?:\w[\w.+-]*/)+[\w.+-]+):(\d{1,7})\b")  # a path below the repo's root
# Each state has a sign and a word, so that colour is never the only difference.
SIGNS = {
    "passed": "✓",
    "failed": "✕",
    "blocked": "⊘",
    "error": "!",
    "untested": "○",
    "skipped": "○",
    "cancelled": "–",
}
# The sign and the tone of each finding.
FINDINGS = {
    FindingKind.NEWLY_FAILING: ("✕", "bad"),
    FindingKind.STILL_FAILING: ("✕", "bad"),
    FindingKind.NO_VERDICT: ("!", "odd"),
    FindingKind.UNTESTED: ("○", "odd"),
    FindingKind.ONLY_EMULATED: ("✕", "warn"),
    FindingKind.EXPIRED: ("◷", "warn"),
    FindingKind.SLOWER: ("▲", "warn"),
    FindingKind.CREEPING: ("↗", "warn"),
    FindingKind.LESS_PRECISE: ("◔", "warn"),
    FindingKind.FEWER_TESTS: ("↓", "warn"),
    FindingKind.UNREACHED: ("◌", "warn"),
    FindingKind.GENERATED: ("?", "warn"),
    FindingKind.FLAKY: ("≈", "warn"),
    FindingKind.UNSTEADY: ("≈", "plain"),
    FindingKind.PASSES_AGAIN: ("✓", "good"),
    FindingKind.FIXED: ("✓", "good"),
    FindingKind.FASTER: ("▼", "good"),
    FindingKind.KNOWN: ("✕", "plain"),
    FindingKind.EXCUSED: ("○", "plain"),
}


def origin(info: RunInfo) -> str:
    """Whose result this is."""
    if info.pull_request:
        return f"pull request {info.pull_request}"
    if info.kind == "ci" and not info.dirty:
        return info.branch or "no branch"
    what = {"ci": "local changes", "import": "imported", "nightly": "nightly", "bisect": "bisect"}[info.kind]
    if info.kind == "nightly" and info.dirty:
        what = "nightly with local changes"
    return f"{what} on {info.branch}" if info.branch and not info.baseline else what


@functools.lru_cache(maxsize=1024)
def moment(seconds: float) -> Markup:
    """A `time` element. The page's script turns it into an age, which stays true while the page lies on disk."""
    iso = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
    return Markup(f'<time datetime="{iso}">{utc(seconds)}</time>')


def utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def head_of(info: RunInfo) -> str:
    """Return the commit by which people know a run. A pull request's run tests a merge that only it has."""
    return info.links.head or info.commit


@functools.lru_cache(maxsize=1024)
def describe_run(info: RunInfo) -> str:
    """Describe a run in two lines, for a mark in a chart."""
    return f"{origin(info)} {head_of(info)[:7]} {shortened(info.subject, 100)}\n{utc(info.started)}"


def line_url(info: RunInfo, path: str, number: int) -> str:
    """Return the address of a source line on the forge, or nothing if the forge may not have it as it was tested."""
    return "" if info.dirty or not info.commit else info.links.line(head_of(info), path, number)


def with_source_links(text: str, info: RunInfo) -> Markup:
    """Escape a text, and link each `folder/file:line` in it to the forge."""
    parts = _SOURCE_LINE.split(text) if info.links.repo_url else [text]
    html = [escape(parts[0])]
    for path, number, rest in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        url, place = line_url(info, path, int(number)), f"{path}:{number}"
        html += [Markup('<a href="{}">{}</a>').format(url, place) if url else escape(place), escape(rest)]
    return Markup("").join(html)


def duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    if seconds >= 120:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.1f} s" if 0 < seconds < 10 else f"{seconds:.0f} s"


def percent(share: float) -> str:
    """A share as a percentage. Near the limit it has a decimal, rounded away from 100%, to show which side it is on."""
    if share >= 10:
        return ">999%"
    if 0.99 < share < 1:
        return f"{math.floor(share * 1000 + 1e-9) / 10:.1f}%"
    if 1 < share < 1.01:
        return f"{math.ceil(share * 1000 - 1e-9) / 10:.1f}%"
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def script_json(value: object) -> Markup:
    """JSON that cannot end the script element that holds it."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return Markup(text.replace("<", "\\u003c"))
