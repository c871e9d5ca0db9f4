"""Starts runs for pushes to the watched branches, for a merge queue's entries, and for the nightly."""

from __future__ import annotations

import asyncio
import re
import time
from dataclasses import replace

from npuci.errors import UsageError
from npuci.server.core import Server
from npuci.server.queue.actions import subject_and_author
from npuci.server.queue.records import OPEN, Choices, Run, Trigger
from npuci.server.repos.repo import Repo
from npuci.server.rounds import Rounds, noting_trouble, wait_for
from npuci.server.watch.schedule import next_due
from npuci.server.watch.tags import look_at_tags

_QUEUE_ENTRY = re.compile(r"gh-readonly-queue/(.+)/pr-\d+-\w+")
_CLOCK_SECONDS = 20  # between looks at the clock, which may be set or may have slept


async def watch_branches(server: Server, repo: Repo) -> None:
    """Look at the branches and tags at every poll and after every webhook, for ever."""
    looks = Rounds(repo.troubles, f"Fetching {repo.name}", repo.settings.poll)
    while True:
        with looks.round():
            hints = repo.hints.waiting(pulls=False)
            await _look(server, repo)
            await look_at_tags(server, repo)
            for hint in hints:
                repo.hints.settle(hint)
        await wait_for(repo.hints.about_branches, looks.pause)


async def _look(server: Server, repo: Repo) -> None:
    """Compare the branches with those of the last look. Each difference and its run are stored in one step."""
    branches = await repo.refresh()
    if branches and repo.main_branch not in branches:
        raise UsageError(f"It has no branch '{repo.main_branch}'. Name the main branch under 'branch' in server.yaml.")
    wanted = {name: commit for name, commit in branches.items() if repo.watches(name) or _queued_for(name)}
    ledger = server.verdicts[repo.name].ledger
    known = repo.memory.below("head/", str)
    for branch in known.keys() - wanted.keys():
        with server.database.transaction():
            server.actions.cancel_pushes(repo.name, branch, "Cancelled: its branch is gone")
            repo.memory.drop(f"head/{branch}")
            ledger.drop(f"branch/{branch}")
    for branch, commit in sorted(wanted.items(), key=lambda item: item[0] != repo.main_branch):
        if known.get(branch) != commit:
            run = await _run_of(repo, Trigger.PUSH, branch, commit)
            old = known.get(branch)
            follows = bool(old) and await asyncio.to_thread(repo.mirror.merge_base, old or "", commit) == old
            with server.database.transaction():
                # A run that has begun is left to finish, or frequent pushes would leave the branch with no verdict.
                server.actions.cancel_pushes(repo.name, branch, f"Superseded by {commit[:10]}", but_started=follows)
                server.actions.queue(replace(run, choices=Choices(full=not (follows or run.base))))
                repo.memory.put(f"head/{branch}", commit)


async def keep_schedule(server: Server, repo: Repo, schedule: str) -> None:
    """Queue the nightly whenever it is due, for ever. Nights that were missed give one run between them."""
    while True:
        wait = float(_CLOCK_SECONDS)
        with noting_trouble(repo.troubles, f"Starting the nightly of {repo.name}"):
            if (last := repo.memory.get("nightly", float)) is None:
                repo.memory.put("nightly", last := time.time())
            left = next_due(schedule, server.settings.timezone, last) - time.time()
            if left <= 0:
                await _queue_nightly(server, repo)
            wait = min(wait, left)
        await asyncio.sleep(wait)


async def _queue_nightly(server: Server, repo: Repo) -> None:
    commit = (await repo.refresh()).get(repo.main_branch)
    if not commit:
        raise UsageError("The repo has no main branch yet.")
    run = replace(await _run_of(repo, Trigger.NIGHTLY, repo.main_branch, commit), choices=Choices(full=True))
    with server.database.transaction():
        if not server.store.runs(repo=repo.name, event=Trigger.NIGHTLY, states=OPEN):
            server.actions.queue(run)
        repo.memory.put("nightly", time.time())


async def _run_of(repo: Repo, event: Trigger, branch: str, commit: str) -> Run:
    title, author = await asyncio.to_thread(subject_and_author, repo.mirror.git, commit)
    return Run(repo.name, event, commit, branch=branch, base=_queued_for(branch), title=title, author=author)


def _queued_for(branch: str) -> str:
    """The branch whose merge queue this one is an entry of, or ""."""
    entry = _QUEUE_ENTRY.fullmatch(branch)
    return entry[1] if entry else ""
