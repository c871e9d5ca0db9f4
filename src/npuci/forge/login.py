"""Finds out who someone is on a forge, through OAuth. Their token is used for that one question, and is not kept."""

from __future__ import annotations

from dataclasses import dataclass, field

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.requests_client import OAuth2Session

from npuci.errors import ForgeError
from npuci.forge.clients.base import Account
from npuci.forge.context import Context, text_at
from npuci.forge.links import site_url

_TIMEOUT = 20  # seconds
# By forge: the page that asks for consent, the address that gives the token, and the least scope that tells who it is.
_PATHS = {
    "github": ("/login/oauth/authorize", "/login/oauth/access_token", None),
    "gitea": ("/login/oauth/authorize", "/login/oauth/access_token", "read:user"),
    "gitlab": ("/oauth/authorize", "/oauth/token", "read_user"),
    "gitee": ("/oauth/authorize", "/oauth/token", "user_info"),
    "gitcode": ("/oauth/authorize", "/oauth/token", "all_user"),
}


@dataclass(frozen=True)
class OAuthApplication:
    """Signs people in through an application that is registered on a forge."""

    forge: Context
    client_id: str
    client_secret: str = field(repr=False)
    callback: str  # where the forge sends people back to

    def consent_url(self, state: str, verifier: str) -> str:
        """Return where to send someone to sign in. Both arguments are random, and kept until they come back."""
        page = site_url(self.forge) + _PATHS[self.forge.forge][0]
        with self._session() as session:
            url, _ = session.create_authorization_url(page, state=state, code_verifier=verifier)
        return str(url)

    def account(self, code: str, verifier: str) -> Account:
        """Find out who came back with this code."""
        try:
            with self._session() as session:
                self._fetch_token(session, code, verifier)
                reply = session.get(f"{self.forge.api_url}/user")
                reply.raise_for_status()
                user = reply.json()
        except (AuthlibBaseError, requests.RequestException, ValueError) as error:
            why = error.error if isinstance(error, AuthlibBaseError) else type(error).__name__
            raise ForgeError(f"The forge did not confirm the login ({why}). Check 'login' in server.yaml.") from None
        account = Account(text_at(user, "id"), text_at(user, "login") or text_at(user, "username"))
        if not (account.id and account.login):
            raise ForgeError("The forge did not say whose login this is. Check the application's scopes.")
        return account

    def _fetch_token(self, session: OAuth2Session, code: str, verifier: str) -> None:
        address = site_url(self.forge) + _PATHS[self.forge.forge][1]
        if self.forge.forge != "gitcode":
            session.fetch_token(address, code=code, code_verifier=verifier)
            return
        # GitCode reads these from the query, and knows no others.
        query = {"grant_type": "authorization_code", "code": code}
        query |= {"client_id": self.client_id, "client_secret": self.client_secret}
        reply = session.request("POST", address, params=query, withhold_token=True, allow_redirects=False)
        reply.raise_for_status()
        session.token = {"access_token": text_at(reply.json(), "access_token"), "token_type": "Bearer"}

    def _session(self) -> OAuth2Session:
        return OAuth2Session(
            self.client_id,
            self.client_secret,
            token_endpoint_auth_method="client_secret_post",
            scope=_PATHS[self.forge.forge][2],
            redirect_uri=self.callback,
            code_challenge_method="S256",
            default_timeout=_TIMEOUT,
        )
