"""Keeps open pull requests' verdicts true while their bases move. It plans each push once, and no pull request."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace

from npuci.errors import UsageError
from npuci.plan.project import Project
from npuci.plan.requirement import Extent, extent_of
from npuci.run.stopping import to_the_end
from npuci.server.core import Server
from npuci.server.queue.offers import Offer
from npuci.server.queue.records import Run, RunState
from npuci.server.queue.trust import governed_config
from npuci.server.repos.repo import Repo
from npuci.server.rounds import Rounds

_LOOK_SECONDS = 1
_LONGEST_PAUSE = 60  # after a fault
# A step of the whole repo puts every pull request out of date at every push, so running them all again has no end.
_IDLE_RUNS_AN_HOUR = 30


class BaseWatcher:
    """Marks the pull requests that a push has put out of date, and runs them again while nothing else runs."""

    def __init__(self, server: Server, repo: Repo) -> None:
        self._server = server
        self._repo = repo
        self._ledger = server.verdicts[repo.name].ledger
        self._offers = server.verdicts[repo.name].offers
        self._idle_runs = deque[float](maxlen=_IDLE_RUNS_AN_HOUR)  # when the last ones were queued

    async def watch(self) -> None:
        """Look whenever a run changes and every second, until the server stops."""
        what = f"Following the bases of the pull requests of {self._repo.name}"
        looks = Rounds(self._repo.troubles, what, _LONGEST_PAUSE)
        with self._server.changes.follow() as changes:
            while True:
                with looks.round():
                    await self._follow_bases()
                    self._use_idle_cards()
                await (asyncio.sleep(looks.pause) if what in self._repo.troubles else changes.next(_LOOK_SECONDS))

    async def _follow_bases(self) -> None:
        moved: dict[tuple[str, str], dict[int, Offer]] = defaultdict(dict)
        for pr, offer in self._offers.all().items():
            if (
                offer.onto
                and not offer.outdated_after
                and (tip := self._repo.tip_of(offer.base)) not in ("", offer.onto)
            ):
                moved[offer.onto, tip][pr] = offer
        for (onto, tip), offers in moved.items():
            push = await self._extent(onto, tip)
            for pr, offer in offers.items():
                if self._offers.get(pr) == offer:  # else it has been pushed or planned meanwhile
                    self._judge(pr, offer, push, tip)
                await asyncio.sleep(0)

    async def _extent(self, onto: str, tip: str) -> Extent:
        """How far the base's change reaches. Where that cannot be known, it reaches everything.

        So does a forced push, as a pull request may bring back the commits that the base has dropped.
        """
        server, repo = self._server, self._repo
        if await asyncio.to_thread(repo.mirror.merge_base, onto, tip) != onto:
            return Extent(unbounded=True)
        try:
            async with server.checkouts[repo.name].of(tip, fork=False) as root:
                return await to_the_end(
                    asyncio.to_thread(
                        lambda: extent_of(Project(governed_config(root, server.home, repo, fork=False)), onto)
                    )
                )
        except UsageError:
            return Extent(unbounded=True)

    def _judge(self, pr: int, offer: Offer, push: Extent, tip: str) -> None:
        candidate, last = self._ledger.candidate(f"pull/{pr}"), self._server.store.last_of_pull(self._repo.name, pr)
        if last and (not candidate or candidate.requirement.extent.meets(push)):
            with self._server.database.transaction():
                self._offers.put(pr, replace(offer, outdated_after=last.id))
                self._server.store.post(last)
        else:
            self._offers.put(pr, replace(offer, onto=tip if last else ""))

    def _use_idle_cards(self) -> None:
        """Queue one pull request that is out of date, if no run needs the cards."""
        store, name, earlier = self._server.store, self._repo.name, self._idle_runs
        if len(earlier) == earlier.maxlen and time.monotonic() < earlier[0] + 3600:
            return
        if store.runs(states=(RunState.QUEUED, RunState.RUNNING), limit=1) or self._offers.entries():
            return
        if store.outbox.letters(name):  # the forge's rate limit is for runs that someone waits for
            return
        if last := min(self._outdated(), key=_turn, default=None):
            self._server.actions.queue(replace(last.again(None, "Its base has moved, and cards were idle."), idle=True))
            earlier.append(time.monotonic())

    def _outdated(self) -> Iterator[Run]:
        """The last run of each pull request that is out of date and has had none since."""
        for pr, offer in self._offers.all().items():
            is_due = offer.outdated_after and self._repo.seen(pr).wanted
            last = self._server.store.last_of_pull(self._repo.name, pr) if is_due else None
            if last and last.id <= offer.outdated_after and offer.is_of(last) and not last.is_open:
                yield last


def _turn(last: Run) -> tuple[bool, int]:
    """Those that someone has just worked on go first. The others take turns."""
    return last.idle, last.id if last.idle else -last.id
