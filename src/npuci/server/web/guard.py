"""Checks every request's host name and right to read, and adds the headers that keep a page's text from running."""

from __future__ import annotations

from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from npuci.server.settings import LOOPBACK
from npuci.server.web.access import Rights, refusal_to_read
from npuci.server.web.site import Site

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; object-src 'none'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}
_OPEN_TO_ALL = ("/login", "/logout", "/assets/")


class Guard:
    """Wraps the application, and puts who is asking, and their rights, in `request.state`."""

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site
        self._settings = site.server.settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        request.state.visitor, request.state.rights = None, Rights()
        answer = self._app
        try:
            await self._admit(request)
        except HTTPException as error:
            answer = self._site.renderer.error(request, error)
        await answer(scope, receive, send_with_headers)

    async def _admit(self, request: Request) -> None:
        """Refuse those who may read no repo at all. For the others, `Site` checks each repo that an address names."""
        self._check_host(request.headers.get("host", ""))
        request.state.visitor = self._site.access.visitor(request)
        if not request.scope["path"].startswith(_OPEN_TO_ALL):
            request.state.rights = await self._site.access.rights(request.state.visitor)
            if not request.state.rights.readable:
                raise refusal_to_read(request)

    def _check_host(self, host: str) -> None:
        """Keep a server on loopback from other sites, which could reach it by pointing a name of theirs at it."""
        if not self._settings.listens_on_loopback:
            return
        if _without_port(host) not in (*LOOPBACK, _without_port(urlsplit(self._settings.public_url).netloc)):
            raise HTTPException(400, "The server does not go by this name. Put its address in 'url' in server.yaml.")


def _without_port(host: str) -> str:
    name, _, port = host.lower().rpartition(":")
    return name if port.isdecimal() and name else host.lower()
