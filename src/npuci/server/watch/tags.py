"""Starts a run for each tag that is pushed or moved, if the repo's `tags` name it."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from fnmatch import fnmatchcase

from npuci.server.core import Server
from npuci.server.queue.actions import subject_and_author
from npuci.server.queue.records import Choices, Run, Trigger
from npuci.server.repos.repo import Repo

_KEY = "tags"


@dataclass(frozen=True)
class _SeenTags:
    """Every tag at the last look, so that neither a first look nor a wider pattern releases old ones again."""

    commits: dict[str, str]


async def look_at_tags(server: Server, repo: Repo) -> None:
    """Compare the tags with those of the last look. The difference and its runs are stored in one step."""
    seen = repo.memory.get(_KEY, _SeenTags)
    if not repo.settings.tags:
        if seen:
            repo.memory.drop(_KEY)
        return
    tags, runs = await repo.mirror.tags(), []
    for tag, commit in tags.items():
        if seen and seen.commits.get(tag) != commit and any(fnmatchcase(tag, each) for each in repo.settings.tags):
            title, author = await asyncio.to_thread(subject_and_author, repo.mirror.git, commit)
            full = Choices(full=True)
            runs.append(Run(repo.name, Trigger.TAG, commit, tag=tag, title=title or tag, author=author, choices=full))
    if seen != _SeenTags(tags):
        with server.database.transaction():
            for run in runs:
                server.actions.queue(run)
            repo.memory.put(_KEY, _SeenTags(tags))
