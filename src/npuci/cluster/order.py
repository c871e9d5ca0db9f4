"""Decides when a step that waits for nodes stands aside for another, of this run or of any other in the namespace.

The cluster's scheduler places whichever pod fits first. So a nightly would go before a pull request, small jobs
would starve a large one, and two jobs of several hosts could each hold half of what the other needs.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from npuci.cluster.api import JsonObject
from npuci.cluster.states import why_unplaced

CLAIM = "npuci/claim"  # an annotation


class Claim(NamedTuple):
    """What a step's pods want. Claims sort by their right of way, so no two stand aside for each other."""

    low: bool  # of a nightly or other work in the background
    since: float
    group: str
    pool: str
    cards: int
    hosts: int

    def yields_to(self, other: Claim) -> bool:
        if other >= self:
            return False
        if self.hosts > 1 and other.hosts > 1:  # whatever their pools, which may share nodes
            return True
        rivals = other.pool == self.pool and bool(other.cards) == bool(self.cards)
        return rivals and (other.low < self.low or other.cards * other.hosts > self.cards * self.hosts)

    def stands_aside(self, pods: Iterable[JsonObject]) -> bool:
        """Return whether one of the pods lacks a node, and has the right of way."""
        for pod in pods:
            if why_unplaced(pod) and not pod["metadata"].get("deletionTimestamp"):
                with suppress(LookupError, TypeError, ValueError):  # another version of npuci made it
                    if self.yields_to(Claim(*json.loads(pod["metadata"]["annotations"][CLAIM]))):
                        return True
        return False
