"""Serves the dashboards, and what jobs wrote: logs, JUnit files and artifacts. The latter can never run as a page."""

from __future__ import annotations

import filecmp
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response, StreamingResponse

from npuci.errors import some
from npuci.files import is_plain_relative
from npuci.server.queue.store import NotFoundError
from npuci.server.web.site import Site

_PAGE = re.compile(r"index\.html|ops/[^/]+\.html")
_ASSET = re.compile(r"assets/[\w.-]+\.(js|css|svg)")
_OF_A_RUN = re.compile(r"(runs/[^/]+|latest)/.+\.(log|xml|json)", re.DOTALL)
_LINKS = b"<!-- links -->"  # in the dashboards' header
_CHUNK_BYTES = 1 << 20
_SANDBOX = {"Content-Security-Policy": "sandbox; default-src 'none'"}


def report_file(site: Site, request: Request) -> Response:
    repo, name = site.repo(request).name, request.path_params["file"] or "index.html"
    path = file_below(site.server.home.reports(repo), name)
    if _PAGE.fullmatch(name):
        if path is None:
            raise NotFoundError("This dashboard is drawn when its first run has ended.")
        links = site.renderer.text(request, "links", repo=repo).encode()
        return HTMLResponse(path.read_bytes().replace(_LINKS, links, 1))
    if path and _ASSET.fullmatch(name):
        return FileResponse(path)
    if path and _OF_A_RUN.fullmatch(name):
        log = path.open("rb")
        so_far = _first_bytes(log, os.fstat(log.fileno()).st_size)  # it may grow or be replaced meanwhile
        return StreamingResponse(so_far, media_type="text/plain", headers=_SANDBOX)
    raise NotFoundError("There is no such file. Old logs are deleted.")


def artifacts_in(folder: Path | None, below: str = "") -> dict[str, Path]:
    """Return a run's artifacts by their paths in its folder, or those of them that are `below` one job's."""
    if folder is None:
        return {}
    names = (path.relative_to(folder).as_posix() for path in sorted((folder / below).glob("**/*")))
    return {name: path for name in names if "/" in name and (path := file_below(folder, name))}


def artifact(site: Site, request: Request) -> Response:
    """Serve an artifact by its path, or by its bare name if the run made only one file of that name."""
    folder, wanted = site.server.home.artifacts(site.run(request)), request.path_params["file"]
    path = file_below(folder, wanted) if folder else None
    if not path and "/" not in wanted:
        found = {name: file for name, file in artifacts_in(folder).items() if file.name == wanted}
        path = next(iter(found.values()), None)
        if path and not all(filecmp.cmp(path, other, shallow=False) for other in found.values()):
            raise NotFoundError(f"Several artifacts have that name. Ask for one of: {some(found)}.")
    if path:
        return FileResponse(path, media_type="application/octet-stream", filename=path.name, headers=_SANDBOX)
    raise NotFoundError("There is no such artifact. Old ones are deleted.")


def _first_bytes(log: BinaryIO, left: int) -> Iterator[bytes]:
    """Yield that many bytes of the log, and close it."""
    with log:
        while chunk := log.read(min(left, _CHUNK_BYTES)):
            left -= len(chunk)
            yield chunk


def file_below(folder: Path, relative: str) -> Path | None:
    """Return the plain file at that path, if it is there and no link leads to it."""
    if not is_plain_relative(relative):
        return None
    path = folder.resolve() / relative
    try:
        return path if path.is_file() and path.resolve() == path else None
    except OSError:  # such as a name that is too long
        return None
