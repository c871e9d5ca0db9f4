"""Answers the JSON API, format 1. Keys may be added; none is removed or changes its meaning."""

from __future__ import annotations

from dataclasses import asdict
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import JSONResponse

from npuci.serialise import plain
from npuci.server.queue.records import JobRecord, Run
from npuci.server.web.buttons import Action
from npuci.server.web.files import artifacts_in
from npuci.server.web.forms import RunFilter, read_form
from npuci.server.web.site import Site

FORMAT = 1
_RUN_KEYS = (
    *("id", "repo", "event", "commit", "tested", "pr", "state", "verdict", "branch", "base", "title", "author", "fork"),
    *("tag", "approved_by", "summary", "notes", "errors", "created", "started", "finished"),
)


def list_runs(site: Site, request: Request) -> JSONResponse:
    runs, following = site.runs(request, read_form(RunFilter, request.query_params))
    next_page = f"{site.server.settings.public_url}/api/v1/runs?{urlencode(following)}" if following else None
    return JSONResponse({"format": FORMAT, "runs": [_run_json(site, run) for run in runs], "next": next_page})


def show_run(site: Site, request: Request) -> JSONResponse:
    run = site.run(request)
    jobs = [_job_json(job) for job in site.store.jobs(run.id)]
    artifacts = list(artifacts_in(site.server.home.artifacts(run)))
    return JSONResponse({"format": FORMAT, **_run_json(site, run), "jobs": jobs, "artifacts": artifacts})


async def list_runners(site: Site, request: Request) -> JSONResponse:
    site.require_reader(request, None)
    return JSONResponse({"format": FORMAT, **asdict(await site.runners.status())})


async def act(action: Action, status: int, site: Site, request: Request) -> JSONResponse:
    """Act as the page's button does, and answer with the run."""
    return JSONResponse({"format": FORMAT, **_run_json(site, await action(site, request))}, status)


def _run_json(site: Site, run: Run) -> dict[str, object]:
    return {key: getattr(run, key) for key in _RUN_KEYS} | {"url": site.server.home.run_url(run)}


def _job_json(job: JobRecord) -> dict[str, object]:
    """Describe a job as summary.json does. Until it has a result, its status is what it is busy with."""
    if job.result and job.result.of_repo:  # it has the keys of a job here, as it did while it was busy
        return dict(plain(job.result, exclude={"failed_tests"}))
    if job.result:
        return job.result.as_json()
    return {
        "op": job.op,
        "target": job.target,
        "status": job.state,
        "message": job.text,
        "reasons": job.reasons,
        "logs": job.logs,
    }
