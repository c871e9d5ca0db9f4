"""Posts checks and comments from the outbox, and tries again until the forge has them."""

from __future__ import annotations

import asyncio
import time
from dataclasses import replace
from functools import partial

from npuci.errors import ForgeError
from npuci.forge.clients.base import Forge, OwnLabels
from npuci.forge.http import RefusedError
from npuci.forge.publisher import Publisher, with_remedy
from npuci.server.core import Server
from npuci.server.queue.records import Run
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
        """Deliver each letter as it comes, until the server stops.

        The newest goes first, so that no result waits behind the hundreds of pull requests that a push has outdated.
        """
        with self._repo.connected() as forge, self._server.changes.follow() as changes:
            while True:
                letters = self._outbox.letters(self._repo.name)
                self._failed = {letter: self._failed[letter] for letter in letters if letter in self._failed}
                for letter in reversed(letters):
                    if time.monotonic() >= self._failed.get(letter, (0, 0.0))[1] and (run := self._due(letter)):
                        with noting_trouble(self._repo.troubles, f"Posting the results of {self._repo.name}"):
                            await self._try(forge, letter, run)
                        break
                else:
                    await changes.next(timeout=0.5 if letters else None)

    def _due(self, letter: int) -> Run | None:
        if not (run_id := self._outbox.run_of(letter)):
            return None
        run = self._server.store.run(run_id)
        may_learn_name = run.is_open and time.time() < run.created + _NAME_PATIENCE
        return None if may_learn_name and self._repo.memory.get("emulated", bool) is None else run

    async def _try(self, forge: Forge, letter: int, run: Run) -> None:
        try:
            # GitLab wants the branch of the repo in which the commit gets its checks.
            await self._send(forge.about(run.pr, run.source_repo, run.branch), run)
            self._outbox.remove(letter)
        except Exception as error:
            failures = self._failed.get(letter, (0, 0.0))[0] + 1
            hopeless = isinstance(error, RefusedError) or failures > _HOPEFUL_TRIES
            pause = pause_after(failures, _LONGEST_PAUSE_IF_HOPELESS if hopeless else _LONGEST_PAUSE)
            self._failed[letter] = failures, time.monotonic() + pause
            if isinstance(error, ForgeError):
                raise ForgeError(with_remedy(error, forge.context, self._repo.settings.token_env or "")) from None
            raise

    async def _send(self, forge: Forge, run: Run) -> None:
        server, settings = self._server, self._repo.settings
        post = server.verdicts[run.repo].post_for(run, alone=forge.checks_are_labels)
        memory, key = self._repo.memory, f"labels/{run.pr}"
        forge.own_labels = OwnLabels(set(memory.get(key, tuple[str, ...]) or ()), partial(memory.put, key))
        publisher = Publisher(forge, settings.check_name, run.commit)
        forge.http.new_round()
        if post.checks:
            await asyncio.to_thread(publisher.post_checks, post.checks, server.home.run_url(replace(run, id=post.run)))
        if post.comment and settings.comment:
            await asyncio.to_thread(publisher.post_comment, post.comment)
