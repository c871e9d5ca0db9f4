"""A branch's status as a picture, for a README."""

from __future__ import annotations

from starlette.requests import Request
from starlette.responses import Response

from npuci.results.model import Verdict
from npuci.server.queue.records import RunState
from npuci.server.web.site import Site

_COLOURS = {Verdict.PASSED: "#1461b8", Verdict.FAILED: "#c2400c"}
_GREY = "#5c6778"


def badge(site: Site, request: Request) -> Response:
    repo = site.repo(request)
    text, colour = _status(site, repo.name, request.query_params.get("branch") or repo.main_branch or "main")
    picture = site.renderer.text(request, "badge", text=text, colour=colour)
    return Response(picture, media_type="image/svg+xml")


def _status(site: Site, repo: str, branch: str) -> tuple[str, str]:
    """Give the verdict of a watched branch's tip. For any other, give that of its last run that was not narrowed."""
    store = site.store
    if not site.server.home.checkout and site.server.repos[repo].watches(branch):
        return _words(*found) if (found := site.server.verdicts[repo].of_branch(branch)) else ("no run", _GREY)
    for run in store.runs(repo=repo, branch=branch, states=[RunState.FINISHED]):
        if run.choices.ops or run.choices.targets or run.external:
            continue
        emulated = any(job.result and job.result.emulated for job in store.jobs(run.id))
        return _words(run.verdict, emulated)
    return "no run", _GREY


def _words(verdict: Verdict | None, emulated: bool) -> tuple[str, str]:
    if verdict not in _COLOURS:
        return "no verdict", _GREY
    return f"{verdict} (emulated)" if emulated else str(verdict), _COLOURS[verdict]
