"""Tries what the server would do with its settings. It changes nothing, so a server may be running."""

from __future__ import annotations

import asyncio
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from npuci.config.load import cache_folder
from npuci.doctor.checkup import Checkup
from npuci.doctor.host import check_clusters
from npuci.errors import Exit, UsageError
from npuci.execute.cache.store import Store
from npuci.forge.http import RefusedError
from npuci.hub.credentials import Credentials
from npuci.plan.project import Project
from npuci.plan.select import Selection, make_plan
from npuci.report.text import plural
from npuci.server.database import open_database
from npuci.server.home import ServerHome
from npuci.server.queue.sandbox import require_sandbox
from npuci.server.queue.trust import governed_config, hub_for_forks
from npuci.server.repos.checkouts import Checkouts
from npuci.server.repos.repo import Repo
from npuci.server.settings import ServerSettings
from npuci.server.watch.schedule import next_due


def check_server(home: ServerHome, secrets: Mapping[str, str], read_hub: Callable[[], Credentials | None]) -> Checkup:
    """Check the variables, the hub and each repo."""
    checkup, settings = Checkup(), home.settings
    checkup.add("settings", "ok", f"{plural(len(settings.repos), 'repo')}, served at {settings.public_url}")
    _check_address(checkup, settings)
    if complaint := settings.lack_of(secrets):
        checkup.add("variables", "problem", complaint, Exit.USAGE)
    hub = checkup.try_hub(read_hub)
    for name in settings.repos:
        with tempfile.TemporaryDirectory() as scratch, closing(open_database(Path(scratch, "memory"))) as database:
            repo = Repo(name, home, database, secrets, Path(scratch))
            with checkup.checking(f"{name}: main branch"):
                asyncio.run(_check_main_branch(checkup, home, repo, hub))
            _check_forge(checkup, repo)
            _tell_of_triggers(checkup, settings, repo)
    return checkup


def _check_address(checkup: Checkup, settings: ServerSettings) -> None:
    if not (settings.url or settings.listens_on_loopback):
        checkup.add("address", "warning", f"Checks will link to {settings.public_url}. Set 'url' if that is wrong.")
    if settings.read == "public":
        checkup.add("reading", "warning", "With 'read: public', whoever reaches the server can read every log.")
    elif settings.reading == "by repo" and not (settings.login or settings.tokens):
        checkup.add("reading", "warning", "Only public repos' pages are open. For the others, add 'login' or 'tokens'.")


async def _check_main_branch(checkup: Checkup, home: ServerHome, repo: Repo, hub: Credentials | None) -> None:
    """Fetch it and plan its first run. Then see whether a fork of it could run."""
    commit = (await repo.refresh()).get(repo.main_branch)
    if not commit:
        raise UsageError(f"{repo.url} has no branch '{repo.main_branch or 'main'}'. Push one, or set 'branch'.")
    async with Checkouts(repo).of(commit, fork=False) as root:
        config = governed_config(root, home, repo, fork=False)
        jobs = make_plan(Project(config), Selection()).jobs
        found = f"{repo.main_branch} at {commit[:10]} has {plural(len(jobs), 'job')}"
        checkup.add(f"{repo.name}: main branch", "ok", found)
        await asyncio.to_thread(check_clusters, checkup, config, Store(cache_folder()))
        if not repo.settings.forge:
            return
        try:
            governed_config(root, home, repo, fork=True)
            hub_for_forks(home, hub)
            require_sandbox(home)
        except UsageError as error:
            checkup.add(f"{repo.name}: forks", "warning", f"They cannot run. {error}")
        else:
            checkup.add(f"{repo.name}: forks", "ok", "They run in containers, once approved.")


def _check_forge(checkup: Checkup, repo: Repo) -> None:
    name = f"{repo.name}: forge"
    if not repo.settings.forge:
        checkup.add(name, "skipped", "With no 'forge', pull requests are not tested and nothing is posted.")
        return
    if not repo.context.token:
        checkup.add(name, "skipped", f"{repo.settings.token_env} is not set.")
        return
    with repo.connected() as forge, checkup.checking(name):
        try:
            pulls = plural(len(forge.open_pull_requests()), "open pull request")
        except RefusedError as error:
            remedy = f"Check 'api_url', 'repo' and the token, which needs {forge.needs}."
            raise UsageError(f"{str(error).rstrip('.')}. {remedy}") from None
        try:
            account = forge.own_account()
            may_write = forge.may_write(account)
        except RefusedError as error:
            checkup.add(name, "warning", f"{pulls}, but the token's rights are unknown: {error}")
            return
        if not may_write:
            raise UsageError(f"The token's account, {account.login}, cannot post checks. Give it write access.")
        checkup.add(name, "ok", f"{forge.title} as {account.login}; {pulls}")


def _tell_of_triggers(checkup: Checkup, settings: ServerSettings, repo: Repo) -> None:
    polls = f"It looks every {repo.settings.poll:g} s"
    hooks = f", and takes webhooks at {settings.public_url}/hooks/{repo.name}" * bool(repo.settings.webhook_secret_env)
    checkup.add(f"{repo.name}: changes", "ok", polls + hooks)
    if repo.settings.nightly:
        due = datetime.fromtimestamp(
            next_due(repo.settings.nightly, settings.timezone, time.time()), ZoneInfo(settings.timezone)
        )
        checkup.add(f"{repo.name}: nightly", "ok", f"The next is at {due:%Y-%m-%d %H:%M}, {settings.timezone}")
