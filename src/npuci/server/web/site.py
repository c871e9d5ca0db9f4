"""Holds what the handlers of all addresses share, and finds the repo, run or job that an address names."""

from __future__ import annotations

from starlette.requests import Request

from npuci.results.model import JobId
from npuci.server.core import Server
from npuci.server.queue.records import JobRecord, Run
from npuci.server.queue.store import NotFoundError
from npuci.server.repos.repo import Repo
from npuci.server.web.access import Permissions, refusal_to_read
from npuci.server.web.forms import RunFilter
from npuci.server.web.render import Renderer
from npuci.server.web.runners import Runners


class Site:
    """Every handler gets this and the request. Its lookups raise NotFoundError, and refuse what may not be read."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.store = server.store
        self.access = Permissions(server)
        self.renderer = Renderer(server, can_sign_in=bool(server.settings.login or self.access.has_tokens))
        self.runners = Runners(server)

    def repo(self, request: Request) -> Repo:
        name = request.path_params["repo"]
        if name not in self.server.repos and request.state.rights.reads_all:
            raise NotFoundError(f"There is no such repo. This server has: {', '.join(self.server.repos)}.")
        self.require_reader(request, name)
        return self.server.repos[name]

    def run(self, request: Request) -> Run:
        run = self.store.run(request.path_params["run"])
        self.require_reader(request, run.repo)
        return run

    def job(self, request: Request) -> tuple[Run, JobRecord]:
        run = self.run(request)
        if job := self.store.job(run.id, JobId(request.path_params["op"], request.path_params["target"])):
            return run, job
        raise NotFoundError(f"Run {run.id} has no such job.")

    def runs(self, request: Request, chosen: RunFilter) -> tuple[list[Run], dict[str, object] | None]:
        """Return a page of the readable runs, newest first, and the parameters of the next page if there is one."""
        if chosen.repo in self.server.repos:
            self.require_reader(request, chosen.repo)
        names = [name for name in request.state.rights.readable if chosen.repo in (None, name)]
        found = (run for name in names for run in chosen.runs_of(self.server.repos[name], self.store))
        runs = sorted(found, key=lambda run: -run.id)
        if len(runs) <= chosen.limit:
            return runs, None
        return runs[: chosen.limit], chosen.model_dump(exclude_defaults=True) | {"before": runs[chosen.limit - 1].id}

    def require_reader(self, request: Request, repo: str | None) -> None:
        """Refuse a request that may not read the repo; with None, one that may not read them all.

        Nobody knows any more whether a repo that has left server.yaml is public, so by default its runs need a token.
        """
        rights = request.state.rights
        visitor = request.state.visitor
        trusted = repo is None or self.server.settings.reading != "by repo" or (visitor and visitor.token)
        if repo not in rights.readable and not (rights.reads_all and trusted):
            raise refusal_to_read(request)
