"""The pages: the list of runs, a run, a job, the queue and the runners."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from npuci.results.events import Phase
from npuci.run.logs import file_name
from npuci.server.core import Server
from npuci.server.queue.records import JobRecord, Run, RunState, Trigger
from npuci.server.web.files import file_below
from npuci.server.web.forms import JobFilter, RunFilter, read_form
from npuci.server.web.lookups import job_named
from npuci.server.web.render import Renderer
from npuci.server.web.runners import Runners

_JOBS_ON_A_PAGE = 100
# What needs a look comes first.
_STATE_ORDER = (
    *("failed", "blocked", "error", "untested"),
    *(Phase.TESTING, Phase.BUILDING, Phase.PREPARING, Phase.WAITING),
    *("cancelled", "passed"),
)


class Pages:
    """The routes of the pages. They read the store in worker threads, and change nothing."""

    def __init__(self, server: Server, renderer: Renderer, runners: Runners) -> None:
        self._server = server
        self._store = server.store
        self._page = renderer.page
        self._runners = runners

    def routes(self) -> list[Route]:
        return [
            Route("/", self._runs),
            Route("/runs/{run:int}", self._run),
            Route("/runs/{run:int}/jobs/{target}/{op:path}", self._job),
            Route("/queue", self._queue),
            Route("/runners", self._list_runners),
        ]

    def _runs(self, request: Request) -> Response:
        chosen = read_form(RunFilter, request.query_params)
        runs, following = chosen.page(self._store)
        return self._page(
            request,
            "runs",
            runs=runs,
            counts=self._counts(runs),
            chosen=chosen,
            following=following,
            events=list(Trigger),
            has_no_settings=bool(self._server.home.checkout),
        )

    def _run(self, request: Request) -> Response:
        run = self._store.run(request.path_params["run"])
        chosen = read_form(JobFilter, request.query_params)
        first = (chosen.page - 1) * _JOBS_ON_A_PAGE
        jobs = self._store.find_jobs(run.id, _STATE_ORDER, chosen.state, chosen.search, first, _JOBS_ON_A_PAGE + 1)
        folder = self._server.home.run_folder(run)
        return self._page(
            request,
            "run",
            run=run,
            counts=self._counts([run])[run.id],
            jobs=jobs[:_JOBS_ON_A_PAGE],
            has_more=len(jobs) > _JOBS_ON_A_PAGE,
            chosen=chosen,
            files=[name for name in ("junit.xml", "summary.json") if folder and file_below(folder, name)],
        )

    def _job(self, request: Request) -> Response:
        run, job = job_named(request, self._store)
        return self._page(request, "job", run=run, job=job, artifacts=_artifacts(self._server.home.artifacts(run), job))

    def _queue(self, request: Request) -> Response:
        runs = self._store.queue()
        waiting = {
            run.id: self._store.find_jobs(run.id, _STATE_ORDER, Phase.WAITING, "", 0, 10)
            for run in runs
            if run.state is RunState.RUNNING
        }
        return self._page(request, "queue", runs=runs, counts=self._counts(runs), waiting=waiting)

    async def _list_runners(self, request: Request) -> Response:
        return self._page(request, "runners", status=await self._runners.status())

    def _counts(self, runs: list[Run]) -> dict[int, dict[str, int]]:
        """For each run, the number of its jobs in each state, in the order in which they are shown."""
        found = self._store.job_counts([run.id for run in runs])
        return {run.id: _in_order(found[run.id]) for run in runs}


def _in_order(counts: Counter[str]) -> dict[str, int]:
    return {state: counts[state] for state in _STATE_ORDER if counts[state]}


def _artifacts(folder: Path | None, job: JobRecord) -> list[tuple[str, str, int]]:
    """Of each of the job's artifacts: its name, its path below the run's folder, and its size."""
    if folder is None:
        return []
    prefix = f"{job.target}/{file_name(job.op)}/"
    own = folder / prefix
    paths = (path.relative_to(folder).as_posix() for path in sorted(own.rglob("*")))
    files = ((relative, file_below(folder, relative)) for relative in paths)
    return [(relative.removeprefix(prefix), relative, file.stat().st_size) for relative, file in files if file]
