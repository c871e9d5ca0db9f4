"""Makes the web application, and lists every address that it answers."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from npuci.errors import NpuciError
from npuci.server.core import Server
from npuci.server.web import api, badge, buttons, files, hooks, live, login, merges, pages
from npuci.server.web.guard import Guard
from npuci.server.web.metrics import Metrics
from npuci.server.web.sessions import SESSION_SECONDS
from npuci.server.web.site import Site

MAX_BODY_BYTES = 64 << 10
MAX_WEBHOOK_BYTES = 5 << 20

_ACTIONS = (  # each is a button, and below /api/v1 a route with that status
    ("/runs", buttons.start, 201),
    ("/runs/{run:int}/cancel", buttons.cancel, 200),
    ("/runs/{run:int}/rerun", buttons.rerun, 201),
    ("/runs/{run:int}/approve", buttons.approve, 200),
    ("/runs/{run:int}/merge", buttons.merge, 200),
    ("/runs/{run:int}/unqueue", buttons.unqueue, 200),
)
# A handler that is no coroutine runs in a worker thread, where it may read the store but not write to it.
ROUTES: tuple[tuple[str, str, Callable[..., Any]], ...] = (
    ("GET", "/", pages.runs_page),
    ("GET", "/runs/{run:int}", pages.run_page),
    ("GET", "/runs/{run:int}/jobs/{target}/{op:path}", pages.job_page),
    ("GET", "/queue", pages.queue_page),
    ("GET", "/releases", pages.releases_page),
    ("GET", "/merges", merges.merges_page),
    ("GET", "/runners", pages.runners_page),
    ("POST", "/runners/quarantine", buttons.quarantine),
    *(("POST", path, partial(buttons.press, action)) for path, action, _ in _ACTIONS),
    ("GET", "/login", login.show_choices),
    ("POST", "/login", login.take_token),
    ("GET", "/login/forge", login.send_to_forge),
    ("GET", "/login/callback", login.take_code),
    ("POST", "/logout", login.sign_out),
    ("GET", "/events", live.follow_page),
    ("GET", "/runs/{run:int}/events", live.follow_page),
    ("GET", "/runs/{run:int}/logs/{target}/{op:path}", live.follow_logs),
    ("GET", "/api/v1/runs", api.list_runs),
    ("GET", "/api/v1/runs/{run:int}", api.show_run),
    ("GET", "/api/v1/merges", merges.list_merges),
    ("GET", "/api/v1/runners", api.list_runners),
    *(("POST", f"/api/v1{path}", partial(api.act, action, status)) for path, action, status in _ACTIONS),
    ("GET", "/repos/{repo}/badge.svg", badge.badge),
    ("GET", "/repos/{repo}/{file:path}", files.report_file),
    ("GET", "/runs/{run:int}/artifacts/{file:path}", files.artifact),
)


def make_app(server: Server) -> Starlette:
    """Put all but the webhooks and the health check behind the guard."""
    site, address = Site(server), urlsplit(server.settings.public_url)
    sessions = Middleware(
        SessionMiddleware,
        secret_key=secrets.token_hex(32),
        session_cookie=f"npuci-{address.port or 'session'}",  # a browser shares cookies between a host's ports
        max_age=SESSION_SECONDS,
        https_only=address.scheme == "https",
    )
    guarded = Starlette(
        routes=[
            *(Route(path, partial(handler, site), methods=[method]) for method, path, handler in ROUTES),
            Route("/metrics", Metrics(site).answer),
            Mount("/assets", StaticFiles(packages=[("npuci.report.dashboard", "static"), (__package__, "static")])),
        ],
        middleware=[sessions, Middleware(Guard, site)],
        exception_handlers={HTTPException: site.renderer.error, NpuciError: site.renderer.error},
        max_body_size=MAX_BODY_BYTES,
    )
    return Starlette(
        routes=[
            Route(
                "/hooks/{repo}", partial(hooks.take_webhook, site), methods=["POST"], max_body_size=MAX_WEBHOOK_BYTES
            ),
            Route("/healthz", partial(hooks.tell_health, site)),
            Mount("", guarded),
        ]
    )
