"""Holds what the handlers of all addresses share, and finds the repo, run or job that an address names."""

from __future__ import annotations

from starlette.requests import Request

from npuci.results.model import JobId
from npuci.server.core import Server
from npuci.server.queue.records import JobRecord, Run
from npuci.server.queue.store import NotFoundError
from npuci.server.repos.repo import Repo
from npuci.server.web.access import Permissions
from npuci.server.web.render import Renderer
from npuci.server.web.runners import Runners


class Site:
    """Every handler gets this and the request. Its lookups raise NotFoundError."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.store = server.store
        self.access = Permissions(server)
        self.renderer = Renderer(server)
        self.runners = Runners(server)

    def repo(self, request: Request) -> Repo:
        if repo := self.server.repos.get(request.path_params["repo"]):
            return repo
        raise NotFoundError(f"There is no such repo. This server has: {', '.join(self.server.repos)}.")

    def run(self, request: Request) -> Run:
        return self.store.run(request.path_params["run"])

    def job(self, request: Request) -> tuple[Run, JobRecord]:
        run = self.run(request)
        if job := self.store.job(run.id, JobId(request.path_params["op"], request.path_params["target"])):
            return run, job
        raise NotFoundError(f"Run {run.id} has no such job.")
