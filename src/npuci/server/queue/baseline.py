"""Which commit a run's changes are counted from."""

from __future__ import annotations

from dataclasses import dataclass, replace

from npuci.results.model import JobId, RunResult
from npuci.server.queue.records import Run, Trigger
from npuci.server.repos.repo import Repo


@dataclass(frozen=True)
class _Tested:
    """The last commit of a branch of which every job has been accounted for."""

    commit: str
    failing: tuple[JobId, ...]


def with_extent(run: Run, repo: Repo) -> Run:
    """The run with `since` and `carried` settled. Where there is no commit to count from, it is the full matrix."""
    if run.since:
        return run
    since = ""
    carried: tuple[JobId, ...] = ()
    if run.event is Trigger.PUSH and not run.base:
        tested = repo.memory.get(f"tested/{run.branch}", _Tested)
        if tested and not run.choices.full and repo.mirror.merge_base(tested.commit, run.commit) == tested.commit:
            since, carried = tested.commit, tested.failing
    else:
        # A check belongs to a commit, so it must hold for a watched branch, whatever a pull request goes into today.
        base = run.base if run.base and repo.watches(run.base) else repo.main_branch
        since = repo.mirror.merge_base(f"refs/heads/{base}", run.commit)
    full = run.choices.full or since in ("", run.commit)
    return replace(run, since=since, carried=carried, choices=replace(run.choices, full=full))


def is_tip(run: Run, repo: Repo) -> bool:
    """Whether the run is of the commit that a watched branch is at."""
    return not run.pr and not run.base and repo.memory.get(f"head/{run.branch}", str) == run.commit


def remember_if_tested(run: Run, result: RunResult, repo: Repo) -> None:
    """Let the branch's next push count from this run, unless it left something out."""
    if is_tip(run, repo) and not (result.info.partial or result.interrupted or result.errors or result.uncovered):
        failing = tuple(job.id for job in result.jobs if not job.ok)
        repo.memory.put(f"tested/{run.branch}", _Tested(run.commit, failing))
