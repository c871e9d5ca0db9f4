"""Makes the pages: the list of runs, a run, a job, the queue and the runners."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from npuci.results.events import Phase
from npuci.results.model import Verdict
from npuci.run.logs import file_name
from npuci.server.queue.records import JobRecord, Run, RunState, Trigger
from npuci.server.web.files import artifacts_in, file_below
from npuci.server.web.forms import JobFilter, RunFilter, read_address
from npuci.server.web.site import Site

_JOBS_ON_A_PAGE = 100
# What needs a look comes first.
_STATE_ORDER = (
    *("failed", "blocked", "error", "untested"),
    *(Phase.TESTING, Phase.BUILDING, Phase.PREPARING, Phase.WAITING),
    *("cancelled", "passed"),
)


def runs_page(site: Site, request: Request) -> Response:
    chosen = read_address(RunFilter, request)
    runs, following = site.runs(request, chosen)
    return site.renderer.page(
        request,
        "runs",
        runs=runs,
        counts=_counts(site, runs),
        chosen=chosen,
        following=following,
        events=list(Trigger),
        verdicts=list(Verdict),
        troubles=list(site.server.troubles.values()) if request.state.rights.reads_all else [],
        has_no_settings=bool(site.server.home.checkout),
    )


def run_page(site: Site, request: Request) -> Response:
    run = site.run(request)
    chosen = read_address(JobFilter, request)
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
        successor=_successor(site, run),
        **_merging(site, run),
        files=[name for name in ("junit.xml", "summary.json") if folder and file_below(folder, name)],
    )


def job_page(site: Site, request: Request) -> Response:
    run, job = site.job(request)
    return site.renderer.page(
        request, "job", run=run, job=job, artifacts=_artifacts(site.server.home.artifacts(run), job)
    )


def queue_page(site: Site, request: Request) -> Response:
    runs = [run for run in site.store.queue() if run.repo in request.state.rights.readable]
    going = [run.id for run in runs if run.state is RunState.RUNNING]
    waiting, testing = (
        {run: site.store.find_jobs(run, _STATE_ORDER, phase, "", 0, most) for run in going}
        for phase, most in ((Phase.WAITING, 10), (Phase.TESTING, _JOBS_ON_A_PAGE))
    )
    return site.renderer.page(
        request,
        "queue",
        runs=runs,
        counts=_counts(site, runs),
        waiting=waiting,
        testing=testing,
        held_up=site.server.held_up,
    )


async def runners_page(site: Site, request: Request) -> Response:
    site.require_reader(request, None)
    return site.renderer.page(request, "runners", status=await site.runners.status())


def _successor(site: Site, run: Run) -> Run | None:
    """Return the run that came next for the same pull request or branch, if this one was cancelled."""
    if run.state is not RunState.CANCELLED or not (run.pr or run.branch):
        return None
    alike = site.store.runs(repo=run.repo, event=run.event, pr=run.pr, branch=None if run.pr else run.branch, limit=200)
    return next((other for other in reversed(alike) if other.id > run.id and other.in_queue == run.in_queue), None)


def _merging(site: Site, run: Run) -> dict[str, object]:
    """Say whether the run's commit is in the merge queue, and whether it could join."""
    if not run.pr or not (verdicts := site.server.verdicts.get(run.repo)) or not verdicts.is_live(run):
        return {"entry": None, "may_merge": False}
    waits = run.needs_approval or run.may_approve_pipeline or not site.server.repos[run.repo].seen(run.pr).wanted
    return {"entry": verdicts.offers.entry(run.pr), "may_merge": not waits}


def _counts(site: Site, runs: list[Run]) -> dict[int, dict[str, int]]:
    """Count each run's jobs by state, in the order in which they are shown."""
    found = site.store.job_counts([run.id for run in runs])
    return {run.id: _in_order(found[run.id]) for run in runs}


def _in_order(counts: Counter[str]) -> dict[str, int]:
    return {state: counts[state] for state in _STATE_ORDER if counts[state]}


def _artifacts(folder: Path | None, job: JobRecord) -> list[tuple[str, str, int]]:
    """List the job's artifacts, each with its name, its path below the run's folder, and its size."""
    prefix = f"{job.target}/{file_name(job.op)}/"
    return [
        (name.removeprefix(prefix), name, file.stat().st_size) for name, file in artifacts_in(folder, prefix).items()
    ]
