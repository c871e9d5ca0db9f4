"""Fills the server's templates, which extend the dashboards' own, and turns errors into answers."""

from __future__ import annotations

import time
import zlib
from pathlib import Path

import jinja2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from npuci.errors import UsageError
from npuci.forge.links import links_of
from npuci.report.dashboard.pages import design, templates
from npuci.results.findings import WARNINGS
from npuci.results.links import Links
from npuci.server.core import Server
from npuci.server.queue.actions import ConflictError
from npuci.server.queue.records import Run
from npuci.server.queue.store import NotFoundError
from npuci.server.web import addresses

HERE = Path(__file__).parent
_STATUSES = ((NotFoundError, 404), (ConflictError, 409), (UsageError, 400))  # any other fault is a remote side's


class Renderer:
    """Makes the pages. Any thread may use it."""

    def __init__(self, server: Server, *, can_sign_in: bool) -> None:
        self._repos = server.repos
        self._verdicts = server.verdicts
        shared = templates()
        assert shared.loader
        loader = jinja2.ChoiceLoader([jinja2.FileSystemLoader(HERE / "templates"), shared.loader])
        self._templates = shared.overlay(loader=loader)
        own_assets = b"".join(path.read_bytes() for path in sorted((HERE / "static").iterdir()))
        links = addresses.run_path, addresses.job_path, addresses.runs_path, addresses.report_path, addresses.op_path
        self._common = {
            "design": f"{design()}{zlib.crc32(own_assets):08x}",
            "can_sign_in": can_sign_in,
            "WARNINGS": WARNINGS,
            "links_of": self._links_of,
            "is_outdated": self._is_outdated,
            **{link.__name__: link for link in links},
        }

    def _links_of(self, repo: str) -> Links:
        return links_of(self._repos[repo].context) if repo in self._repos else Links()

    def _is_outdated(self, run: Run) -> bool:
        """Tell whether the run is a pull request's last word, and its base has since changed what it reaches."""
        offer = self._verdicts[run.repo].offers.get(run.pr) if run.pr and run.repo in self._verdicts else None
        return bool(offer and offer.outdated_after >= run.id and offer.is_of(run) and run.has_checks and run.verdict)

    def text(self, request: Request, template: str, **values: object) -> str:
        """Fill a template."""
        repos = {name: self._repos[name] for name in request.state.rights.readable}
        of_request = {
            "root": addresses.root_of(request),
            "visitor": request.state.visitor,
            "rights": request.state.rights,
            "repos": repos,
            "project": next(iter(repos)) if len(repos) == 1 else "CI",
            "now": time.time(),
        }
        return self._templates.get_template(f"server/{template}.html").render(self._common | of_request | values)

    def page(self, request: Request, template: str, **values: object) -> HTMLResponse:
        return HTMLResponse(self.text(request, template, **values).encode(errors="replace"))

    def error(self, request: Request, error: Exception) -> Response:
        """Answer with the error: as a page for a browser, and as JSON for a program."""
        if isinstance(error, HTTPException):
            status, message, headers = error.status_code, error.detail, dict(error.headers or {})
        else:
            status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 502)
            message, headers = str(error), {}
        if status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        if request.scope["path"].startswith("/api/") or "text/html" not in request.headers.get("accept", ""):
            return JSONResponse({"format": 1, "error": message}, status, headers)
        if status == 401 and request.method == "GET" and "authorization" not in request.headers:
            return RedirectResponse(addresses.root_of(request) + addresses.login_path(request), 303)
        return HTMLResponse(self.text(request, "error", status=status, message=message), status, headers)
