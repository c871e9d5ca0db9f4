"""Defines server.yaml, which holds no secret, only the names of the variables that do."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, ByteSize, Field, model_validator

from npuci.config.base import Name, Seconds, SecretName, SecretNames, Section, Words
from npuci.config.pool import Pool
from npuci.forge.context import Context, Overrides, detect
from npuci.hub.credentials import Address, split_address

DEFAULT_LISTEN = "127.0.0.1:8010"
LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


def _web_address(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url):
        raise ValueError("it must be an address such as https://ci.example.org, with no password in it")
    return url.rstrip("/")


def _clone_address(url: str) -> str:
    if url.startswith("-") or re.match(r"\w+::", url):
        raise ValueError("it must be a git URL or a path")
    if url.startswith(("http://", "https://")) and urlsplit(url).username:
        raise ValueError("it must hold no user name or password. Name the token's variable in 'token_env'")
    return url


def _schedule(expression: str) -> str:
    try:
        next(CronSim(expression, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"'{expression}' is no schedule ({error}). Write it as for cron: \"17 2 * * *\"") from None
    return expression


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"there is no time zone '{name}'. Give one such as Asia/Shanghai") from None
    return name


WebAddress = Annotated[str, AfterValidator(_web_address)]


class RepoSettings(Section):
    """A repo that the server watches."""

    clone: Annotated[str, Field(min_length=1), AfterValidator(_clone_address)]
    """Any git URL, or a path relative to the server's folder."""
    branch: str | None = None
    """The main branch. Default: the repo's default branch."""
    branches: Words = ()
    """Further branches whose pushes are tested, such as `release/*`."""
    tags: Words = ()
    """The tags, such as `v*`, that start a run of the full matrix when they are pushed."""
    secrets: SecretNames = ()
    """The server's variables that steps of the watched branches and tags may ask for."""
    cards_label: Annotated[str, Field(min_length=1, max_length=50)] | None = None
    """Until a pull request has this label, only its steps without cards run, and its check stays pending."""
    poll: Seconds = 60
    """Seconds between looks at the repo. A webhook brings the next look forward."""
    nightly: Annotated[str, AfterValidator(_schedule)] | None = None
    """When the nightly starts, as for cron, in the server's `timezone`."""
    forge: Literal["github", "gitlab", "gitea", "forgejo", "gitee", "gitcode", "atomgit"] | None = None
    """With a forge, pull requests are tested too, and results are posted. It needs `repo` and `token_env`."""
    api_url: WebAddress | None = None
    """The forge's address; for GitHub Enterprise it ends in `/api/v3`. Default: its public service."""
    repo: Annotated[str, Field(pattern=r"^\w[\w.+-]*(/\.?[\w+-][\w.+-]*)+$")] | None = None
    """The repo's name on the forge, as owner/name."""
    token_env: SecretName | None = None
    """The variable that holds the forge's token. It is also the password for an http(s) `clone`."""
    webhook_secret_env: SecretName | None = None
    """The variable that holds the webhook's secret. Without one, every webhook is refused."""
    chat_env: SecretName = "NPUCI_WEBHOOK"
    """The variable that holds the address to which the nightly's summary goes, if it is set."""
    chat_secret_env: SecretName = "NPUCI_WEBHOOK_SECRET"
    """The variable that holds that chat's signing secret, if it has one."""
    check_name: Name = "npuci"
    """The overall check's name, and the start of every other check's."""
    comment: bool = True
    """Whether to keep a comment with the results on each pull request."""
    drafts: bool = False
    """Whether draft pull requests are tested without being asked for."""
    submodules: Words = ()
    """URLs that submodules may come from, besides those that the main branch uses; `*` is a wildcard."""

    @model_validator(mode="after")
    def _forge_is_complete(self) -> Self:
        if not self.forge and (self.repo or self.api_url):
            raise ValueError("'repo' and 'api_url' need 'forge'. Add it")
        if self.forge and not (self.repo and self.token_env):
            raise ValueError("'forge' needs 'repo' and 'token_env'. Add them")
        if self.forge and not self.forge_context().api_url:
            raise ValueError(f"{self.forge} has no public service, so it needs 'api_url'. Add it")
        return self

    def forge_context(self) -> Context:
        """Describe the repo on its forge, still without a token."""
        return detect({}, Overrides(forge=self.forge, api_url=self.api_url, repo=self.repo))


