"""Does what people ask for with the pages' buttons, and programs through the API, once it is clear that they may."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import RedirectResponse

from npuci.errors import UsageError
from npuci.host import cards
from npuci.server.core import log
from npuci.server.queue.actions import ConflictError
from npuci.server.queue.records import Choices, Run
from npuci.server.web.addresses import root_of, run_path
from npuci.server.web.forms import Approval, NewRun, Quarantine, read_body
from npuci.server.web.runners import card_settings
from npuci.server.web.site import Site

_DOUBLE_CLICK_SECONDS = 5

Action = Callable[[Site, Request], Awaitable[Run]]  # returns the run that shows its outcome


async def press(action: Action, site: Site, request: Request) -> RedirectResponse:
    """Act, and lead on to the run's page. A double click acts once."""
    visitor = await site.access.actor(request)
    pressed = f"{request.scope['path']} {(await request.form()).multi_items()}"
    async with visitor.pressing:
        last = visitor.presses.get(pressed)
        run = last[0] if last and time.monotonic() < last[1] else await action(site, request)
        visitor.presses.clear()
        visitor.presses[pressed] = run, time.monotonic() + _DOUBLE_CLICK_SECONDS
    return RedirectResponse(root_of(request) + run_path(run), 303)


async def start(site: Site, request: Request) -> Run:
    visitor = await site.access.actor(request)
    asked = await read_body(NewRun, request)
    await site.access.require(visitor, asked.repo)
    if asked.nightly and (asked.ops or asked.targets):
        raise UsageError("A nightly runs every op on every target. Leave out the ops and targets, or the nightly.")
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


async def merge(site: Site, request: Request) -> Run:
    """Put the run's pull request in the merge queue. It is the run's commit that is merged, or none."""
    run, pr, by = await _pull_to_act_on(site, request)
    if site.server.repos[run.repo].seen(pr).base != run.base:
        raise ConflictError(f"Pull request {pr} has another base now. Look at its newest run, and ask there.")
    site.server.actions.merge(run.repo, pr, run.commit, by=by)
    return run


async def unqueue(site: Site, request: Request) -> Run:
    """Take the run's pull request out of the merge queue."""
    run, pr, by = await _pull_to_act_on(site, request)
    site.server.actions.leave_queue(run.repo, pr, by=by)
    return site.store.run(run.id)


async def _pull_to_act_on(site: Site, request: Request) -> tuple[Run, int, str]:
    run_id, by = await site.access.run_to_act_on(request)
    run = site.store.run(run_id)
    if not run.pr or run.repo not in site.server.repos:
        raise ConflictError(f"Run {run.id} is of no pull request that the server watches.")
    return run, run.pr, by


async def quarantine(site: Site, request: Request) -> RedirectResponse:
    """Put one of this host's cards in quarantine, or take it out."""
    visitor = await site.access.actor(request)
    await site.access.require(visitor, None)
    asked = await read_body(Quarantine, request)
    card, settings = str(asked.card), await asyncio.to_thread(card_settings, site.server)
    lines = cards.release(card, settings) if asked.release else cards.quarantine(card, f"by {visitor.name}", settings)
    log.info("%s: %s", visitor.name, await asyncio.to_thread(" ".join, lines))
    site.runners.forget()
    return RedirectResponse(f"{root_of(request)}runners", 303)
