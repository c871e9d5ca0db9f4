"""Serves the dashboards, and what jobs wrote: logs, JUnit files and artifacts. The latter can never run as a page."""

from __future__ import annotations

import re
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route

from npuci.files import is_plain_relative
from npuci.server.core import Server
from npuci.server.queue.store import NotFoundError
from npuci.server.web.lookups import repo_named
from npuci.server.web.render import Renderer

_PAGE = re.compile(r"index\.html|ops/[^/]+\.html")
_ASSET = re.compile(r"assets/[\w.-]+\.(js|css|svg)")
_OF_A_RUN = re.compile(r"(runs/[^/]+|latest)/.+\.(log|xml|json)", re.DOTALL)
_LINKS = b"<!-- links -->"  # in the dashboards' header
_SANDBOX = {"Content-Security-Policy": "sandbox; default-src 'none'"}


class Downloads:
    """The routes of files. Nothing else of a reports folder is served, such as the history."""

    def __init__(self, server: Server, renderer: Renderer) -> None:
        self._server = server
        self._renderer = renderer

    def routes(self) -> list[Route]:
        return [
            Route("/repos/{repo}/{file:path}", self._of_reports),
            Route("/runs/{run:int}/artifacts/{file:path}", self._artifact),
        ]

    def _of_reports(self, request: Request) -> Response:
        repo, name = repo_named(request, self._server).name, request.path_params["file"] or "index.html"
        path = file_below(self._server.home.reports(repo), name)
        if _PAGE.fullmatch(name):
            if path is None:
                raise NotFoundError("This dashboard is drawn when its first run has ended.")
            links = self._renderer.text(request, "links", repo=repo).encode()
            return HTMLResponse(path.read_bytes().replace(_LINKS, links, 1))
        if path and _ASSET.fullmatch(name):
            return FileResponse(path)
        if path and _OF_A_RUN.fullmatch(name):
            return FileResponse(path, media_type="text/plain", headers=_SANDBOX)
        raise NotFoundError("There is no such file. Old logs are deleted.")

    def _artifact(self, request: Request) -> Response:
        folder = self._server.home.artifacts(self._server.store.run(request.path_params["run"]))
        if folder and (path := file_below(folder, request.path_params["file"])):
            return FileResponse(path, media_type="application/octet-stream", filename=path.name, headers=_SANDBOX)
        raise NotFoundError("There is no such artifact. Old ones are deleted.")


def file_below(folder: Path, relative: str) -> Path | None:
    """The plain file at that path, if it is there and no link leads to it."""
    if not is_plain_relative(relative):
        return None
    path = folder.resolve() / relative
    try:
        return path if path.is_file() and path.resolve() == path else None
    except OSError:  # such as a name that is too long
        return None
