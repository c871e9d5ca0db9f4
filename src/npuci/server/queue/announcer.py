"""Posts checks and comments from the outbox, and tries again until the forge has them."""

from __future__ import annotations

import asyncio
import time
from contextlib import closing

from npuci.errors import ForgeError
from npuci.forge import markdown
from npuci.forge.checks import Check, Scope, State, new_stamp
from npuci.forge.clients.base import Forge
from npuci.forge.http import RefusedError
from npuci.forge.sticky import Marker, write_comment
from npuci.server.core import Server
from npuci.server.queue.outbox import Letter, Post, Posted
from npuci.server.queue.records import Run, RunState
from npuci.server.repos.repo import Repo
from npuci.server.rounds import noting_trouble, pause_after

_LONGEST_PAUSE = 30  # seconds between tries while the forge is down
_HOPEFUL_TRIES = 120  # Gitea answers for a commit that it has lost as if it were down
_LONGEST_PAUSE_IF_HOPELESS = 1800
_NAME_PATIENCE = 30  # seconds that a new repo's first checks wait, to learn whether its runs are emulated
_HIGHEST_RANK = 2  # among the server's runs of a commit, the newest has the comment


class Announcer:
    """One repo's. Posts go out one at a time, so a later word on a check never arrives before an earlier one."""

    def __init__(self, server: Server, repo: Repo) -> None:
        self._server = server
        self._outbox = server.store.outbox
        self._repo = repo
        self._forge = repo.connect()
        self._failed: dict[Letter, tuple[int, float]] = {}  # how often, and when to try again

    async def deliver(self) -> None:
        """For ever."""
        with closing(self._forge.http), self._server.changes.follow() as changes:
            try:
                while True:
                    letters = self._outbox.letters(self._repo.name)
                    self._failed = {letter: self._failed[letter] for letter in letters if letter in self._failed}
                    for letter in letters:
                        if self._is_due(letter):
                            with noting_trouble(self._repo.troubles, f"Posting the results of {self._repo.name}"):
                                await self._try(letter)
                    await changes.next(timeout=0.5 if letters else None)
            finally:
                self._forge.http.hurry()

    def _is_due(self, letter: Letter) -> bool:
        if not self._outbox.holds(letter):  # a later one has taken its place meanwhile, or its run is forgotten
            return False
        if self._repo.memory.get("emulated", bool) is None:
            run = self._server.store.run(letter.run)
            if run.is_open and time.time() < run.created + _NAME_PATIENCE:
                return False
        return time.monotonic() >= self._failed.get(letter, (0, 0.0))[1]

    async def _try(self, letter: Letter) -> None:
        try:
            await self._send(self._server.store.run(letter.run), self._outbox.post_of(letter.run))
        except Exception as error:
            failures = self._failed.get(letter, (0, 0.0))[0] + 1
            refused = isinstance(error, RefusedError)
            hopeless = refused or failures > _HOPEFUL_TRIES
            pause = pause_after(failures, _LONGEST_PAUSE_IF_HOPELESS if hopeless else _LONGEST_PAUSE)
            self._failed[letter] = failures, time.monotonic() + pause
            if refused:
                raise ForgeError(f"{str(error).rstrip('.')}. The token needs {self._forge.needs}.") from None
            raise
        self._outbox.remove(letter)

    async def _send(self, run: Run, post: Post | None) -> None:
        # GitLab wants the branch of the repo in which the commit gets its checks.
        forge = self._forge.about(run.pr, run.source_repo, run.branch)
        forge.http.new_round()
        posted = self._outbox.posted(run)
        post = post or self._plain_post(run)
        checks = [check for check in _with_loose_ends(run, post, posted) if _may_post(run, check, posted)]
        if forge.checks_are_labels:
            # A label speaks of the whole pull request, so only its head's latest run may set one.
            checks = [check for check in checks if not check.target and self._is_latest(run)]
            if checks and not await asyncio.to_thread(_is_head, forge, run):
                return
        elif checks:
            await asyncio.to_thread(forge.take_up_checks, run.commit)
        stamp, url = new_stamp(run.created), self._server.home.run_url(run)
        for check in checks:
            self._outbox.note(run, check, arrived=False)  # first, since it may arrive although its answer does not
            await asyncio.to_thread(forge.post_check, run.commit, check, check.description(stamp), url)
            self._outbox.note(run, check, arrived=True)
        if post.comment and self._repo.settings.comment and self._is_latest(run):
            marker = Marker(self._repo.settings.check_name, run.commit, _HIGHEST_RANK, stamp)
            await asyncio.to_thread(write_comment, forge, marker, post.comment)

    def _plain_post(self, run: Run) -> Post:
        """The overall check of a run that has no jobs to tell of, under the name that the repo's runs usually have."""
        emulated = ["any"] if self._repo.memory.get("emulated", bool) else []
        partial = bool(run.choices.ops or run.choices.targets)
        name = Scope(self._repo.settings.check_name, emulated=emulated, partial=partial).check_name()
        link = markdown.link("The run's page", self._server.home.run_url(run))
        match run.state:
            case RunState.AWAITING_APPROVAL:
                comment = (
                    f"### {markdown.prose(name)}: waiting for approval\n\nThis is a fork's code, and it would run on "
                    "the project's machines. Someone who may push can read it, and then comment "
                    f"`/npuci approve {run.commit}`. It runs with the base's `pipeline.yaml`, unless the word "
                    f"`pipeline` follows.\n\n{link}\n"
                )
                return Post((Check(name, State.QUEUED, run.summary),), comment)
            case RunState.QUEUED | RunState.RUNNING:
                return Post((Check(name, State.QUEUED, run.summary if run.state is RunState.QUEUED else "Queued"),))
            case RunState.CANCELLED:
                return Post((Check(name, State.ERROR, run.summary),))
            case RunState.FINISHED:
                why = markdown.block("\n".join(run.errors), width=400)
                comment = f"### ⚠️ {markdown.prose(name)}: no verdict\n\nCommit `{run.commit[:10]}` · {link}\n\n{why}\n"
                return Post((Check(name, State.ERROR, run.summary),), comment)

    def _is_latest(self, run: Run) -> bool:
        """Whether it is the newest run of its pull request's head."""
        if not run.pr or self._repo.seen(run.pr).head != run.commit:
            return False
        return self._server.store.runs(repo=run.repo, pr=run.pr, commit=run.commit, limit=1)[0].id == run.id


def _with_loose_ends(run: Run, post: Post, posted: dict[str, Posted]) -> list[Check]:
    """The post's checks. Once the run is over, they follow an end for every other check that it left pending."""
    if run.is_open:
        return list(post.checks)
    names = {check.name for check in post.checks}
    left = (each.check for each in posted.values() if each.run == run.id and each.check.name not in names)
    summary = run.summary
    if run.state is RunState.FINISHED and run.report:
        summary = run.approval_needed if run.may_approve_pipeline else f"See {post.checks[-1].name}"
    ends = [Check(check.name, State.ERROR, summary, check.target) for check in left if check.state.is_pending]
    return [*ends, *post.checks]


def _may_post(run: Run, check: Check, posted: dict[str, Posted]) -> bool:
    """A check belongs to the newest run of its commit, but a stranger's copy of a commit cannot take it over."""
    last = posted.get(check.name)
    if last is None:
        return True
    if last.run == run.id:
        return not (last.arrived and last.check == check)
    return last.run < run.id and (last.pr == run.pr or not run.needs_approval)


def _is_head(forge: Forge, run: Run) -> bool:
    return forge.pull_head() == run.commit
