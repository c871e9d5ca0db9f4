"""Finds out who a request comes from, and what they may do."""

from __future__ import annotations

import hmac
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from npuci.forge.clients.base import Account
from npuci.server.core import Server, log
from npuci.server.settings import Token

_OWNER = "owner"  # the name of the token that a server without settings makes up


@dataclass(frozen=True)
class Visitor:
    """Describes someone who has shown a token, or has signed in with the forge."""

    name: str
    token: Token | None = None
    account: Account | None = None
    form_key: str = ""  # of a browser's session. A request that changes anything must repeat it


class Permissions:
    """Knows the tokens, and asks the forge about accounts."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._tokens = dict(server.settings.tokens)
        self._secrets = {name: server.secrets[token.env] for name, token in self._tokens.items()}
        if server.home.checkout:
            self._tokens[_OWNER] = Token(env="UNUSED")
            self._secrets[_OWNER] = secrets.token_urlsafe(24)
            address = f"{server.settings.public_url}/login#{self._secrets[_OWNER]}"
            log.info("To start and cancel runs from the pages, sign in at %s", address)

    @property
    def has_tokens(self) -> bool:
        return bool(self._tokens)

    def visitor(self, request: Request) -> Visitor | None:
        """Return who asks, or None for a stranger. A wrong token is an error, also where strangers may read."""
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            name = self.token_name(secret)
            return Visitor(name, token=self._tokens[name])
        session = request.session
        if "token" in session:
            return Visitor(session["token"], token=self._tokens[session["token"]], form_key=session["form_key"])
        if "account" in session:
            account = Account(*session["account"])
            return Visitor(account.login, account=account, form_key=session["form_key"])
        return None

    def token_name(self, secret: str) -> str:
        """Raises 401 unless it is one of the server's tokens."""
        for name, known in self._secrets.items():
            if _same(secret.strip(), known):
                return name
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

    async def _may_act(self, visitor: Visitor, name: str) -> bool:
        if token := visitor.token:
            return token.may == "act" and (not token.repos or name in token.repos)
        login, repo = self._server.settings.login, self._server.repos.get(name)
        if not (login and repo and visitor.account):
            return False
        # An account's id means something only on the forge that gave it.
        same_forge = repo.context.api_url == self._server.repos[login.repo].context.api_url
        return same_forge and await repo.may_write(visitor.account)


def _same(given: str, known: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), known.encode(errors="replace"))
