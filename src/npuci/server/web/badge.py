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
    """That of the branch's last run that was not narrowed by hand."""
    store = site.store
    for run in store.runs(repo=repo, branch=branch, states=[RunState.FINISHED]):
        if run.choices.ops or run.choices.targets or run.external:
            continue
        if run.verdict not in _COLOURS:
            return "no verdict", _GREY
        emulated = any(job.result and job.result.emulated for job in store.jobs(run.id))
        return f"{run.verdict} (emulated)" if emulated else str(run.verdict), _COLOURS[run.verdict]
    return "no run", _GREY
