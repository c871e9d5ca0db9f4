"""Signing in, with the forge's account or with a token, and signing out."""

from __future__ import annotations

import asyncio
import secrets

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from npuci.forge.login import OAuthApplication
from npuci.server.core import Server
from npuci.server.web.access import Permissions, Visitor
from npuci.server.web.addresses import root_of
from npuci.server.web.render import Renderer

_LONGEST_ADDRESS = 1000  # of the page to return to, which is kept in a cookie


class SignIn:
    """The routes below /login. A session lives in a signed cookie."""

    def __init__(self, server: Server, access: Permissions, renderer: Renderer) -> None:
        self._server = server
        self._access = access
        self._renderer = renderer

    def routes(self) -> list[Route]:
        return [
            Route("/login", self._show_choices),
            Route("/login", self._take_token, methods=["POST"]),
            Route("/login/forge", self._send_to_forge),
            Route("/login/callback", self._take_code),
            Route("/logout", self._sign_out, methods=["POST"]),
        ]

    def _show_choices(self, request: Request) -> Response:
        login = self._server.settings.login
        return self._renderer.page(
            request,
            "login",
            forge=self._server.repos[login.repo].settings.forge if login else "",
            has_tokens=self._access.has_tokens,
            has_no_settings=bool(self._server.home.checkout),
            wanted=request.query_params.get("next", ""),
        )

    async def _take_token(self, request: Request) -> Response:
        self._access.refuse_other_sites(request)
        form = await request.form()
        name = self._access.token_name(str(form.get("token", "")))
        return _begin_session(request, str(form.get("next", "")), token=name)

    def _send_to_forge(self, request: Request) -> Response:
        state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
        request.session["attempt"] = [state, verifier, request.query_params.get("next", "")[:_LONGEST_ADDRESS]]
        return RedirectResponse(self._application().consent_url(state, verifier), 303)

    async def _take_code(self, request: Request) -> Response:
        state, verifier, wanted = request.session.pop("attempt", None) or (None, "", "")
        if not state or state != request.query_params.get("state"):
            address = f"{self._server.settings.public_url}/login"
            raise HTTPException(400, f"This login did not begin in this browser. Begin again at {address}.")
        if "code" not in request.query_params:
            raise HTTPException(403, "The forge gave no login. Sign in again, and allow the application.")
        account = await asyncio.to_thread(self._application().account, request.query_params["code"], verifier)
        if self._server.settings.read == "login":  # or anyone with an account on a public forge could read
            await self._access.require(Visitor(account.login, account=account), None)
        return _begin_session(request, wanted, account=[account.id, account.login])

    async def _sign_out(self, request: Request) -> Response:
        await self._access.actor(request)
        request.session.clear()
        return RedirectResponse(root_of(request), 303)

    def _application(self) -> OAuthApplication:
        server, login = self._server, self._server.settings.login
        if login is None:
            raise HTTPException(404, "Signing in with the forge is not set up. Add 'login' to server.yaml.")
        secret, callback = server.secrets[login.client_secret_env], f"{server.settings.public_url}/login/callback"
        return OAuthApplication(server.repos[login.repo].context, login.client_id, secret, callback)


def _begin_session(request: Request, wanted: str, **who: object) -> Response:
    """Go on to the page that was wanted. Its address comes after the root's, so it cannot lead to another site."""
    request.session.clear()
    request.session.update(who, form_key=secrets.token_urlsafe(24))
    return RedirectResponse(root_of(request) + wanted, 303)
