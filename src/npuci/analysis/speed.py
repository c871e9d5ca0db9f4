"""Compares a result's timings with the base's or with main's, and decides whether a slowdown fails it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from npuci.config.figures import Performance
from npuci.errors import some
from npuci.evidence.slowdown import Sensitivity, Spread, against_runs, least_suspect, looks_slower, side_by_side
from npuci.evidence.timings import timings, valid_timings
from npuci.history.points import Points
from npuci.results.findings import AcceptedSlowdown, Shift
from npuci.results.known_failures import matches, names_test
from npuci.results.measurements import CARD_CLOCKS
from npuci.results.model import JobResult

MAX_LISTED = 5
_HOW_TO_ACCEPT = "If that is intended, name it under 'performance.accept' in pipeline.yaml, in this change."


def is_timed_on_card(job: JobResult) -> bool:
    """Tell whether the job has a timing of a card's own, which alone can gate by default."""
    return not job.ran_on_emulator and any(t.clock in CARD_CLOCKS for t in timings(job.cases, job.profile).values())


def card_series(now: Points, runs: Sequence[Points]) -> Iterator[tuple[str, Spread, list[Spread]]]:
    """Yield each of a card's timings: its name, its present figures, and those of the runs that have it."""
    for key, spread in now.spreads.items():
        test, clock = key
        if clock in CARD_CLOCKS:
            yield test, spread, [points.spreads[key] for points in runs if key in points.spreads]


def suspects(now: Points, runs: Sequence[Points], sensitivity: Sensitivity) -> list[str]:
    """Return the names of the timings that are to be measured beside the base."""
    return [test for test, spread, earlier in card_series(now, runs) if looks_slower(spread, earlier, sensitivity)]


def shifts_from_base(job: JobResult, sensitivity: Sensitivity) -> list[Shift]:
    """Every timing that was measured on both sides, the worst first."""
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
        shifts.append(against_runs(test, now.spreads[key], earlier, sensitivity.shared_by(len(moves)), clock))
    return shifts


def slowdown_fails(job: JobResult, settings: Performance) -> bool:
    """Whether the settings let a slowdown fail this job."""
    if job.emulated:
        return False
    return settings.gate != "never" if job.compared else settings.gate == "history"


def describe_slowdown(job: JobResult, slower: Sequence[Shift], settings: Performance) -> str:
    against = "the base, measured in turn with it" if job.compared else "on main's last runs"
    if job.emulated:
        against += " (emulator timings do not gate)"
    elif not slowdown_fails(job, settings):
        against += " (reported only)"
    lines = [f"Slower than {against}:", *(f"  {shift}" for shift in slower[:MAX_LISTED])]
    if len(slower) > MAX_LISTED:
        lines.append(f"  and {len(slower) - MAX_LISTED} more")
    return "\n".join([*lines, _HOW_TO_ACCEPT] if job.compared and slowdown_fails(job, settings) else lines)


def acceptance(job: JobResult, shift: Shift) -> AcceptedSlowdown | None:
    """Return the entry that names this timing and allows as much, if the job has one."""
    cases = [case for case in job.cases if job.accepted and shift.test in timings([case])]

    def names(pattern: str) -> bool:
        whole = any(matches(pattern, title) for title in (shift.test, shift.test.split("::", 1)[-1]))
        return whole or any(names_test(pattern, case.classname, case.name) for case in cases)

    return next((entry for entry in job.accepted if shift.ratio <= 1 + entry.up_to and names(entry.test)), None)


def describe_accepted(job: JobResult, slower: Sequence[Shift]) -> list[str]:
    """Return a note for each of the first slowdowns that the change accepts."""
    accepted = ((shift, acceptance(job, shift)) for shift in slower)
    return [f"An accepted slowdown: {shift}. {entry.reason}" for shift, entry in accepted if entry][:MAX_LISTED]


def describe_noise(
    job: JobResult, shifts: Sequence[Shift], now: Points, runs: Sequence[Points], sensitivity: Sensitivity
) -> list[str]:
    """Return a note on the timings in which noise could hide a slowdown that counts, if there are any."""
    if job.compared:
        hidden = {shift.test: shift.hidden for shift in shifts}
    else:
        hidden = {test: least_suspect(earlier, sensitivity) for test, _, earlier in card_series(now, runs)}
    tests = sorted((test for test in hidden if hidden[test] >= sensitivity.min_slowdown), key=lambda t: -hidden[t])
    named = [f"{hidden[test]:.1%} in {test.split('::', 1)[-1]}" for test in tests]
    return [f"Noise could hide a slowdown of up to {some(named)}."] if named else []
