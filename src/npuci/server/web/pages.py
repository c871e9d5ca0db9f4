"""Makes the pages: the list of runs, a run, a job, the releases, the queue and the runners."""

from __future__ import annotations

from collections import Counter

from starlette.requests import Request
from starlette.responses import Response

from npuci.forge.checks import Check
from npuci.results.events import Phase
from npuci.results.model import Verdict
from npuci.run.logs import file_name
from npuci.server.queue.records import JobRecord, Run, RunState, Trigger
from npuci.server.web.files import artifacts_in, file_below
from npuci.server.web.forms import JobFilter, RunFilter, read_address
from npuci.server.web.results import views_of
from npuci.server.web.site import Site

_JOBS_ON_A_PAGE = 100
_FAILURES_IN_FULL = 5  # on a run's page
_RELEASES_ON_A_PAGE = 10
_BAD_STATES = ("failed", "blocked", "error", "untested")
# What needs a look comes first.
_STATE_ORDER = (
    *_BAD_STATES,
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
    failed = [job for job in jobs if job.result and job.state in _BAD_STATES and not job.result.excused]
    return site.renderer.page(
        request,
        "run",
        run=run,
        counts=_counts(site, [run])[run.id],
        jobs=jobs[:_JOBS_ON_A_PAGE],
        has_more=len(jobs) > _JOBS_ON_A_PAGE,
        chosen=chosen,
        failed=failed[:_FAILURES_IN_FULL],
        has_more_failed=len(failed) > _FAILURES_IN_FULL,
        views=views_of(site.server.home, run, failed[:_FAILURES_IN_FULL]),
        artifacts=_release_artifacts(site, run) if run.tag else [],
        check=_present_check(site, run),
        successor=_successor(site, run),
        **_merging(site, run),
        downloads=[name for name in ("junit.xml", "summary.json") if folder and file_below(folder, name)],
    )


def job_page(site: Site, request: Request) -> Response:
    run, job = site.job(request)
    view, artifacts = views_of(site.server.home, run, [job]).get(job.id), _artifacts(site, run, job)
    return site.renderer.page(request, "job", run=run, job=job, view=view, artifacts=artifacts)


def releases_page(site: Site, request: Request) -> Response:
    chosen = read_address(RunFilter, request).model_copy(update={"event": Trigger.TAG, "limit": _RELEASES_ON_A_PAGE})
    runs, following = site.runs(request, chosen)
    artifacts = {run.id: _release_artifacts(site, run) for run in runs}
    return site.renderer.page(
        request, "releases", runs=runs, counts=_counts(site, runs), artifacts=artifacts, following=following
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
    """Return the newest run of the same pull request, or for a cancelled run of a branch the one that came next."""
    if not (run.pr or (run.branch and run.state is RunState.CANCELLED)):
        return None
    alike = site.store.runs(repo=run.repo, event=run.event, pr=run.pr, branch=None if run.pr else run.branch, limit=200)
    later = [other for other in alike if other.id > run.id and other.in_queue == run.in_queue]
    return later[0 if run.pr else -1] if later else None


def _present_check(site: Site, run: Run) -> Check | None:
    """Return the overall check as it stands now, if the run has ended and its commit is still the one that counts."""
    verdicts = site.server.verdicts.get(run.repo)
    if not (verdicts and run.verdict and run.checks and run.has_checks and verdicts.is_live(run)):
        return None
    checks = verdicts.post_for(run, alone=True).checks
    return checks[-1] if checks else None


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


def _artifacts(site: Site, run: Run, job: JobRecord) -> list[tuple[str, str, int]]:
    """List the job's artifacts, each with its name, its path below the run's folder, and its size."""
    prefix = f"{job.target}/{file_name(job.op)}/"
    found = artifacts_in(site.server.home.artifacts(run), prefix)
    return [(name.removeprefix(prefix), name, file.stat().st_size) for name, file in found.items()]


def _release_artifacts(site: Site, run: Run) -> list[tuple[str, str, int]]:
    """List all of a run's artifacts in the same way. Those of the repo's own steps, such as wheels, come first."""
    jobs = sorted(site.store.jobs(run.id), key=lambda job: not (job.result and job.result.of_repo))
    return [(f"{name} ({job.id})", path, size) for job in jobs for name, path, size in _artifacts(site, run, job)]
