"""Posts checks and comments from the outbox, and tries again until the forge has them."""

from __future__ import annotations

import asyncio
import time

from npuci.errors import ForgeError
from npuci.forge import markdown
from npuci.forge.checks import Check, Scope, State
from npuci.forge.clients.base import Forge
from npuci.forge.http import RefusedError
from npuci.forge.publisher import Publisher, with_remedy
from npuci.server.core import Server
from npuci.server.queue.outbox import Post
from npuci.server.queue.records import Run, RunState, Trigger
from npuci.server.repos.repo import Repo
from npuci.server.rounds import noting_trouble, pause_after

_LONGEST_PAUSE = 30  # seconds between tries while the forge is down
_HOPEFUL_TRIES = 120  # Gitea answers for a commit that it has lost as if it were down
_LONGEST_PAUSE_IF_HOPELESS = 1800
_NAME_PATIENCE = 30  # seconds that a new repo's first checks wait, to learn whether its runs are emulated


class Announcer:
    """Posts one repo's letters one at a time, so a later word on a check never arrives before an earlier one."""

    def __init__(self, server: Server, repo: Repo) -> None:
        self._server = server
        self._outbox = server.store.outbox
        self._repo = repo
        self._failed: dict[int, tuple[int, float]] = {}  # how often, and when to try again

    async def deliver(self) -> None:
        """Deliver each letter as it comes, until the server stops."""
        with self._repo.connected() as forge, self._server.changes.follow() as changes:
            while True:
                letters = self._outbox.letters(self._repo.name)
                self._failed = {letter: self._failed[letter] for letter in letters if letter in self._failed}
                for letter in letters:
                    if time.monotonic() >= self._failed.get(letter, (0, 0.0))[1] and (due := self._due(letter)):
                        with noting_trouble(self._repo.troubles, f"Posting the results of {self._repo.name}"):
                            await self._try(forge, letter, *due)
                await changes.next(timeout=0.5 if letters else None)

    def _due(self, letter: int) -> tuple[Run, Post | None] | None:
        if not (found := self._outbox.read(letter)):
            return None
        run = self._server.store.run(found[0])
        may_learn_name = run.is_open and time.time() < run.created + _NAME_PATIENCE
        return None if may_learn_name and self._repo.memory.get("emulated", bool) is None else (run, found[1])

    async def _try(self, forge: Forge, letter: int, run: Run, post: Post | None) -> None:
        try:
            # GitLab wants the branch of the repo in which the commit gets its checks.
            await self._send(forge.about(run.pr, run.source_repo, run.branch), run, post)
        except Exception as error:
            failures = self._failed.get(letter, (0, 0.0))[0] + 1
            hopeless = isinstance(error, RefusedError) or failures > _HOPEFUL_TRIES
            pause = pause_after(failures, _LONGEST_PAUSE_IF_HOPELESS if hopeless else _LONGEST_PAUSE)
            self._failed[letter] = failures, time.monotonic() + pause
            if isinstance(error, ForgeError):
                raise ForgeError(with_remedy(error, forge.context, self._repo.settings.token_env or "")) from None
            raise
        self._outbox.remove(letter)

    async def _send(self, forge: Forge, run: Run, post: Post | None) -> None:
        forge.http.new_round()
        publisher = Publisher(forge, self._repo.settings.check_name, run.commit)
        post = post or self._plain_post(run)
        if self._has_the_word(run):
            await asyncio.to_thread(publisher.post_checks, post.checks, self._server.home.run_url(run))
            if post.comment and self._repo.settings.comment and run.pr:
                await asyncio.to_thread(publisher.post_comment, post.comment)

    def _plain_post(self, run: Run) -> Post:
        """The overall check of a run that has no jobs to tell of, under the name that the repo's runs usually have."""
        emulated = ["any"] if self._repo.memory.get("emulated", bool) else []
        name = Scope(self._repo.settings.check_name, emulated=emulated).check_name()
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

    def _has_the_word(self, run: Run) -> bool:
        """A commit's checks belong to its newest run, but a stranger's copy of the commit cannot take them over."""
        runs = self._server.store.runs(repo=run.repo, commit=run.commit, limit=None)
        runs = [each for each in runs if each.event in (Trigger.PUSH, Trigger.PULL_REQUEST)]
        return run.id == next((each.id for each in runs if not each.needs_approval or each.pr == runs[-1].pr), 0)
