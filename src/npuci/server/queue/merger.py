"""The merge queue: tests each entry on top of those ahead of it, and merges the first once it has passed."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from npuci.errors import ForgeError
from npuci.forge.http import RefusedError
from npuci.forge.markdown import code, link, prose
from npuci.plan.requirement import Extent
from npuci.results.model import Verdict
from npuci.server.core import Server, log
from npuci.server.queue.ledger import Candidate
from npuci.server.queue.offers import Offer, QueueEntry
from npuci.server.queue.records import Run, RunState
from npuci.server.queue.store import NotFoundError
from npuci.server.repos.merging import merge
from npuci.server.repos.repo import Repo
from npuci.server.rounds import Rounds, pause_after

_LOOK_SECONDS = 1
_LONGEST_PAUSE = 30  # after a fault
_MERGE_TRIES = 5  # a forge also refuses for a moment while it works out whether a pull request can be merged
_FETCH_PATIENCE = 60  # seconds for a merge to show in what git fetches


@dataclass(frozen=True)
class _Ahead:
    """An entry that those behind it are tested on top of."""

    entry: QueueEntry
    fork: bool
    extent: Extent
    passed: bool


class Merger:
    """Serves one repo's merge queues. Each look starts from what is stored, so a kill at any point loses nothing."""

    def __init__(self, server: Server, repo: Repo) -> None:
        self._server = server
        self._store = server.store
        self._repo = repo
        self._verdicts = server.verdicts[repo.name]
        self._ledger, self._offers = self._verdicts.ledger, self._verdicts.offers
        self._merge = lru_cache(1024)(lambda onto, head: merge(repo.mirror, onto, head))
        self._tree_of = lru_cache(1024)(lambda commit: repo.mirror.git.ask("rev-parse", f"{commit}^{{tree}}"))
        self._refusals: dict[tuple[int, float], tuple[int, float]] = {}  # by entry: how many, and when to try again

    async def serve(self) -> None:
        """Look whenever a run changes and every second, until the server stops."""
        what = f"Serving the merge queue of {self._repo.name}"
        looks = Rounds(self._repo.troubles, what, _LONGEST_PAUSE)
        with self._repo.connected() as self._forge, self._server.changes.follow() as changes:
            while True:
                with looks.round():
                    for base in dict.fromkeys(entry.base for entry in self._offers.entries()):
                        while self._repo.tips and await self._advance(base):
                            pass
                await (asyncio.sleep(looks.pause) if what in self._repo.troubles else changes.next(_LOOK_SECONDS))

    async def _advance(self, base: str) -> bool:
        """Go through one base's queue. True if an entry has left it or moved, so that it needs another look."""
        onto, ahead = self._repo.tip_of(base), list[_Ahead]()
        for pr in [entry.pr for entry in self._offers.entries() if entry.base == base]:
            entry = self._offers.entry(pr)
            if not entry or not (onto := await self._place(entry, onto, ahead)):
                return True
        return False

    async def _place(self, entry: QueueEntry, onto: str, ahead: list[_Ahead]) -> str:
        """Do what is due for one entry. Gives the commit that the next is tested on, or "" if the queue has changed."""
        own = self._store.last_of_pull(self._repo.name, entry.pr)
        if (why := self._why_out(entry, own, self._trial(entry))) is not None or not own:
            await self._drop(entry, why or "")
            return ""
        merged = await asyncio.to_thread(self._merge, onto, entry.head) if not own.is_open else None
        if merged and merged.conflicts and not ahead:
            await self._drop(entry, f"It conflicts with {entry.base} in {', '.join(merged.conflicts[:10])}.")
            return ""
        if not merged or merged.conflicts:
            self._note(entry, "those ahead, with which it conflicts" if merged else "its own run")
            return onto
        trial = await self._trial_on(onto, entry, own, ahead)
        candidate = self._ledger.candidate(f"merge/{entry.pr}") or self._ledger.candidate(f"pull/{entry.pr}")
        if not (trial and candidate):
            return ""
        entry, extent, fault = replace(entry, run=trial.id), candidate.requirement.extent, self._fault(candidate, trial)
        if trial.is_open:
            self._note(entry, "its run")
        elif not ahead:
            if await self._settle(entry, onto, candidate, trial, fault):
                return ""
        elif _may_overtake(entry, extent, ahead):
            self._offers.put_entry(replace(entry, overtook=time.time()))
            return ""
        elif fault:
            self._note(entry, "those ahead, on top of which it does not pass")
            self._abandon_runs_behind(entry, extent)
            return onto
        else:
            self._note(entry, "those ahead")
        ahead.append(_Ahead(entry, own.fork, extent, not fault))
        return merged.commit

    def _why_out(self, entry: QueueEntry, own: Run | None, trial: Run | None) -> str | None:
        """Why the entry must leave whatever its tests say. It is empty where nobody needs to be told."""
        offer, candidate = self._offers.get(entry.pr), self._ledger.candidate(f"pull/{entry.pr}")
        if not offer or not own:
            return ""
        if (offer.head, offer.base) != (entry.head, entry.base):
            return "It was pushed to." if offer.head != entry.head else "It has another base now."
        if trial and trial.state is RunState.CANCELLED:
            return f"{trial.summary}."
        if own.state is RunState.AWAITING_APPROVAL or own.may_approve_pipeline:
            return f"{own.approval_needed}."
        return None if own.is_open or candidate else f"Its own run has no verdict: {own.summary}."

    def _trial(self, entry: QueueEntry) -> Run | None:
        with suppress(NotFoundError):
            return self._store.run(entry.run)
        return None

    def _tests_merge_into(self, trial: Run, onto: str) -> bool:
        """Tell whether the run tests the files that a merge into this commit would give, from the same files.

        The forge's merge of an entry ahead is another commit than the queue's. After a squash it has another history
        too, so the same head may merge differently.
        """
        tested, wanted = (
            (self._tree_of(base), self._tree_of(self._merge(base, trial.commit).commit)) for base in (trial.onto, onto)
        )
        return tested == wanted

    async def _trial_on(self, onto: str, entry: QueueEntry, own: Run, ahead: list[_Ahead]) -> Run | None:
        """The entry's run, started anew unless it tests this merge. None if the entry has changed meanwhile."""
        trial = self._trial(entry)
        fits = trial is not None and await asyncio.to_thread(self._tests_merge_into, trial, onto)
        if self._offers.entry(entry.pr) != entry or self._trial(entry) != trial:
            return None
        if fits or (trial and trial.state is RunState.RUNNING):  # what a running one proves may still hold
            return trial
        numbers = tuple(each.entry.pr for each in ahead)
        behind = f", behind {', '.join(f'#{number}' for number in numbers)}" if ahead else ""
        run = own.again(None, f"For the merge queue of {entry.base}{behind}.")
        run = replace(run, in_queue=True, onto=onto, ahead=numbers, behind_fork=any(each.fork for each in ahead))
        with self._store.database.transaction():
            self._cancel_run(entry, "Superseded: the queue has changed")
            run = self._server.actions.queue(run)
            self._offers.put_entry(replace(entry, run=run.id))
        return run

    def _fault(self, candidate: Candidate, trial: Run) -> str:
        """Why the entry cannot be merged as it was tested, or "" if it can. A run that is going may yet mend that."""
        if not trial.is_open and not trial.checks:
            return trial.summary
        verdict = self._ledger.judge(candidate)
        if verdict.verdict is not Verdict.PASSED:
            return verdict.summary
        lacking = sorted(filter(self._ledger.has_had_cards, verdict.emulated - candidate.scope.emulated))
        return f"It ran on the emulator only, as {lacking[0]} had no cards" if lacking else ""

    async def _settle(self, entry: QueueEntry, tip: str, candidate: Candidate, trial: Run, fault: str) -> bool:
        """Merge or drop the first entry. False if it has to wait for the forge.

        It was tested on its base at `tip`, so its own check takes that verdict. The base may have moved on since.
        """
        own = self._ledger.candidate(f"pull/{entry.pr}")
        offer = Offer(entry.head, entry.base, tip)
        if trial.checks and own and (own.requirement, self._offers.get(entry.pr)) != (candidate.requirement, offer):
            with self._store.database.transaction():
                details = candidate.details if fault or trial.report else own.details
                self._ledger.put(f"pull/{entry.pr}", replace(candidate, details=details))
                self._offers.put(entry.pr, offer)
                self._store.announce(self._repo.name, entry.head)
        if fault:
            await self._drop(entry, f"{fault.rstrip('.')}.", trial)
            return True
        tries, due = self._refusals.get((entry.pr, entry.added), (0, 0.0))
        check_is_unsent = self._store.outbox.holds(self._repo.name, entry.head)  # the branch's protection needs it
        if time.monotonic() < due or check_is_unsent:
            self._note(entry, "the forge")
            return False
        forge = self._forge.about(entry.pr)
        forge.http.new_round()
        pull = await asyncio.to_thread(forge.pull_request)
        if not pull.is_open or (pull.head, pull.base) != (entry.head, entry.base):
            self._repo.hints.add(entry.pr)
            await self._drop(entry, "It was pushed to, or has another base." if pull.is_open else "")
            return True
        await self._repo.refresh()
        if self._repo.tip_of(entry.base) != tip or not self._is_in(entry):
            return True
        try:
            await asyncio.to_thread(forge.merge, entry.head)
        except ForgeError as error:
            tries += "try again" not in str(error).lower()
            self._refusals[entry.pr, entry.added] = tries, time.monotonic() + pause_after(tries, _LONGEST_PAUSE)
            self._note(entry, f"the forge: {error}")
            if tries >= _MERGE_TRIES:
                await self._drop(entry, f"The forge would not merge it: {str(error).rstrip('.')}.")
            return tries >= _MERGE_TRIES
        log.info("Merged #%d of %s into %s, as %s asked.", entry.pr, self._repo.name, entry.base, entry.by)
        await self._drop(entry, "", merged=True)
        await self._fetch_merge(entry, tip)
        return True

    async def _fetch_merge(self, entry: QueueEntry, old_tip: str) -> None:
        deadline = time.monotonic() + _FETCH_PATIENCE
        while (await self._repo.refresh()).get(entry.base) == old_tip and time.monotonic() < deadline:
            await asyncio.sleep(_LOOK_SECONDS)
        for changed in (0, entry.pr):
            self._repo.hints.add(changed)

    async def _drop(self, entry: QueueEntry, why: str, trial: Run | None = None, *, merged: bool = False) -> None:
        """Take the entry out, and tell its pull request why."""
        if why:
            forge = self._forge.about(entry.pr)
            forge.http.new_round()
            page = f" {link('The run', self._server.home.run_url(trial))}" if trial else ""
            text = f"{code(entry.head[:10])} has left the merge queue. {prose(why, 600)}{page}"
            with suppress(RefusedError):
                await asyncio.to_thread(forge.create_comment, text)
        if self._is_in(entry):
            with self._store.database.transaction():
                if not merged and (candidate := self._ledger.candidate(f"merge/{entry.pr}")):
                    self._abandon_runs_behind(entry, candidate.requirement.extent)
                self._cancel_run(entry, "Cancelled: it has left the merge queue")
                self._offers.drop_entry(entry.pr)
                self._ledger.drop(f"merge/{entry.pr}")
        self._refusals.pop((entry.pr, entry.added), None)

    def _abandon_runs_behind(self, gone: QueueEntry, extent: Extent) -> None:
        """Stop the runs that are on top of an entry which will not be merged, if that changes what they test."""
        for entry in self._offers.entries():
            trial, candidate = self._trial(entry), self._ledger.candidate(f"merge/{entry.pr}")
            is_behind = trial and trial.is_open and gone.pr in trial.ahead
            if is_behind and (not candidate or candidate.requirement.extent.meets(extent)):
                with self._store.database.transaction():
                    self._cancel_run(entry, f"Superseded: #{gone.pr} is no longer ahead")
                    self._offers.put_entry(replace(entry, run=0))

    def _cancel_run(self, entry: QueueEntry, why: str) -> None:
        if (trial := self._trial(entry)) and trial.is_open:
            self._store.cancel(trial.id, why)

    def _is_in(self, entry: QueueEntry) -> bool:
        return bool((now := self._offers.entry(entry.pr)) and now.added == entry.added)

    def _note(self, entry: QueueEntry, waits_for: str) -> None:
        if (now := self._offers.entry(entry.pr)) and now.waits_for != waits_for:
            self._offers.put_entry(replace(now, waits_for=waits_for))


def _may_overtake(entry: QueueEntry, extent: Extent, ahead: list[_Ahead]) -> bool:
    """Whether an entry that has its result would wait for others that it shares nothing with. It overtakes once."""
    others = [each for each in ahead if not each.entry.overtook]
    is_held_up = not entry.overtook and not all(each.passed for each in others)
    return is_held_up and not any(extent.meets(each.extent) for each in others)
