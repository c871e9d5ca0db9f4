"""Signs people in, with the forge's account or with a token, and out again."""

from __future__ import annotations

import asyncio
import secrets

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from npuci.forge.login import OAuthApplication
from npuci.server.web.addresses import root_of
from npuci.server.web.sessions import Visitor
from npuci.server.web.site import Site

_LONGEST_ADDRESS = 500  # of the page to return to, which is kept in a cookie
_KEPT_ATTEMPTS = 3  # a browser may begin several logins, in tabs or by going back


def show_choices(site: Site, request: Request) -> Response:
    login = site.server.settings.login
    return site.renderer.page(
        request,
        "login",
        forge=site.server.repos[login.repo].settings.forge if login else "",
        has_tokens=site.access.has_tokens,
        has_own_token=site.access.has_own_token,
        wanted=request.query_params.get("next", ""),
    )


async def take_token(site: Site, request: Request) -> Response:
    site.access.refuse_other_sites(request)
    form = await request.form()
    site.access.sessions.begin(request, site.access.holder_of(str(form.get("token", ""))))
    return _go_on(request, str(form.get("next", "")))


def send_to_forge(site: Site, request: Request) -> Response:
    state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
    attempt = [state, verifier, request.query_params.get("next", "")[:_LONGEST_ADDRESS]]
    request.session["attempts"] = [*request.session.get("attempts", ()), attempt][-_KEPT_ATTEMPTS:]
    return RedirectResponse(_application(site).consent_url(state, verifier), 303)


async def take_code(site: Site, request: Request) -> Response:
    attempts = {state: rest for state, *rest in request.session.get("attempts", ())}
    if request.query_params.get("state") not in attempts:
        address = f"{site.server.settings.public_url}/login"
        raise HTTPException(400, f"This login did not begin in this browser. Begin again at {address}.")
    verifier, wanted = attempts[request.query_params["state"]]
    if request.state.visitor and request.state.visitor.account:  # another try has worked meanwhile
        return _go_on(request, wanted)
    if "code" not in request.query_params:
        raise HTTPException(403, "The forge gave no login. Sign in again, and allow the application.")
    account = await asyncio.to_thread(_application(site).account, request.query_params["code"], verifier)
    visitor = Visitor(account.login, account=account)
    if site.server.settings.read == "login":  # or anyone with an account on a public forge could read
        await site.access.require(visitor, None)
    site.access.sessions.begin(request, visitor)
    return _go_on(request, wanted)


async def sign_out(site: Site, request: Request) -> Response:
    await site.access.actor(request)
    site.access.sessions.end(request)
    request.session.clear()
    return _go_on(request, "")


def _application(site: Site) -> OAuthApplication:
    server, login = site.server, site.server.settings.login
    if login is None:
        raise HTTPException(404, "Signing in with the forge is not set up. Add 'login' to server.yaml.")
    secret, callback = server.secrets[login.client_secret_env], f"{server.settings.public_url}/login/callback"
    return OAuthApplication(server.repos[login.repo].context, login.client_id, secret, callback)


def _go_on(request: Request, wanted: str) -> Response:
    """Go on to the page that was wanted. Its address comes after the root's, so it cannot lead to another site."""
    return RedirectResponse(root_of(request) + wanted, 303)
