"""Holds the parts that the pages, the API and the background work share."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping

from npuci.engine.resources import Resources
from npuci.server.database import open_database
from npuci.server.home import ServerHome
from npuci.server.queue.actions import Actions
from npuci.server.queue.changes import Changes
from npuci.server.queue.store import RunStore
from npuci.server.queue.verdicts import Verdicts
from npuci.server.repos.checkouts import Checkouts
from npuci.server.repos.repo import Repo

log = logging.getLogger("npuci.server")


class Server:
    """Opens the store and the repos, and starts no work. `secrets` has the variables that the settings name."""

    def __init__(self, home: ServerHome, resources: Resources, secrets: Mapping[str, str]) -> None:
        home.folder.mkdir(parents=True, exist_ok=True)
        self.home = home
        self.settings = home.settings
        self.resources = resources
        self.secrets = secrets
        self.changes = Changes()
        self.database = open_database(home.database)
        self.store = RunStore(
            self.database, self.changes, {name for name, repo in home.settings.repos.items() if repo.forge}
        )
        self.repos = {name: Repo(name, home, self.database, secrets) for name in home.settings.repos}
        self.checkouts = {name: Checkouts(repo) for name, repo in self.repos.items()}
        self.verdicts = {name: Verdicts(self.store, repo, home) for name, repo in self.repos.items()}
        self.actions = Actions(self.store, self.repos, home, self.checkouts)
        self.troubles: dict[str, str] = {}  # as each repo's, for what belongs to none
        self.held_up: dict[int, str] = {}  # what each queued run waits for, by its id; for people
        self.stopping = asyncio.Event()  # set when the server is told to stop; streams should end then
