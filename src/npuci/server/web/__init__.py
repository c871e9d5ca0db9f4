"""The pages and the JSON API."""

from __future__ import annotations

import secrets
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from npuci.errors import NpuciError
from npuci.server.core import Server
from npuci.server.web.access import Permissions
from npuci.server.web.api import Api
from npuci.server.web.badge import Badges
from npuci.server.web.buttons import Buttons
from npuci.server.web.files import Downloads
from npuci.server.web.guard import Guard
from npuci.server.web.live import Streams
from npuci.server.web.login import SignIn
from npuci.server.web.metrics import Metrics
from npuci.server.web.pages import Pages
from npuci.server.web.render import Renderer
from npuci.server.web.runners import Runners

MAX_BODY_BYTES = 64 << 10
_SESSION_SECONDS = 12 * 3600


def web_app(server: Server) -> Starlette:
    """Every route but the webhooks and the health check."""
    access, renderer, runners = Permissions(server), Renderer(server), Runners(server)
    parts = (
        Pages(server, renderer, runners),
        Buttons(server, access, runners),
        SignIn(server, access, renderer),
        Streams(server),
        Api(server, access, runners),
        Metrics(server, runners),
        Badges(server, renderer),
        Downloads(server, renderer),
    )
    assets = StaticFiles(packages=[("npuci.report.dashboard", "static"), ("npuci.server.web", "static")])
    address = urlsplit(server.settings.public_url)
    sessions = Middleware(
        SessionMiddleware,
        secret_key=secrets.token_hex(32),  # kept nowhere, so a restart signs everyone out
        session_cookie=f"npuci-{address.port or 'session'}",  # a browser shares cookies between a host's ports
        max_age=_SESSION_SECONDS,
        https_only=address.scheme == "https",
    )
    return Starlette(
        routes=[*(route for part in parts for route in part.routes()), Mount("/assets", assets)],
        middleware=[sessions, Middleware(Guard, server.settings, access, renderer)],
        exception_handlers={HTTPException: renderer.error, NpuciError: renderer.error},
        max_body_size=MAX_BODY_BYTES,
    )
