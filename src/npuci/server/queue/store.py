"""Runs and their jobs. Any thread may read; only the event loop writes, and each write is told to `changes`."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from npuci.errors import UsageError
from npuci.results.events import Phase
from npuci.results.model import JobId, Verdict
from npuci.run.journal import Ended
from npuci.serialise import dump, load
from npuci.server.queue.changes import Change, Changes
from npuci.server.queue.outbox import Outbox
from npuci.server.queue.records import OPEN, JobRecord, Run, RunState, Trigger
from npuci.server.repos.memory import Memory, SeenPull
from npuci.sqlite import Database

T = TypeVar("T")
_LARGEST_ID = 2**63 - 1


class NotFoundError(UsageError):
    """There is no such run, repo or branch."""


class RunStore:
    """Reads and writes the runs and their jobs."""

    def __init__(self, database: Database, changes: Changes, repos_with_forge: Collection[str] = ()) -> None:
        self.database = database
        self.changes = changes
        self.outbox = Outbox(database)
        self._repos_with_forge = repos_with_forge

    def run(self, run_id: int) -> Run:
        """Raises NotFoundError if there is no such run."""
        for run in self._load(Run, "runs WHERE id = ?", _bounded(run_id)):
            return run
        raise NotFoundError(f"There is no run {run_id}. Old runs are forgotten.")

    def runs(
        self,
        *,
        repo: str | None = None,
        branch: str | None = None,
        pr: int | None = None,
        commit: str | None = None,
        commit_prefix: str | None = None,
        with_pulls: bool = False,
        event: Trigger | None = None,
        verdict: Verdict | None = None,
        states: Collection[RunState] = (),
        before: int | None = None,
        limit: int | None = 50,
    ) -> list[Run]:
        """The runs that meet all that is given, newest first. For the next page, pass the last one's id as `before`.

        `branch` leaves out pull requests unless `with_pulls`, since a fork's branch may have any name.
        """
        tests = {
            "repo = ?": repo,
            "branch = ?" if with_pulls else "branch = ? AND pr IS NULL": branch,
            "pr = ?": pr and _bounded(pr),
            "commit_id = ?": commit,
            "commit_id >= ?": commit_prefix,
            "commit_id < ?": commit_prefix and f"{commit_prefix}~",
            "event = ?": event,
            "verdict = ?": verdict,
            "id < ?": before and _bounded(before),
        }
        given = {test: value for test, value in tests.items() if value is not None}
        where = " AND ".join([*given, f"state IN ({_marks(states)})" if states else "1"])
        return self._load(Run, f"runs WHERE {where} ORDER BY id DESC LIMIT ?", *given.values(), *states, limit or -1)

    def newest_checked(self, repo: str, commit: str) -> list[Run]:
        """The commit's newest run with checks for each branch, and each pull request and base. The newest is first."""
        newest: dict[tuple[int | str, str], Run] = {}
        for run in self.runs(repo=repo, commit=commit, limit=None):
            if run.has_checks:
                newest.setdefault((run.pr or run.branch, run.base), run)
        return list(newest.values())

    def last_of_pull(self, repo: str, pr: int) -> Run | None:
        """The pull request's newest own run of the head and the base that it had at the last look."""
        seen = Memory(self.database, repo).get(f"pull/{pr}", SeenPull) or SeenPull()
        return next(
            (run for run in self.newest_checked(repo, seen.head) if (run.pr, run.base) == (pr, seen.base)), None
        )

    def queue(self) -> list[Run]:
        """The runs that are not over, in the order in which they are served: oldest first, and background runs last."""
        return sorted(self.runs(states=OPEN, limit=None), key=lambda run: (run.is_background, run.id))

    def ended_after(self, moment: float) -> list[Run]:
        """The runs that have finished or were cancelled since then, in the order in which they ended."""
        return self._load(Run, "runs WHERE finished > ? ORDER BY finished", moment)

    def with_files(self) -> list[tuple[int, float, int]]:
        """The id, end and size of each ended run whose logs and artifacts are kept. The last to end is first."""
        query = "SELECT id, finished, size FROM runs WHERE size IS NOT NULL AND finished > 0 ORDER BY finished DESC"
        return self.database.execute(query)

    def forget(self, before: float, most: int) -> int:
        """Delete runs that ended before then and have no files left. Gives their number."""
        old = self.database.execute("SELECT id FROM runs WHERE finished < ? AND size IS NULL LIMIT ?", before, most)
        self.database.execute_many("DELETE FROM runs WHERE id = ?", old)
        return len(old)

    def run_counts(self) -> dict[tuple[str, RunState], int]:
        """The number of runs by repo and state."""
        rows = self.database.execute("SELECT repo, state, count(*) FROM runs GROUP BY repo, state")
        return {(repo, RunState(state)): count for repo, state, count in rows}

    def jobs(self, run_id: int) -> list[JobRecord]:
        """A run's jobs, by op and target."""
        return self._load(JobRecord, "jobs WHERE run = ? ORDER BY op, target", run_id)

    def busy_jobs(self, run_id: int) -> list[JobRecord]:
        """Those of a run's jobs that are in the middle of a step."""
        phases = [phase for phase in Phase if phase is not Phase.WAITING]
        return self._load(JobRecord, f"jobs WHERE run = ? AND state IN ({_marks(phases)})", run_id, *phases)

    def find_jobs(
        self, run_id: int, order: Sequence[str], state: str, search: str, offset: int, limit: int
    ) -> list[JobRecord]:
        """A page of a run's jobs, by the place of their state in `order`, and then by op and target.

        Unless it is empty, `state` must be a job's, and `search` a part of its op or its target.
        """
        rank = " ".join(f"WHEN ? THEN {place}" for place in range(len(order)))
        found = "jobs WHERE run = ? AND ? IN ('', state) AND instr(lower(op || ' ' || target), lower(?))"
        query = f"{found} ORDER BY CASE state {rank} END, op, target LIMIT ? OFFSET ?"
        return self._load(JobRecord, query, run_id, state, search, *order, limit, _bounded(offset))

    def job(self, run_id: int, job: JobId) -> JobRecord | None:
        return next(iter(self._load(JobRecord, "jobs WHERE run = ? AND op = ? AND target = ?", run_id, *job)), None)

    def job_counts(self, run_ids: Collection[int]) -> dict[int, Counter[str]]:
        """For each run, the number of its jobs in each phase or, once they are over, with each status."""
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        query = f"SELECT run, state, count(*) FROM jobs WHERE run IN ({_marks(run_ids)}) GROUP BY run, state"
        for run_id, state, count in self.database.execute(query, *run_ids):
            counts[run_id][state] = count
        return counts

    def add(self, run: Run) -> Run:
        """Store a new run, and give it its id."""
        with self.database.transaction():
            self.database.execute(
                "INSERT INTO runs (repo, event, branch, commit_id, state, report, record) "
                "VALUES ('', '', '', '', '', '', '')"
            )
            run = replace(run, id=self.database.value("SELECT last_insert_rowid()"), created=run.created or time.time())
            self._write(run)
            self.post(run)
        return run

    def update(self, run_id: int, **fields: Any) -> Run:
        with self.database.transaction():
            old = self.run(run_id)
            run = replace(old, **fields)
            self._write(run)
            if run.state is not old.state:
                self.post(run)
        return run

    def finish(self, run_id: int, ended: Ended) -> Run:
        """Store how a run ended that was not cancelled here. One that was interrupted counts as cancelled."""
        run = self.run(run_id)
        state, verdict = (RunState.CANCELLED, None) if ended.interrupted else (RunState.FINISHED, ended.verdict)
        told = {
            "summary": ended.summary,
            "notes": tuple(dict.fromkeys(run.notes + ended.notes)),
            "errors": ended.errors,
        }
        return self.update(run_id, state=state, verdict=verdict, finished=time.time(), **told)

    def fail(self, run_id: int, why: str) -> Run:
        """End a run that has no result."""
        summary = f"No verdict: {why.splitlines()[0]}"
        return self.finish(run_id, Ended(Verdict.ERROR, False, time.time(), summary, (), (why,), ()))

    def cancel(self, run_id: int, why: str) -> Run:
        return self.update(run_id, state=RunState.CANCELLED, summary=why, finished=time.time())

    def post(self, run: Run) -> None:
        """Have the forge told how the run's commit stands now, if the run is one that has checks."""
        if run.repo in self._repos_with_forge and run.has_checks:
            self.outbox.put(run.id)
            self._tell(Change(run.id))

    def announce(self, repo: str, commit: str) -> None:
        """Have the forge told how the commit stands now, on each pull request and branch that has it."""
        for run in self.newest_checked(repo, commit):
            self.post(run)

    def put_jobs(self, jobs: Iterable[JobRecord]) -> None:
        with self.database.transaction():
            for job in jobs:
                row = job.run, job.op, job.target, job.state, dump(job)
                self.database.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?)", *row)
                self._tell(Change(job.run, job.id))

    def drop_jobs(self, run_id: int) -> None:
        self.database.execute("DELETE FROM jobs WHERE run = ?", run_id)
        self._tell(Change(run_id))

    def _tell(self, change: Change) -> None:
        self.database.after_commit(partial(self.changes.tell, change))

    def _load(self, kind: type[T], clauses: str, *values: object) -> list[T]:
        return [load(kind, record) for (record,) in self.database.execute(f"SELECT record FROM {clauses}", *values)]

    def _write(self, run: Run) -> None:
        self.database.execute(
            "UPDATE runs SET (repo, event, branch, pr, commit_id, state, verdict, report, finished, size, record) "
            "= (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
            *(run.repo, run.event, run.branch, run.pr, run.commit, run.state, run.verdict, run.report, run.finished),
            *(None if run.expired or run.external else run.size, dump(run), run.id),
        )
        self._tell(Change(run.id))


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def _bounded(number: int) -> int:
    """A number from an address, which SQLite's integers may be too small for."""
    return max(-1, min(number, _LARGEST_ID))
