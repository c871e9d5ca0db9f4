"""Carries out `bisect`: the nightly's search, for one job that a person names."""

from __future__ import annotations

import asyncio

from npuci.analysis.assessor import Assessor
from npuci.errors import Exit, InfrastructureError, UsageError, suggest
from npuci.files import ignore_in_git
from npuci.history.records import Series
from npuci.history.store import History
from npuci.nightly.bisect import Bisection, Versions
from npuci.nightly.trials import Trials
from npuci.plan.model import Job
from npuci.plan.project import Project
from npuci.repo.git import Git
from npuci.report.files import run_folder
from npuci.results.diagnosis import Cause
from npuci.results.events import Reporter
from npuci.results.model import JobId, Status
from npuci.run.reading.info import run_info
from npuci.run.request import Request


async def bisect(request: Request, job: JobId, good: str | None, bad: str, emit: Reporter, stop: asyncio.Event) -> Exit:
    """Find the commit between `good` and `bad` that broke the job, and tell `emit` of each step."""
    git = Git(request.config.root)
    bad = _commit(git, "--bad", bad)
    good = _commit(git, "--good", good) if good is not None else ""
    if good and (good == bad or not _is_ancestor(git, good, bad)):
        raise UsageError(f"--good must be an earlier commit in the history of {bad[:10]}. Are the two swapped?")
    info = run_info(request.config.root, "bisect")
    ignore_in_git(request.reports)
    with History.open(request.history) as history:
        assessor = Assessor(history, request.config.pipeline.performance, request.reports)
        trials = Trials(request, info, emit, stop, lambda trial: asyncio.to_thread(assessor.assess, trial, info))
        try:
            return await asyncio.to_thread(_search, request, job, good, bad, trials, history)
        finally:
            history.record_trials(info, trials.results)


def _search(request: Request, job_id: JobId, good: str, bad: str, trials: Trials, history: History) -> Exit:
    git, whole_tree = Git(request.config.root), request.options.whole_tree
    versions = Versions(Project(request.config), [job_id])
    project = versions.project_at(bad)
    job = _job(project, job_id)
    if trials.info.dirty:
        trials.say("Only commits are run: uncommitted changes play no part, apart from the configuration.")
    failure = trials.one(project, job, whole_tree=whole_tree)
    if failure.ok:
        trials.say(f"It passes at {bad[:10]}, so there is nothing to bisect.")
        return Exit.PASSED
    if failure.status in (Status.ERROR, Status.CANCELLED):
        raise InfrastructureError(failure.message)
    passed = history.last_pass(Series.of(failure))
    if passed and not good and _is_ancestor(git, passed.info.commit, bad):
        good = passed.info.commit
    then = history.result(passed.id).job.place if passed and passed.info.commit == good else None
    diagnosis = Bisection(failure, bad, git, versions, trials.one, whole_tree=whole_tree).find(good, then)
    trials.say(diagnosis.text)
    trials.say(f"Logs: {run_folder(request.reports, trials.info.id)}")
    return Exit.INFRASTRUCTURE if diagnosis.cause is Cause.UNKNOWN else Exit.PASSED


def _is_ancestor(git: Git, earlier: str, later: str) -> bool:
    return git.ask("merge-base", earlier, later) == earlier


def _commit(git: Git, flag: str, ref: str) -> str:
    if not (commit := git.commit_of(ref)):
        raise UsageError(f"{flag}: there is no commit '{ref}' in {git.root}. Fetch it, or name another.")
    return commit


def _job(project: Project, job_id: JobId) -> Job:
    op, target = job_id
    if not (found := project.op_of(op)):
        raise UsageError(f"There is no op '{op}' at {project.tree.commit[:10]}. {suggest(op, project.ops)}")
    if not (job := project.job(op, target)):
        if op not in (names := {job.id.op for job in project.jobs_of(found)}):
            raise UsageError(f"'{found.name}' has variants, so name one. {suggest(op, names)}")
        targets = {job.target_name for job in project.jobs_of(found)}
        raise UsageError(f"'{op}' has no target '{target}'. {suggest(target, targets)}")
    return job
