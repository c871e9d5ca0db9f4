"""Signs people in, with the forge's account or with a token, and out again."""

from __future__ import annotations

import asyncio
import secrets

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from npuci.forge.login import OAuthApplication
from npuci.server.web.access import Visitor
from npuci.server.web.addresses import root_of
from npuci.server.web.site import Site

_LONGEST_ADDRESS = 1000  # of the page to return to, which is kept in a cookie


def show_choices(site: Site, request: Request) -> Response:
    login = site.server.settings.login
    return site.renderer.page(
        request,
        "login",
        forge=site.server.repos[login.repo].settings.forge if login else "",
        has_tokens=site.access.has_tokens,
        has_no_settings=bool(site.server.home.checkout),
        wanted=request.query_params.get("next", ""),
    )


async def take_token(site: Site, request: Request) -> Response:
    site.access.refuse_other_sites(request)
    form = await request.form()
    name = site.access.token_name(str(form.get("token", "")))
    return _begin_session(request, str(form.get("next", "")), token=name)


def send_to_forge(site: Site, request: Request) -> Response:
    state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
    request.session["attempt"] = [state, verifier, request.query_params.get("next", "")[:_LONGEST_ADDRESS]]
    return RedirectResponse(_application(site).consent_url(state, verifier), 303)


async def take_code(site: Site, request: Request) -> Response:
    state, verifier, wanted = request.session.pop("attempt", None) or (None, "", "")
    if not state or state != request.query_params.get("state"):
        address = f"{site.server.settings.public_url}/login"
        raise HTTPException(400, f"This login did not begin in this browser. Begin again at {address}.")
    if "code" not in request.query_params:
        raise HTTPException(403, "The forge gave no login. Sign in again, and allow the application.")
    account = await asyncio.to_thread(_application(site).account, request.query_params["code"], verifier)
    if site.server.settings.read == "login":  # or anyone with an account on a public forge could read
        await site.access.require(Visitor(account.login, account=account), None)
    return _begin_session(request, wanted, account=[account.id, account.login])


async def sign_out(site: Site, request: Request) -> Response:
    await site.access.actor(request)
    request.session.clear()
    return RedirectResponse(root_of(request), 303)


def _application(site: Site) -> OAuthApplication:
    server, login = site.server, site.server.settings.login
    if login is None:
        raise HTTPException(404, "Signing in with the forge is not set up. Add 'login' to server.yaml.")
    secret, callback = server.secrets[login.client_secret_env], f"{server.settings.public_url}/login/callback"
    return OAuthApplication(server.repos[login.repo].context, login.client_id, secret, callback)


def _begin_session(request: Request, wanted: str, **who: object) -> Response:
    """Go on to the page that was wanted. Its address comes after the root's, so it cannot lead to another site."""
    request.session.clear()
    request.session.update(who, form_key=secrets.token_urlsafe(24))
    return RedirectResponse(root_of(request) + wanted, 303)
