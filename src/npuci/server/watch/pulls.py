"""Starts and cancels the runs of pull requests, from what the forge's API says of them."""

from __future__ import annotations

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from npuci.errors import ForgeError
from npuci.forge.checks import State
from npuci.forge.clients.base import Comment, Forge, PullRequest, passing_over
from npuci.forge.http import RefusedError
from npuci.server.core import Server, log
from npuci.server.queue.offers import Offer
from npuci.server.queue.records import RunState
from npuci.server.repos.memory import SeenPull
from npuci.server.repos.repo import Repo
from npuci.server.rounds import Rounds, wait_for
from npuci.server.watch.commands import CommandHandler, CommentCommand, commands_in, run_of

_CLOCK_SLACK = 60  # seconds by which the forge's clock may be behind
_IDLE_SECONDS = 14 * 24 * 3600  # at the first start, a pull request that was idle for this long waits for activity
_AT_ONCE, _LIVELY_SECONDS = 5, 3600  # so many that were active so lately run at once, and the rest as a backlog


@dataclass(frozen=True)
class _Listing:
    """The open pull requests at the last poll."""

    stamps: dict[int, str]
    changed: tuple[int, ...]  # each is read once more at the next poll, since a stamp only counts whole seconds
    backlog: tuple[int, ...] = ()  # open since before the first start and not yet run, the most recently active first


def stamp_of(pull: PullRequest) -> str:
    """A text that changes whenever the pull request needs a look."""
    return f"{pull.head} {pull.base} {pull.draft} {pull.stamp}{','.join(pull.labels)}"


def _first_listing(pulls: list[PullRequest], stamps: dict[int, str]) -> _Listing:
    """Make up a listing from before the first start. It has, as if unchanged, those that are not to be run at once."""
    dated = sorted((pull for pull in pulls if pull.updated), key=lambda pull: -pull.updated)
    at_once = [pull for pull in dated[:_AT_ONCE] if pull.updated > time.time() - _LIVELY_SECONDS]
    later = dated[len(at_once) :]
    backlog = tuple(pull.number for pull in later if pull.updated > time.time() - _IDLE_SECONDS)
    return _Listing({pull.number: stamps[pull.number] for pull in later}, (), backlog)


