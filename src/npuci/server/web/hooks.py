"""Answers the callers that need no login: the forges' webhooks, and health checks."""

from __future__ import annotations

import asyncio

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

from npuci.forge.hooks import is_authentic, pull_number
from npuci.server.web.site import Site

_BODY_SECONDS = 10


async def take_webhook(site: Site, request: Request) -> Response:
    repo = site.server.repos.get(request.path_params["repo"])
    if not repo:
        return PlainTextResponse("There is no such repo in server.yaml.", 404)
    try:
        body = await asyncio.wait_for(request.body(), _BODY_SECONDS)
    except (TimeoutError, ClientDisconnect):
        return PlainTextResponse(f"The body did not arrive within {_BODY_SECONDS} s.", 408)
    if not is_authentic(repo.context.forge, repo.webhook_secret, request.headers, body):
        return PlainTextResponse("The secret is not the one that the repo's 'webhook_secret_env' names.", 401)
    try:
        number = pull_number(body)
    except ValueError:
        return PlainTextResponse("The body must be a JSON object. Set the content type to application/json.", 400)
    repo.hints.add(number if repo.context.forge else 0)
    return PlainTextResponse("Accepted.", 202)


async def tell_health(site: Site, _: Request) -> Response:
    site.server.database.execute("SELECT max(id) FROM runs")
    return PlainTextResponse("ok")
