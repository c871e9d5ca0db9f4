"""Compares a result's timings with the base's or with main's, and decides whether a slowdown fails it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from npuci.config.figures import Performance
from npuci.evidence.slowdown import Sensitivity, against_runs, side_by_side
from npuci.evidence.timings import timings, valid_timings
from npuci.history.points import Points
from npuci.results.findings import Shift
from npuci.results.model import JobResult

MAX_LISTED = 5


def shifts_from_base(job: JobResult, sensitivity: Sensitivity) -> list[Shift]:
    """Every timing that `--compare` measured on both sides, the worst first."""
    base = valid_timings(job.base_cases, job.base_profile)
    return side_by_side(base, timings(job.cases, job.profile), sensitivity)


def shifts_from_history(now: Points, lanes: Sequence[Sequence[Points]], sensitivity: Sensitivity) -> list[Shift]:
    """The timings that really moved, the worst first; or the one that moved most, if none did.

    The first of `lanes` decides, except that a slowdown against any of them counts.
    """
    shifts: dict[str, Shift] = {}
    for runs in reversed(lanes):
        slower = {test: shift for test, shift in shifts.items() if shift.slower}
        shifts = {shift.test: shift for shift in _candidates(now, runs, sensitivity)}
        shifts |= {test: shift for test, shift in slower.items() if not (test in shifts and shifts[test].slower)}
    real = [shift for shift in shifts.values() if shift.slower or shift.faster]
    if real or not shifts:
        return sorted(real, key=lambda shift: -shift.ratio)
    return [max(shifts.values(), key=lambda shift: abs(math.log(shift.ratio)))]


def _candidates(now: Points, runs: Sequence[Points], sensitivity: Sensitivity) -> list[Shift]:
    """The shifts that are large enough to count, or else the largest. Testing the others would only take time."""
    last = {key: spread for points in runs for key, spread in points.spreads.items()}
    moves = {key: abs(math.log(now.spreads[key].median / last[key].median)) for key in now.spreads if key in last}
    if not moves:
        return []
    enough = min(math.log(1 + sensitivity.min_slowdown), max(moves.values()))
    shifts = []
    for key in (key for key, move in moves.items() if move >= enough):
        test, clock = key
        earlier = [points.spreads[key] for points in runs if key in points.spreads]
        shifts.append(against_runs(test, now.spreads[key], earlier, sensitivity, clock))
    return shifts


def slowdown_fails(job: JobResult, settings: Performance) -> bool:
    """Whether the settings let a slowdown fail this job."""
    if job.emulated and not settings.gate_emulated:
        return False
    return settings.gate != "never" if job.compared else settings.gate == "history"


def describe_slowdown(job: JobResult, slower: Sequence[Shift], settings: Performance) -> str:
    against = "the base, measured in turn with it" if job.compared else "on main's last runs"
    if job.emulated and not settings.gate_emulated:
        against += " (emulator timings do not gate)"
    elif not slowdown_fails(job, settings):
        against += " (reported only)"
    lines = [f"Slower than {against}:", *(f"  {shift}" for shift in slower[:MAX_LISTED])]
    if len(slower) > MAX_LISTED:
        lines.append(f"  and {len(slower) - MAX_LISTED} more")
    return "\n".join(lines)