class PullWatcher:
    """Webhooks and polls both only leave hints. Each hint leads to one look, and looks are made one at a time."""

    def __init__(self, server: Server, repo: Repo) -> None:
        self._server = server
        self._repo = repo
        self._verdicts = server.verdicts[repo.name]
        self._commands = CommandHandler(server, repo)
        self._failed: dict[int, float] = {}  # when each pull request could last not be read
        self._backlog: list[int] = []
        self._since = repo.memory.get("first sight", float) or time.time()
        repo.memory.put("first sight", self._since)

    async def watch(self) -> None:
        """Poll, and follow up each delivery, until the server stops."""
        repo, poll = self._repo, self._repo.settings.poll
        polls = Rounds(repo.troubles, f"Listing the pull requests of {repo.name}", poll)
        looks = Rounds(repo.troubles, f"Reading a pull request of {repo.name}", poll)
        with repo.connected() as self._forge:
            while True:
                if polls.pause <= 0:
                    with polls.round():
                        await self._poll()
                with looks.round():
                    await self._follow_hints(polls)
                    await self._work_off_backlog()
                pause = min(polls.pause, looks.pause)
                await wait_for(repo.hints.about_pulls, min(pause, 1) if self._backlog and looks.works else pause)

    async def _poll(self) -> None:
        repo = self._repo
        self._forge.http.new_round()
        pulls = [pull for pull in await asyncio.to_thread(self._forge.open_pull_requests) if pull.number]
        stamps = {pull.number: stamp_of(pull) for pull in pulls}
        before = repo.memory.get("open pull requests", _Listing) or _first_listing(pulls, stamps)
        changed = tuple(number for number, stamp in stamps.items() if before.stamps.get(number) != stamp)
        busy = {run.pr for run in self._server.store.queue() if run.repo == repo.name and run.pr}
        gone = {*busy, *(number for number in before.stamps.keys() - stamps.keys() if repo.seen(number).head)}
        self._backlog = [number for number in before.backlog if number in stamps and not repo.seen(number).head]
        with self._server.database.transaction():
            for number in sorted({*changed, *before.changed, *(gone - stamps.keys())}):
                repo.hints.add(number)
            repo.memory.put("open pull requests", _Listing(stamps, changed, tuple(self._backlog)))

    async def _follow_hints(self, polls: Rounds) -> None:
        """Stop when a poll is due, or at the first that fails, as the forge may be down. That one then goes last."""
        hints = self._repo.hints
        for hint in sorted(hints.waiting(pulls=True), key=lambda hint: self._failed.get(hint.pr, 0.0)):
            self._failed[hint.pr] = time.monotonic()
            await self._look(hint.pr)
            hints.settle(hint)
            del self._failed[hint.pr]
            if polls.pause <= 0:
                return

    async def _work_off_backlog(self) -> None:
        """Give one more of it a background run, once nothing else waits for the forge or for a place."""
        store, name = self._server.store, self._repo.name
        if not self._backlog or self._repo.hints.waiting(pulls=True) or store.outbox.letters(name):
            return
        if store.runs(repo=name, states=[RunState.QUEUED], limit=1):
            return
        if not self._repo.seen(number := self._backlog.pop(0)).head:
            await self._look(number, idle=True)

    async def _look(self, number: int, *, idle: bool = False) -> None:
        forge, memory = self._forge.about(number), self._repo.memory
        seen = self._repo.seen(number)
        pull, comments = await asyncio.to_thread(self._read, forge, seen)
        if pull and seen.head not in ("", pull.head):  # a command from just before the push must be seen with it
            pull, comments = await asyncio.to_thread(self._read, forge, seen)
        if pull is None:
            with self._server.database.transaction():
                self._withdraw(number, "Cancelled: the pull request is gone")
            return
        commands = await asyncio.to_thread(self._from_writers, forge, comments)
        wanted = pull.is_open and (self._repo.settings.drafts or not pull.draft)
        now = SeenPull(pull.head, pull.base, wanted, (*seen.comments, *(c.id for c in comments)), pull.labels)
        with self._server.database.transaction():
            memory.put(f"pull/{number}", now)
            self._follow(pull, seen, now, idle=idle)
            refusals = [self._commands.obey(command, pull, seen) for command in commands]
        for refusal in filter(None, refusals):
            with suppress(ForgeError):  # the run's page and check still say what it waits for
                await asyncio.to_thread(forge.create_comment, refusal)

    def _read(self, forge: Forge, seen: SeenPull) -> tuple[PullRequest | None, list[Comment]]:
        """The pull request, and its new comments with commands. They are read first, so it is as new as they are."""
        forge.http.new_round()
        try:
            comments = [
                comment
                for comment in forge.comments()
                if comment.id not in seen.comments
                and comment.created > self._since - _CLOCK_SLACK
                and commands_in(comment)
            ]
        except RefusedError:  # the token may lack the right, which posting the results reports
            comments = []
        pull = None
        with passing_over(404):
            pull = forge.pull_request()
        if not pull or (pull.is_open and not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", pull.head)):
            return None, []  # it is gone, has no commit yet, or has lost its branch
        return pull, sorted(comments, key=lambda comment: (comment.created, len(comment.id), comment.id))

    def _from_writers(self, forge: Forge, comments: list[Comment]) -> list[CommentCommand]:
        """The commands of those who may push. Anyone else's are dropped without an answer."""
        commands = [command for comment in comments for command in commands_in(comment)]
        writers = set()
        for account in {command.by for command in commands}:
            try:
                if forge.may_write(account):
                    writers.add(account)
            except RefusedError as error:
                log.warning("A command of %s is dropped, as their rights are unknown: %s", account.login, error)
        return [command for command in commands if command.by in writers]

    def _follow(self, pull: PullRequest, seen: SeenPull, now: SeenPull, *, idle: bool) -> None:
        """Cancel what a change has made useless, and queue what it calls for."""
        offers, name = self._verdicts.offers, self._repo.name
        if not pull.is_open:
            self._withdraw(pull.number, "Cancelled: the pull request was closed")
        elif now.head != seen.head:
            self._withdraw(pull.number, f"Superseded by {pull.head[:10]}")
        elif now.base != seen.base:
            self._withdraw(pull.number, "Superseded: the pull request has another base now")
        elif seen.wanted and not now.wanted:
            self._server.actions.cancel_pull(name, pull.number, "Cancelled: the pull request is a draft now")
            self._server.actions.leave_queue(name, pull.number, by="making it a draft")
        is_new = pull.is_open and not offers.get(pull.number)
        if is_new:
            offers.put(pull.number, Offer(pull.head, pull.base))
        if now.wanted and (is_new or not seen.wanted):
            last = self._server.store.last_of_pull(name, pull.number)
            if is_new or not last or last.state is RunState.CANCELLED:
                self._server.actions.queue(replace(run_of(name, pull), idle=idle))
        last = self._server.store.last_of_pull(name, pull.number) if now.wanted and now.labels != seen.labels else None
        if last and last.awaits_label in now.labels:
            self._server.actions.rerun(last.id, by=f"The label '{last.awaits_label}'")

    def _withdraw(self, number: int, why: str) -> None:
        """End the offer of the head that the pull request had. Its checks must not wait for it, nor be red for it."""
        store, name, offer = self._server.store, self._repo.name, self._verdicts.offers.get(number)
        self._server.actions.cancel_pull(name, number, why)
        self._verdicts.offers.drop(number)
        self._verdicts.ledger.drop(f"pull/{number}")
        runs = store.newest_checked(name, offer.head) if offer else []
        for run in runs:
            if run.pr == number and offer and offer.outdated_after >= run.id:
                run = store.update(
                    run.id, checks=tuple(replace(each, state=State.ERROR, summary=why) for each in run.checks)
                )
            if len(runs) > 1 or run.may_approve_pipeline or (offer and offer.outdated_after):
                store.post(run)
