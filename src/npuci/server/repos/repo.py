"""Joins what belongs to one watched repo: its settings, its mirror, its forge and what is remembered of it."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from npuci.forge.clients import FORGES
from npuci.forge.clients.base import Account, Forge
from npuci.server.home import ServerHome
from npuci.server.repos.memory import Deliveries, Memory, SeenPull
from npuci.server.repos.mirror import Mirror
from npuci.sqlite import Database


class Repo:
    """Gives access to one watched repo."""

    def __init__(
        self, name: str, home: ServerHome, database: Database, secrets: Mapping[str, str], folder: Path | None = None
    ) -> None:
        self.name = name
        self.settings = home.settings.repos[name]
        self.folder = folder or home.repo_folder(name)  # of its mirror and its checkouts
        self.context = replace(self.settings.forge_context(), token=secrets.get(self.settings.token_env or "", ""))
        self.webhook_secret = secrets.get(self.settings.webhook_secret_env or "", "")
        self.memory = Memory(database, name)
        self.hints = Deliveries(database, name)
        self.troubles: dict[str, str] = {}  # what does not work at present, by what was tried; for people
        is_path = not re.match(r"[^/]+:", self.settings.clone)
        self.url = str((home.folder / self.settings.clone).resolve()) if is_path else self.settings.clone

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror(self.folder / "mirror.git", self.url, self.context.token)

    @property
    def main_branch(self) -> str:
        """Return the main branch's name. It is empty until the repo has been reached, unless the settings name it."""
        return self.settings.branch or self.memory.get("default branch", str) or ""

    def watches(self, branch: str) -> bool:
        """Return whether pushes to the branch are tested."""
        return branch == self.main_branch or any(fnmatchcase(branch, each) for each in self.settings.branches)

    async def refresh(self) -> dict[str, str]:
        """Fetch the branches, and learn which is the main one if that is not known. Gives each one's commit."""
        branches = await self.mirror.refresh()
        if branches and not self.settings.branch and self.main_branch not in branches:
            usual = next((name for name in ("main", "master") if name in branches), "")
            self.memory.put("default branch", await self.mirror.default_branch() or usual)
        return branches

    def seen(self, pr: int) -> SeenPull:
        return self.memory.get(f"pull/{pr}", SeenPull) or SeenPull()

    def head_ref(self, pr: int) -> str:
        """Return the ref under which git finds a pull request's head."""
        return FORGES[self.context.forge].head_ref.format(pr) if self.context.forge else ""

    @contextmanager
    def connected(self) -> Iterator[Forge]:
        """Give a new client of the repo's forge. Its calls block, and leaving ends the waits of any that still do."""
        forge = FORGES[self.context.forge](self.context)
        try:
            yield forge
        finally:
            forge.http.hurry()
            forge.http.close()

    async def may_write(self, account: Account) -> bool:
        """Ask the forge whether the account may push to the repo. Raises ForgeError if it does not say."""
        if not self.context.forge:
            return False
        with self.connected() as forge:
            return await asyncio.to_thread(forge.may_write, account)