class Login(Section):
    """Signing in with a forge's account, through an OAuth application registered there."""

    repo: Name
    """The entry of `repos` whose forge people sign in with."""
    client_id: str
    """The application's id."""
    client_secret_env: SecretName
    """The variable that holds the application's secret."""


class Token(Section):
    """A bearer token for a program."""

    env: SecretName
    """The variable that holds it."""
    may: Literal["read", "act"] = "act"
    """It may `read`, or also `act`: start, cancel, rerun, approve and merge."""
    repos: Words = ()
    """The repos that it may act on. Default: all."""


class Keep(Section):
    """How long runs are kept. The history behind the dashboards is never cut."""

    days: float = Field(default=365, gt=0)
    """Runs are forgotten after this long."""
    file_days: float = Field(default=30, gt=0)
    """Their logs and artifacts are deleted after this long, as is evidence that no branch or pull request needs."""
    size: ByteSize = ByteSize(20 * 10**9)
    """The cap on all logs and artifacts. Past it the oldest go sooner, but never the last run's."""


class ServerSettings(Section):
    """npuci's server.yaml."""

    version: Literal[1]
    """The format of this file."""
    listen: Address = DEFAULT_LISTEN
    """HOST:PORT to listen on."""
    url: WebAddress | None = None
    """The address that checks and comments link to. Default: from `listen`."""
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    """The time zone of the schedules, such as Asia/Shanghai."""
    repos: dict[Name, RepoSettings] = Field(min_length=1)
    """The repos to watch, by the name that they have in addresses."""
    pools: dict[Name, Pool] = {}
    """The pools, beside those in `runners/<pool>.yaml` here. With none in either, each repo's main branch has them."""
    max_runs: int = Field(default=4, ge=1, le=256)
    """Runs at a time, besides nightlies. Their jobs take turns at the pools' slots."""
    fork_hub: str | None = None
    """A guest's credentials file, with which forks' runs use the hub. Relative to the server's folder."""
    read: Literal["public", "login"] | None = None
    """Who may see the pages and read the API: anyone (`public`), or only those with a `login` or a token.

    Default: anyone for a repo that is public on its forge, and for a server that has no `url` and listens on loopback.
    """
    login: Login | None = None
    tokens: dict[Name, Token] = {}
    """Bearer tokens, by the name of whoever uses each."""
    keep: Keep = Keep()

    @model_validator(mode="after")
    def _login_has_a_forge(self) -> Self:
        if self.login and not (self.login.repo in self.repos and self.repos[self.login.repo].forge):
            raise ValueError("login.repo must name an entry of 'repos' that has a 'forge'")
        if self.read == "login" and not (self.login or self.tokens):
            raise ValueError("with 'read: login' and neither 'login' nor 'tokens', nobody could read. Add one")
        return self

    @property
    def public_url(self) -> str:
        """Return the server's address for people, without a closing slash."""
        host, port = split_address(self.listen)
        return self.url or f"http://{'localhost' if host in ('0.0.0.0', '[::]') else host}:{port}"

    @property
    def listens_on_loopback(self) -> bool:
        return split_address(self.listen)[0].lower() in LOOPBACK

    @property
    def reading(self) -> Literal["public", "login", "by repo"]:
        """Return `read`, or what its default comes to."""
        return self.read or ("public" if self.listens_on_loopback and not self.url else "by repo")

    def needed_variables(self) -> Iterator[str]:
        """Yield the names of the variables that must be set."""
        for repo in self.repos.values():
            yield from filter(None, (repo.token_env, repo.webhook_secret_env, *repo.secrets))
        if self.login:
            yield self.login.client_secret_env
        yield from (token.env for token in self.tokens.values())

    def lack_of(self, secrets: Mapping[str, str]) -> str:
        """Return the complaint about variables that must be set and are not, or ""."""
        missing = sorted({name for name in self.needed_variables() if not secrets.get(name)})
        return f"server.yaml names variables that are not set: {', '.join(missing)}. Set them." if missing else ""

    def secret_variables(self) -> set[str]:
        """Return the names of all variables that may hold a secret."""
        chats = (name for repo in self.repos.values() for name in (repo.chat_env, repo.chat_secret_env))
        return {*self.needed_variables(), *chats}
