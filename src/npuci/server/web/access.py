"""Finds out who a request comes from, and what they may do."""

from __future__ import annotations

import asyncio
import hmac
import math
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from npuci.errors import ForgeError
from npuci.forge.http import RefusedError
from npuci.server.core import Server, log
from npuci.server.settings import Token
from npuci.server.web.sessions import Sessions, Visitor

_OWNER = "owner"  # the name of the token that a server makes up where nobody else could sign in
_RIGHTS_SECONDS = 60  # for which the forge's word on an account decides what it may read
_FIRST_ANSWER_SECONDS = 10  # that a reader waits after a start, for the forge to say which repos are public


@dataclass(frozen=True)
class Rights:
    """Says which repos a request may see and act on."""

    readable: tuple[str, ...] = ()
    reads_all: bool = False  # every repo, and so what tells of them all: the runners and the metrics
    writable: tuple[str, ...] = ()  # for what pages offer; an action asks the forge again


class Permissions:
    """Knows the tokens and the sessions, and asks the forge about accounts."""

    def __init__(self, server: Server) -> None:
        settings = server.settings
        self.sessions = Sessions()
        self._server = server
        self._tokens = dict(settings.tokens)
        self._secrets = {name: server.secrets[token.env] for name, token in self._tokens.items()}
        self.has_own_token = not (settings.login or settings.tokens) and bool(
            server.home.checkout or settings.reading != "public"
        )
        if self.has_own_token:
            self._tokens[_OWNER] = Token(env="UNUSED", may="act" if server.home.checkout else "read")
            self._secrets[_OWNER] = secrets.token_urlsafe(24)
            purpose = "start and cancel runs from the pages" if server.home.checkout else "read private repos' pages"
            log.info("To %s, sign in at %s/login#%s", purpose, settings.public_url, self._secrets[_OWNER])

    @property
    def has_tokens(self) -> bool:
        return bool(self._tokens)

    def visitor(self, request: Request) -> Visitor | None:
        """Return who asks, or None for a stranger. A wrong token is an error, also where strangers may read."""
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        return self.holder_of(secret) if scheme.lower() == "bearer" else self.sessions.visitor(request)

    async def rights(self, visitor: Visitor | None) -> Rights:
        """Work out what the visitor, or a stranger, may do."""
        repos, reading = self._server.repos, self._server.settings.reading
        writable = tuple([name for name in repos if visitor and await self._lately_might_act(visitor, name)])
        if reading == "public" or (visitor and visitor.token) or (reading == "login" and writable):
            return Rights(tuple(repos), True, writable)
        if reading == "login":
            return Rights()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_ANSWER_SECONDS):
                for repo in (repo for repo in repos.values() if repo.settings.forge):
                    await repo.visibility_asked.wait()
        readable = tuple(name for name, repo in repos.items() if repo.is_public or name in writable)
        return Rights(readable, len(readable) == len(repos), writable)

    def holder_of(self, secret: str) -> Visitor:
        """Return whose token that is. Raises 401 unless it is one of the server's tokens."""
        for name, known in self._secrets.items():
            if _same(secret.strip(), known):
                return Visitor(name, token=self._tokens[name])
        raise HTTPException(401, "That is none of this server's tokens.")

    async def actor(self, request: Request) -> Visitor:
        """Return who asks for an action. Raises 401 for a stranger, and 403 if another site may have asked."""
        visitor: Visitor | None = request.state.visitor
        if visitor is None:
            raise HTTPException(401, "This needs a login or a bearer token.")
        if visitor.form_key:
            self.refuse_other_sites(request)
            given = request.headers.get("x-csrf-token") or (await request.form()).get("form_key", "")
            if not _same(str(given), visitor.form_key):
                raise HTTPException(403, "The page is from an earlier session. Reload it, and try again.")
        return visitor

    async def run_to_act_on(self, request: Request) -> tuple[int, str]:
        """Return the id of the run that the address names and the name of who asks, if they may act on it."""
        visitor = await self.actor(request)
        run = self._server.store.run(request.path_params["run"])
        await self.require(visitor, run.repo)
        return run.id, visitor.name

    def refuse_other_sites(self, request: Request) -> None:
        """Raises 403 if the browser says that another site's page sent the request."""
        own = (urlsplit(self._server.settings.public_url).netloc, request.headers.get("host"))
        if "origin" in request.headers and request.headers["origin"].partition("://")[2] not in own:
            raise HTTPException(403, "The request came from another site's page. Use this server's own.")

    async def require(self, visitor: Visitor, repo: str | None) -> None:
        """Raises 403 unless the visitor may act on the repo; with None, on any repo."""
        for name in self._server.repos if repo is None else [repo]:
            if await self._may_act(visitor, name):
                return
        needed = "a token that may act on" if visitor.token else "write access to"
        raise HTTPException(403, f"This needs {needed} {repo or 'one of the repos'}, which {visitor.name} lacks.")

    async def _lately_might_act(self, visitor: Visitor, name: str) -> bool:
        """Ask the forge no more than once a minute. While it cannot be reached, its last word stands."""
        may, asked = visitor.rights.get(name, (False, -math.inf))
        if time.monotonic() - asked > _RIGHTS_SECONDS:
            try:
                may = await self._may_act(visitor, name)
            except ForgeError as error:
                may = may and not isinstance(error, RefusedError)
            visitor.rights[name] = may, time.monotonic()
        return may

    async def _may_act(self, visitor: Visitor, name: str) -> bool:
        if token := visitor.token:
            return token.may == "act" and (not token.repos or name in token.repos)
        login, repo = self._server.settings.login, self._server.repos.get(name)
        if not (login and repo and visitor.account):
            return False
        # An account's id means something only on the forge that gave it.
        same_forge = repo.context.api_url == self._server.repos[login.repo].context.api_url
        return same_forge and await repo.may_write(visitor.account)


def refusal_to_read(request: Request) -> HTTPException:
    """Make the error for a request that may not see what it asks for."""
    if visitor := request.state.visitor:
        return HTTPException(403, f"This is not public, and {visitor.name} lacks write access to its repo.")
    return HTTPException(401, "This needs a login or a bearer token.")


def _same(given: str, known: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), known.encode(errors="replace"))
