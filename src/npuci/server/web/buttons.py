"""What the pages' buttons do. Each leads on to the page that shows the outcome."""

from __future__ import annotations

import asyncio

from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.routing import Route

from npuci.config.pool import CardSettings
from npuci.host.cards import quarantine, release
from npuci.server.core import Server, log
from npuci.server.queue.records import Run
from npuci.server.web.access import Permissions
from npuci.server.web.addresses import root_of, run_path
from npuci.server.web.forms import Approval, NewRun, Quarantine, read_form
from npuci.server.web.runners import Runners


class Buttons:
    """The routes that take the pages' forms."""

    def __init__(self, server: Server, access: Permissions, runners: Runners) -> None:
        self._actions = server.actions
        self._access = access
        self._runners = runners

    def routes(self) -> list[Route]:
        return [
            Route("/runs", self._start, methods=["POST"]),
            Route("/runs/{run:int}/cancel", self._cancel, methods=["POST"]),
            Route("/runs/{run:int}/rerun", self._rerun, methods=["POST"]),
            Route("/runs/{run:int}/approve", self._approve, methods=["POST"]),
            Route("/runners/quarantine", self._quarantine, methods=["POST"]),
        ]

    async def _start(self, request: Request) -> RedirectResponse:
        visitor = await self._access.actor(request)
        asked = read_form(NewRun, await request.form())
        await self._access.require(visitor, asked.repo)
        return _show(request, await asked.start(self._actions, by=visitor.name))

    async def _cancel(self, request: Request) -> RedirectResponse:
        run, by = await self._access.run_to_act_on(request)
        return _show(request, self._actions.cancel(run, by=by))

    async def _rerun(self, request: Request) -> RedirectResponse:
        run, by = await self._access.run_to_act_on(request)
        return _show(request, self._actions.rerun(run, by=by))

    async def _approve(self, request: Request) -> RedirectResponse:
        run, by = await self._access.run_to_act_on(request)
        approval = read_form(Approval, await request.form())
        return _show(request, self._actions.approve(run, approval.commit, by=by, pipeline=approval.pipeline))

    async def _quarantine(self, request: Request) -> RedirectResponse:
        """Put one of this host's cards in quarantine, or take it out."""
        visitor = await self._access.actor(request)
        await self._access.require(visitor, None)
        asked = read_form(Quarantine, await request.form())
        card, settings = str(asked.card), CardSettings()
        lines = release(card, settings) if asked.release else quarantine(card, f"by {visitor.name}", settings)
        log.info("%s: %s", visitor.name, await asyncio.to_thread(" ".join, lines))
        self._runners.forget()
        return RedirectResponse(f"{root_of(request)}runners", 303)


def _show(request: Request, run: Run) -> RedirectResponse:
    return RedirectResponse(root_of(request) + run_path(run), 303)
