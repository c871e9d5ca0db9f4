"""The JSON API, format 1. Keys may be added; none is removed or changes its meaning."""

from __future__ import annotations

from dataclasses import asdict
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from npuci.server.core import Server
from npuci.server.queue.records import JobRecord, Run
from npuci.server.web.access import Permissions
from npuci.server.web.forms import Approval, NewRun, RunFilter, read_form
from npuci.server.web.runners import Runners

FORMAT = 1
_RUN_KEYS = (
    *("id", "repo", "event", "commit", "pr", "state", "verdict", "branch", "base", "title", "author", "fork"),
    *("approved_by", "summary", "notes", "errors", "created", "started", "finished"),
)


class Api:
    """The routes below /api/v1."""

    def __init__(self, server: Server, access: Permissions, runners: Runners) -> None:
        self._server = server
        self._access = access
        self._runners = runners

    def routes(self) -> list[Route]:
        return [
            Route("/api/v1/runs", self._list_runs),
            Route("/api/v1/runs", self._start, methods=["POST"]),
            Route("/api/v1/runs/{run:int}", self._show_run),
            Route("/api/v1/runs/{run:int}/cancel", self._cancel, methods=["POST"]),
            Route("/api/v1/runs/{run:int}/rerun", self._rerun, methods=["POST"]),
            Route("/api/v1/runs/{run:int}/approve", self._approve, methods=["POST"]),
            Route("/api/v1/runners", self._list_runners),
        ]

    def _list_runs(self, request: Request) -> JSONResponse:
        runs, following = read_form(RunFilter, request.query_params).page(self._server.store)
        next_page = f"{self._server.settings.public_url}/api/v1/runs?{urlencode(following)}" if following else None
        return JSONResponse({"format": FORMAT, "runs": [self._run_json(run) for run in runs], "next": next_page})

    def _show_run(self, request: Request) -> JSONResponse:
        run = self._server.store.run(request.path_params["run"])
        jobs = [_job_json(job) for job in self._server.store.jobs(run.id)]
        return JSONResponse({"format": FORMAT, **self._run_json(run), "jobs": jobs})

    async def _list_runners(self, _: Request) -> JSONResponse:
        return JSONResponse({"format": FORMAT, **asdict(await self._runners.status())})

    async def _start(self, request: Request) -> JSONResponse:
        visitor = await self._access.actor(request)
        asked = read_form(NewRun, await request.body())
        await self._access.require(visitor, asked.repo)
        return self._answer(await asked.start(self._server.actions, by=visitor.name), 201)

    async def _cancel(self, request: Request) -> JSONResponse:
        run, by = await self._access.run_to_act_on(request)
        return self._answer(self._server.actions.cancel(run, by=by))

    async def _rerun(self, request: Request) -> JSONResponse:
        run, by = await self._access.run_to_act_on(request)
        return self._answer(self._server.actions.rerun(run, by=by), 201)

    async def _approve(self, request: Request) -> JSONResponse:
        run, by = await self._access.run_to_act_on(request)
        approval = read_form(Approval, await request.body())
        return self._answer(self._server.actions.approve(run, approval.commit, by=by, pipeline=approval.pipeline))

    def _answer(self, run: Run, status: int = 200) -> JSONResponse:
        return JSONResponse({"format": FORMAT, **self._run_json(run)}, status)

    def _run_json(self, run: Run) -> dict[str, object]:
        return {key: getattr(run, key) for key in _RUN_KEYS} | {"url": self._server.home.run_url(run)}


def _job_json(job: JobRecord) -> dict[str, object]:
    """As in summary.json. Until the job has a result, its status is what it is busy with."""
    return job.result or {
        "op": job.op,
        "target": job.target,
        "status": job.state,
        "message": job.text,
        "reasons": job.reasons,
        "logs": job.logs,
    }
