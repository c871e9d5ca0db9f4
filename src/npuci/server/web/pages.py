"""Makes the pages: the list of runs, a run, a job, the queue and the runners."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from npuci.results.events import Phase
from npuci.run.logs import file_name
from npuci.server.queue.records import JobRecord, Run, RunState, Trigger
from npuci.server.web.files import file_below
from npuci.server.web.forms import JobFilter, RunFilter, read_form
from npuci.server.web.site import Site

_JOBS_ON_A_PAGE = 100
# What needs a look comes first.
_STATE_ORDER = (
    *("failed", "blocked", "error", "untested"),
    *(Phase.TESTING, Phase.BUILDING, Phase.PREPARING, Phase.WAITING),
    *("cancelled", "passed"),
)


def runs_page(site: Site, request: Request) -> Response:
    chosen = read_form(RunFilter, request.query_params)
    runs, following = site.runs(request, chosen)
    return site.renderer.page(
        request,
        "runs",
        runs=runs,
        counts=_counts(site, runs),
        chosen=chosen,
        following=following,
        events=list(Trigger),
        troubles=list(site.server.troubles.values()) if request.state.rights.reads_all else [],
        has_no_settings=bool(site.server.home.checkout),
    )


def run_page(site: Site, request: Request) -> Response:
    run = site.run(request)
    chosen = read_form(JobFilter, request.query_params)
    first = (chosen.page - 1) * _JOBS_ON_A_PAGE
    jobs = site.store.find_jobs(run.id, _STATE_ORDER, chosen.state, chosen.search, first, _JOBS_ON_A_PAGE + 1)
    folder = site.server.home.run_folder(run)
    return site.renderer.page(
        request,
        "run",
        run=run,
        counts=_counts(site, [run])[run.id],
        jobs=jobs[:_JOBS_ON_A_PAGE],
        has_more=len(jobs) > _JOBS_ON_A_PAGE,
        chosen=chosen,
        files=[name for name in ("junit.xml", "summary.json") if folder and file_below(folder, name)],
    )


def job_page(site: Site, request: Request) -> Response:
    run, job = site.job(request)
    return site.renderer.page(
        request, "job", run=run, job=job, artifacts=_artifacts(site.server.home.artifacts(run), job)
    )


def queue_page(site: Site, request: Request) -> Response:
    runs = [run for run in site.store.queue() if run.repo in request.state.rights.readable]
    waiting = {
        run.id: site.store.find_jobs(run.id, _STATE_ORDER, Phase.WAITING, "", 0, 10)
        for run in runs
        if run.state is RunState.RUNNING
    }
    return site.renderer.page(request, "queue", runs=runs, counts=_counts(site, runs), waiting=waiting)


async def runners_page(site: Site, request: Request) -> Response:
    site.require_reader(request, None)
    return site.renderer.page(request, "runners", status=await site.runners.status())


def _counts(site: Site, runs: list[Run]) -> dict[int, dict[str, int]]:
    """Count each run's jobs by state, in the order in which they are shown."""
    found = site.store.job_counts([run.id for run in runs])
    return {run.id: _in_order(found[run.id]) for run in runs}


def _in_order(counts: Counter[str]) -> dict[str, int]:
    return {state: counts[state] for state in _STATE_ORDER if counts[state]}


def _artifacts(folder: Path | None, job: JobRecord) -> list[tuple[str, str, int]]:
    """List the job's artifacts, each with its name, its path below the run's folder, and its size."""
    if folder is None:
        return []
    prefix = f"{job.target}/{file_name(job.op)}/"
    own = folder / prefix
    paths = (path.relative_to(folder).as_posix() for path in sorted(own.rglob("*")))
    files = ((relative, file_below(folder, relative)) for relative in paths)
    return [(relative.removeprefix(prefix), relative, file.stat().st_size) for relative, file in files if file]
