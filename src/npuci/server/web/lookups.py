"""Finds the repo, run or job that a request's address names. Each raises NotFoundError."""

from __future__ import annotations

from starlette.requests import Request

from npuci.results.model import JobId
from npuci.server.core import Server
from npuci.server.queue.records import JobRecord, Run
from npuci.server.queue.store import NotFoundError, RunStore
from npuci.server.repos.repo import Repo


def repo_named(request: Request, server: Server) -> Repo:
    if repo := server.repos.get(request.path_params["repo"]):
        return repo
    raise NotFoundError(f"There is no such repo. This server has: {', '.join(server.repos)}.")


def job_named(request: Request, store: RunStore) -> tuple[Run, JobRecord]:
    run = store.run(request.path_params["run"])
    if job := store.job(run.id, JobId(request.path_params["op"], request.path_params["target"])):
        return run, job
    raise NotFoundError(f"Run {run.id} has no such job.")
