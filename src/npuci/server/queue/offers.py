"""The open pull requests, each as a head that is offered to a base, and the entries of the merge queue."""

from __future__ import annotations

import math
from dataclasses import dataclass

from npuci.server.queue.records import Run
from npuci.server.repos.memory import Memory


@dataclass(frozen=True)
class Offer:
    """An open pull request's present head and base."""

    head: str
    base: str
    onto: str = ""  # the base's commit for which its verdict holds; empty until it has been planned
    outdated_after: int = 0  # if the base has changed what it reaches: the id of its newest run at that time

    def is_of(self, run: Run) -> bool:
        return (run.commit, run.base) == (self.head, self.base)


@dataclass(frozen=True)
class QueueEntry:
    """A pull request in the merge queue of its base."""

    pr: int
    head: str
    base: str
    title: str
    by: str  # who asked for the merge
    added: float
    overtook: float | None = None  # when it went ahead of the entries that it shares nothing with
    run: int = 0  # the one that tests it on top of those ahead
    waits_for: str = "its turn"  # for people


@dataclass(frozen=True)
class Offers:
    """Keeps one repo's offers and queue entries, by the number of their pull request."""

    memory: Memory

    def get(self, pr: int) -> Offer | None:
        return self.memory.get(f"offer/{pr}", Offer)

    def all(self) -> dict[int, Offer]:
        return {int(pr): offer for pr, offer in self.memory.below("offer/", Offer).items()}

    def put(self, pr: int, offer: Offer) -> None:
        self.memory.put(f"offer/{pr}", offer)

    def drop(self, pr: int) -> None:
        self.memory.drop(f"offer/{pr}")

    def entry(self, pr: int) -> QueueEntry | None:
        return self.memory.get(f"merge/{pr}", QueueEntry)

    def entries(self) -> list[QueueEntry]:
        """The entries of all bases, in the order in which they are merged."""
        entries = self.memory.below("merge/", QueueEntry).values()
        return sorted(entries, key=lambda entry: (entry.overtook or math.inf, entry.added))

    def put_entry(self, entry: QueueEntry) -> None:
        self.memory.put(f"merge/{entry.pr}", entry)

    def drop_entry(self, pr: int) -> None:
        self.memory.drop(f"merge/{pr}")
