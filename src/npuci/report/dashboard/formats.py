"""How results, times and shares are written on the pages."""

from __future__ import annotations

import functools
import json
import math
import time

from markupsafe import Markup

from npuci.results.findings import FindingKind
from npuci.results.model import RunInfo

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
    utc = time.gmtime(seconds)
    iso, text = time.strftime("%Y-%m-%dT%H:%M:%SZ", utc), time.strftime("%Y-%m-%d %H:%M UTC", utc)
    return Markup(f'<time datetime="{iso}">{text}</time>')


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
