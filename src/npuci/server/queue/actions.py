"""What people and programs can ask for. The caller has checked that they may; `by` names them."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Mapping
from dataclasses import replace

from npuci.config.load import load_config
from npuci.errors import UsageError, suggest
from npuci.plan.project import Project
from npuci.plan.select import Selection, make_plan
from npuci.repo.git import Git
from npuci.run.stopping import to_the_end
from npuci.server.home import ServerHome
from npuci.server.queue.ledger import EvidenceLedger
from npuci.server.queue.offers import Offers, QueueEntry
from npuci.server.queue.records import OPEN, Choices, Run, RunState, Trigger
from npuci.server.queue.store import NotFoundError, RunStore
from npuci.server.queue.trust import governed_config
from npuci.server.repos.checkouts import Checkouts
from npuci.server.repos.repo import Repo


class ConflictError(UsageError):
    """The run is in no state for what was asked."""


class Actions:
    """Stores what is asked for, which the scheduler then carries out. It is for use in the event loop only."""

    def __init__(
        self, store: RunStore, repos: Mapping[str, Repo], home: ServerHome, checkouts: Mapping[str, Checkouts]
    ) -> None:
        self._store = store
        self._repos = repos
        self._home = home
        self._checkout = home.checkout
        self._checkouts = checkouts

    async def start(
        self, repo: str, *, by: str, ref: str = "", choices: Choices | None = None, nightly: bool = False
    ) -> Run:
        """Queue the full matrix, or the ops and targets chosen, on a branch or on a commit of one. Default: main.

        A server without settings runs its checkout as it is. Raises FetchError if the repo cannot be reached.
        """
        if repo not in self._repos:
            raise NotFoundError(f"There is no repo '{repo[:80]}'. {suggest(repo[:80], self._repos)}")
        if self._checkout:
            if ref:
                raise UsageError("This server runs its checkout as it is, so it takes no branch or commit.")
            git = Git(self._checkout)
            commit, branch = git.commit_of("HEAD"), git.ask("branch", "--show-current")
        else:
            git = self._repos[repo].mirror.git
            commit, branch = await _find(self._repos[repo], ref)
        title, _ = await asyncio.to_thread(subject_and_author, git, commit)
        event = Trigger.NIGHTLY if nightly else Trigger.MANUAL
        choices = replace(choices or Choices(), full=True)
        if choices.ops or choices.targets:
            await self._check_names(self._repos[repo], commit, Selection(ops=choices.ops, targets=choices.targets))
        return self.queue(Run(repo, event, commit, branch=branch, title=title, author=by, choices=choices))

    def cancel(self, run_id: int, *, by: str) -> Run:
        run = self._store.run(run_id)
        if not run.is_open:
            raise ConflictError(f"Run {run.id} is over, so it cannot be cancelled.")
        if run.external:
            raise ConflictError(f"Run {run.id} was started in a terminal. Stop it there, with Ctrl-C.")
        return self._store.cancel(run.id, f"Cancelled by {by}")

    def rerun(self, run_id: int, *, by: str, choices: Choices | None = None) -> Run:
        """Queue a new run of the same commit, in place of any that is not over. Jobs that passed are reused.

        It approves nothing: a fork's commit that had no approval still waits for one.
        """
        old = self._store.run(run_id)
        if old.repo not in self._repos:
            raise NotFoundError(f"The repo '{old.repo}' is no longer in server.yaml.")
        with self._store.database.transaction():
            new = self.queue(old.again(choices, f"{by} asked for this run, after run {old.id}."))
            for run in self._store.runs(repo=old.repo, commit=old.commit, event=old.event, states=OPEN, limit=None):
                if (
                    run.id != new.id
                    and (run.pr, run.branch) == (old.pr, old.branch)
                    and not (run.external or run.in_queue)
                ):
                    self._store.cancel(run.id, f"Superseded by run {new.id}")
        return new

    def approve(self, run_id: int, commit: str, *, by: str, pipeline: bool = False) -> Run:
        """Let a commit run that waits for approval. `commit` is the whole id of the one that the maintainer has read.

        With `pipeline`, its own pipeline.yaml applies in place of the base's. That may be approved later, and then
        gives a new run.
        """
        run = self._store.run(run_id)
        waits = run.state is RunState.AWAITING_APPROVAL
        if not (waits or (pipeline and run.pr and not run.needs_approval and not run.pipeline_approved)):
            raise ConflictError(f"Run {run.id} does not wait for approval.")
        if commit.lower() != run.commit:
            raise ConflictError(f"An approval must name the whole id of the commit that waits: {run.commit}.")
        if run.weakens and not pipeline:
            raise ConflictError(f"That does not accept its change of the pipeline. {run.approval_needed}")
        with self._store.database.transaction():
            approved = run if waits else self.rerun(run.id, by=by)
            return self._store.update(
                approved.id, state=RunState.QUEUED, summary="Queued", approved_by=by, pipeline_approved=pipeline
            )

    def merge(self, repo: str, pr: int, commit: str, *, by: str) -> QueueEntry:
        """Put a pull request in its base's merge queue. `commit` is the whole id of the head that is to be merged."""
        offers, last = Offers(self._repos[repo].memory), self._store.last_of_pull(repo, pr)
        if not (offer := offers.get(pr)) or not last or not self._repos[repo].seen(pr).wanted:
            raise ConflictError(f"Pull request {pr} is closed or a draft, so it cannot be merged.")
        if commit.lower() != offer.head:
            raise ConflictError(f"The head of pull request {pr} is now {offer.head}. Look at it, and ask again.")
        if last.needs_approval or last.may_approve_pipeline:
            raise ConflictError(f"It cannot be merged yet. {last.approval_needed}")
        if (entry := offers.entry(pr)) and (entry.head, entry.base) == (offer.head, offer.base):
            return entry
        with self._store.database.transaction():
            if not last.is_open and not EvidenceLedger(self._store.database, repo).candidate(f"pull/{pr}"):
                self.rerun(last.id, by=by)
            self.leave_queue(repo, pr, by=by)
            offers.put_entry(entry := QueueEntry(pr, offer.head, offer.base, last.title, by, time.time()))
            self._store.post(last)  # which also wakes the queue
        return entry

    def leave_queue(self, repo: str, pr: int, *, by: str) -> None:
        """Take a pull request out of the merge queue, if it is there."""
        with self._store.database.transaction():
            for run in self._store.runs(repo=repo, pr=pr, states=OPEN, limit=None):
                if run.in_queue:
                    self._store.cancel(run.id, f"Cancelled by {by}")
            Offers(self._repos[repo].memory).drop_entry(pr)
            EvidenceLedger(self._store.database, repo).drop(f"merge/{pr}")

    def queue(self, run: Run) -> Run:
        """Store a new run. A fork's waits for approval, unless it has one."""
        if run.needs_approval:
            return self._store.add(replace(run, state=RunState.AWAITING_APPROVAL, summary=run.approval_needed))
        return self._store.add(replace(run, summary="Queued"))

    def cancel_pull(self, repo: str, pr: int, why: str) -> None:
        """Cancel the runs of a pull request."""
        for run in self._store.runs(repo=repo, pr=pr, states=OPEN, limit=None):
            self._store.cancel(run.id, why)

    def cancel_pushes(self, repo: str, branch: str, why: str, *, but_started: bool = False) -> None:
        """Cancel the runs that pushes to a branch have queued."""
        for run in self._store.runs(repo=repo, branch=branch, event=Trigger.PUSH, states=OPEN, limit=None):
            if not (but_started and run.state is RunState.RUNNING):
                self._store.cancel(run.id, why)

    async def _check_names(self, repo: Repo, commit: str, selection: Selection) -> None:
        """Raise UsageError unless the commit has the ops and the targets that are asked for."""
        if checkout := self._checkout:
            await asyncio.to_thread(lambda: make_plan(Project(load_config(checkout)), selection))
            return
        async with self._checkouts[repo.name].of(commit, fork=False) as root:
            config = await to_the_end(asyncio.to_thread(governed_config, root, self._home, repo, fork=False))
            await to_the_end(asyncio.to_thread(lambda: make_plan(Project(config), selection)))


def subject_and_author(git: Git, commit: str) -> tuple[str, str]:
    author, _, subject = git.ask("log", "-1", "--no-show-signature", "--format=%an%n%s", commit, "--").partition("\n")
    return subject[:300], author[:100]


async def _find(repo: Repo, ref: str) -> tuple[str, str]:
    """The commit and the branch that `ref` names. A commit that is on no branch may be a fork's, so it is refused."""
    branches = await repo.refresh()
    ref = ref or repo.main_branch
    if ref in branches:
        return branches[ref], ref
    git = repo.mirror.git
    commit = await asyncio.to_thread(git.commit_of, ref) if re.fullmatch("[0-9a-f]{7,64}", ref) else ""
    if commit and await asyncio.to_thread(git.ask, "for-each-ref", "--count=1", "--contains", commit, "refs/heads"):
        return commit, ""
    raise NotFoundError(f"'{ref[:80]}' is neither a branch of {repo.name} nor a commit on one.")
