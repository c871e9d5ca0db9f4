"""Makes the addresses of the server's views. All are relative, so the server works below any path of a proxy."""

from __future__ import annotations

from urllib.parse import quote, urlencode

from starlette.requests import Request

from npuci.report.dashboard.names import page_link
from npuci.server.queue.records import JobRecord, Run


def root_of(request: Request) -> str:
    """Return the way from the request's address up to the server's first page, such as `../`."""
    depth: int = request.scope["raw_path"].count(b"/") - 1
    return "../" * depth or "./"


def run_path(run: Run) -> str:
    return f"runs/{run.id}"


def job_path(job: JobRecord) -> str:
    return f"runs/{job.run}/jobs/{quote(job.target)}/{quote(job.op)}"


def runs_path(repo: str | None = None, **filters: object) -> str:
    """Return the address of the list of the runs that meet the filters."""
    given = {name: value for name, value in {"repo": repo, **filters}.items() if value}
    return f"?{urlencode(given)}" if given else ""


def report_path(repo: str, file: str = "index.html") -> str:
    """Return the address of a file in the repo's reports folder, such as a log."""
    return f"repos/{quote(repo)}/{quote(file)}"


def op_path(repo: str, op: str) -> str:
    """Return the address of an op's dashboard."""
    return f"repos/{quote(repo)}/ops/{page_link(op)}"


def login_path(request: Request) -> str:
    """Return the address of the page that signs in, and then leads back to the request's."""
    wanted = b"?".join(filter(None, (request.scope["raw_path"], request.scope["query_string"])))
    return f"login?{urlencode({'next': wanted[1:]})}"
