"""Chooses the runners of a pool that suit a test, by their cards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from npuci.errors import InfrastructureError
from npuci.execute.cards.leases import single_runners
from npuci.execute.specs import StepSpec
from npuci.hub.protocol import RunnerStatus


def require_cards(runners: Sequence[RunnerStatus], count: int) -> None:
    """Raise unless one of the runners has that many cards that are fit for use. With no runner, nothing is known."""
    largest = max(runners, key=lambda runner: (_usable(runner), len(runner.cards)), default=None)
    if largest and _usable(largest) < count:
        unfit = len(largest.cards) - _usable(largest)
        raise InfrastructureError(
            f"The job needs {count} cards of one host, and the largest runner of pool '{largest.pool}', "
            f"{largest.name}, has {_usable(largest)}{f' fit for use and {unfit} unfit' if unfit else ''}. "
            "See `npuci pools`. Lower the op's 'cards', or start a runner on a larger host."
        )


def own_queue_for(spec: StepSpec, runners: Sequence[RunnerStatus], sent: Counter[str]) -> str:
    """Return one runner's queue if only some suit the test, else "". `sent` counts each queue's tests.

    A runner suits a test if it has enough cards: if possible, without those that the test is to avoid.
    """
    if spec.device != "ascend" or (spec.cards == 1 and not spec.avoid):
        return ""
    require_cards(runners, spec.cards)
    avoid = {name for runner in spec.avoid for name in single_runners(runner)}
    large = [runner for runner in runners if _usable(runner) >= spec.cards]
    suited = [runner for runner in large if _usable(runner, avoid) >= spec.cards] or large
    if len(suited) == len(runners):
        return ""
    return min(suited, key=lambda runner: (sent[runner.own_queue], len(runner.steps))).own_queue


def _usable(runner: RunnerStatus, avoid: Collection[str] = ()) -> int:
    return sum(card.usable and card.runner not in avoid for card in runner.cards)
