"""Notices whether a repo is public on its forge, which decides whether strangers may read its runs."""

from __future__ import annotations

import asyncio

from npuci.forge.visibility import is_public
from npuci.server.repos.repo import Repo
from npuci.server.rounds import Rounds


async def watch_visibility(repo: Repo) -> None:
    """Ask at every poll, until cancelled. While the forge cannot be reached, its last answer stands."""
    looks = Rounds(repo.troubles, f"Asking whether {repo.name} is public", repo.settings.poll)
    with repo.connected() as forge:
        while True:
            with looks.round():
                forge.http.new_round()
                repo.is_public = await asyncio.to_thread(is_public, forge)
            repo.visibility_asked.set()
            await asyncio.sleep(looks.pause)
