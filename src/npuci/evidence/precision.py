"""Collects the errors that a job's tests measured, and finds those that are growing towards their limits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from npuci.results.findings import Drift
from npuci.results.measurements import Accuracy, WorstError
from npuci.results.model import Case

RECENT_RUNS = 5
# All are shares of the error that a test's standard allows.
LARGE_RISE = 0.1
LEAST_DOUBLING = 0.025
NEAR_LIMIT = 0.8
LEAST_RISE = 0.005


def accuracies(cases: Iterable[Case]) -> dict[str, Accuracy]:
    """Return the tests' errors by their titles."""
    return {case.title(each.name): each for case in cases for each in case.accuracies}


def worst_error(cases: Iterable[Case]) -> WorstError:
    """Find the largest MERE and the largest MARE that the tests measured."""
    measured = [each for case in cases for each in case.accuracies]
    return WorstError(
        mere=max((each.mere for each in measured if each.mere is not None), default=None),
        mare=max((each.mare for each in measured if each.mare is not None), default=None),
    )


def drifts(now: Mapping[str, float], runs: Sequence[Mapping[str, float]]) -> list[Drift]:
    """Find the tests that are less precise than in any of the last runs that they passed, the worst first."""
    found = []
    for test, share in now.items():
        earlier = (shares[test] for shares in runs[-RECENT_RUNS:] if test in shares)
        before = max((each for each in earlier if each <= 1), default=None)
        if before is not None and _has_grown(before, share):
            found.append(Drift(test, before, share))
    return sorted(found, key=lambda drift: -drift.after)


def _has_grown(before: float, after: float) -> bool:
    """Whether an error rose by a tenth of its limit, doubled, or is creeping up on the limit. Past it, it fails."""
    rise = after - before
    has_doubled = rise >= max(before, LEAST_DOUBLING)
    is_creeping = after >= NEAR_LIMIT and rise >= LEAST_RISE
    return after <= 1 and (rise >= LARGE_RISE or has_doubled or is_creeping)
