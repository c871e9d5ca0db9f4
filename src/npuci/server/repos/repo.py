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
from urllib.parse import urlsplit

from npuci.forge.clients import FORGES
from npuci.forge.clients.base import Account, Forge
from npuci.forge.http import RateLimit
from npuci.server.home import ServerHome
from npuci.server.repos.memory import Deliveries, Memory, SeenPull
from npuci.server.repos.mirror import FetchError, Mirror
from npuci.server.rounds import noting_trouble
from npuci.sqlite import Database

_SSH_ADDRESS = re.compile(
    r"(?:ssh://(?:[^@/]+@)?(?P<host>[^:/]+)(?::\d+)?/|[^@/:]+@(?P<scp_host>[^:/]+):/?)(?P<path>.+)"
)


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
        self.tips: Mapping[str, str] = {}  # each branch's commit at the last fetch
        self.hints = Deliveries(database, name)
        self.troubles: dict[str, str] = {}  # what does not work at present, by what was tried; for people
        self.is_public = False  # on its forge; asked only where reading depends on it
        self.visibility_asked = asyncio.Event()
        self._rate_limit = RateLimit()
        is_path = not re.match(r"[^/]+:", self.settings.clone)
        self.url = str((home.folder / self.settings.clone).resolve()) if is_path else self.settings.clone

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror(self.folder / "mirror.git", self.url, self.context.token)

    @property
    def main_branch(self) -> str:
        """Return the main branch's name. It is empty until the repo has been reached, unless the settings name it."""
        return self.settings.branch or self.memory.get("default branch", str) or ""

    def tip_of(self, branch: str) -> str:
        """Return the branch's commit at the last fetch. The main branch stands in for one that is gone."""
        return self.tips.get(branch) or self.tips.get(self.main_branch, "")

    def watches(self, branch: str) -> bool:
        """Return whether pushes to the branch are tested."""
        return branch == self.main_branch or any(fnmatchcase(branch, each) for each in self.settings.branches)

    async def refresh(self) -> dict[str, str]:
        """Fetch the branches, follow a change of the default one, and return each one's commit."""
        self.tips = branches = await self.mirror.refresh()
        if branches and not self.settings.branch and self._default_may_differ(branches):
            usual = next((name for name in (self.main_branch, "main", "master") if name in branches), "")
            self.memory.put("default branch", await self.mirror.default_branch() or usual)
        with noting_trouble(self.troubles, f"Fetching a branch of {self.name}"):
            for branch in filter(self.watches, self.mirror.refused):
                raise FetchError(
                    f"git refuses the branch {branch}. Rewrite its malformed commit. {self.mirror.refused[branch][1]}"
                )
        return branches

    def _default_may_differ(self, branches: Mapping[str, str]) -> bool:
        """Compare the remote's HEAD with the main branch. A working copy's HEAD only says what is checked out there."""
        if self.main_branch not in branches:
            return True
        return self.mirror.head != branches[self.main_branch] and not Path(self.url, ".git").exists()

    def address_for(self, url: str) -> str:
        """Return where to fetch a submodule. An SSH address on the repo's own forge is reached as the repo is."""
        own, ssh = urlsplit(self.url), _SSH_ADDRESS.fullmatch(url)
        if not ssh or own.scheme not in ("http", "https") or (ssh["host"] or ssh["scp_host"]).lower() != own.hostname:
            return url
        top, found, _ = own.path.rpartition(f"/{self.settings.repo}")  # a forge may be served below a path
        return f"{own.scheme}://{own.netloc}{top if found else ''}/{ssh['path']}"

    def seen(self, pr: int) -> SeenPull:
        return self.memory.get(f"pull/{pr}", SeenPull) or SeenPull()

    def head_ref(self, pr: int) -> str:
        """Return the ref under which git finds a pull request's head."""
        return FORGES[self.context.forge].head_ref.format(pr) if self.context.forge else ""

    @contextmanager
    def connected(self) -> Iterator[Forge]:
        """Give a new client of the repo's forge. Its calls block, and leaving ends the waits of any that still do."""
        forge = FORGES[self.context.forge](self.context)
        forge.http.limit = self._rate_limit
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
