"""Does what people ask for with the pages' buttons, and programs through the API, once it is clear that they may."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import RedirectResponse

from npuci.config.pool import CardSettings
from npuci.host import cards
from npuci.server.core import log
from npuci.server.queue.records import Choices, Run
from npuci.server.web.addresses import root_of, run_path
from npuci.server.web.forms import Approval, NewRun, Quarantine, read_body
from npuci.server.web.site import Site

Action = Callable[[Site, Request], Awaitable[Run]]  # returns the run that shows its outcome


async def press(action: Action, site: Site, request: Request) -> RedirectResponse:
    """Act, and lead on to the run's page."""
    return RedirectResponse(root_of(request) + run_path(await action(site, request)), 303)


async def start(site: Site, request: Request) -> Run:
    visitor = await site.access.actor(request)
    asked = await read_body(NewRun, request)
    await site.access.require(visitor, asked.repo)
    choices = Choices(fresh=asked.fresh, ops=asked.ops, targets=asked.targets)
    return await site.server.actions.start(
        asked.repo, by=visitor.name, ref=asked.ref, choices=choices, nightly=asked.nightly
    )


async def cancel(site: Site, request: Request) -> Run:
    run, by = await site.access.run_to_act_on(request)
    return site.server.actions.cancel(run, by=by)


async def rerun(site: Site, request: Request) -> Run:
    run, by = await site.access.run_to_act_on(request)
    return site.server.actions.rerun(run, by=by)


async def approve(site: Site, request: Request) -> Run:
    run, by = await site.access.run_to_act_on(request)
    approval = await read_body(Approval, request)
    return site.server.actions.approve(run, approval.commit, by=by, pipeline=approval.pipeline)


async def quarantine(site: Site, request: Request) -> RedirectResponse:
    """Put one of this host's cards in quarantine, or take it out."""
    visitor = await site.access.actor(request)
    await site.access.require(visitor, None)
    asked = await read_body(Quarantine, request)
    card, settings = str(asked.card), CardSettings()
    lines = cards.release(card, settings) if asked.release else cards.quarantine(card, f"by {visitor.name}", settings)
    log.info("%s: %s", visitor.name, await asyncio.to_thread(" ".join, lines))
    site.runners.forget()
    return RedirectResponse(f"{root_of(request)}runners", 303)
