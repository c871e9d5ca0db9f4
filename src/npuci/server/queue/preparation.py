"""From a run to its request: finds the tree to test, works out what that requires, and chooses the jobs to run."""

from __future__ import annotations

import asyncio
from collections.abc import Container
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from npuci.analysis.verdict import TreeVerdict
from npuci.config import base
from npuci.config.load import PIPELINE, Config, load_config
from npuci.execute.cache.store import Store
from npuci.execute.workspace import remove_tree
from npuci.forge.checks import Scope
from npuci.forge.links import links_of
from npuci.plan.project import Project
from npuci.plan.requirement import Extent, Requirement
from npuci.plan.select import Selection
from npuci.results.model import Verdict
from npuci.run.request import Options, Origin, Request
from npuci.run.stopping import to_the_end
from npuci.server.core import Server
from npuci.server.queue import trust
from npuci.server.queue.due import DueWork
from npuci.server.queue.ledger import TRUSTED, Candidate, name_of
from npuci.server.queue.offers import Offer
from npuci.server.queue.records import Run, RunState, Trigger
from npuci.server.queue.sandbox import require_sandbox, sandbox
from npuci.server.queue.survey import Survey
from npuci.server.repos.merging import merge

_EVENTS: dict[Trigger, base.Trigger] = {Trigger.PUSH: "push", Trigger.TAG: "tag"}


class Preparation:
    """Prepares one attempt at a run. What it opens, such as a checkout, lasts as long as `stack`."""

    def __init__(self, server: Server, run: Run, stack: AsyncExitStack) -> None:
        self.run = run
        self.candidate: Candidate | None = None  # stays None on a server without settings, or for want of an approval
        self._server = server
        self._stack = stack
        self._repo = server.repos[run.repo]
        self._verdicts = server.verdicts[run.repo]
        self._ledger = self._verdicts.ledger

    async def request(self) -> Request | None:
        """What to run. None if there is nothing to: the run then waits for approval, or its candidate says why."""
        if checkout := self._server.home.checkout:
            return self._request_for(await asyncio.to_thread(load_config, checkout))
        if self.run.pr or not self._repo.main_branch:
            await self._repo.refresh()
        await self._repo.mirror.obtain(self.run.commit, self._repo.head_ref(self.run.pr) if self.run.pr else "")
        if not self.run.pr:
            since = await asyncio.to_thread(self._since_of_branch)
            self._update(tested=self.run.commit, since=since, choices=replace(self.run.choices, full=not since))
        elif not await self._merge():
            return None
        if not (config := await self._check_out()):
            return None
        if (label := self._repo.settings.cards_label) and self.run.pr and not self.run.in_queue:
            self._update(awaits_label="" if label in self._repo.seen(self.run.pr).labels else label)
        request = self._request_for(config)
        if self.run.is_confined:
            request = await self._confined(request)
        else:  # the run then plans with all that the survey has found out
            request = replace(request, project=await to_the_end(asyncio.to_thread(Project, config)))
        candidate = await self._survey(request)
        work = DueWork(self._server, self.run, candidate, config.pipeline)
        if notes := work.notes():
            self._update(notes=(*self.run.notes, *notes))
        return work.fit(replace(request, requirement=candidate.requirement))

    def keep(self, candidate: Candidate) -> None:
        """Make it the run's candidate, and that of its branch or pull request if the run speaks for that."""
        run = self.run
        self.candidate = candidate
        if self._server.store.run(run.id).state is not RunState.RUNNING:
            return
        if run.event in (Trigger.PUSH, Trigger.PULL_REQUEST) and (
            self._verdicts.is_live(run) or not (run.pr or run.repeat)
        ):
            self._ledger.put(name_of(run), candidate)

    async def _merge(self) -> bool:
        """Merge the pull request's head into its base. False if they conflict."""
        repo, run = self._repo, self.run
        onto = run.onto if run.in_queue else repo.tip_of(run.base)
        merged = await to_the_end(asyncio.to_thread(merge, repo.mirror, onto, run.commit))
        since = onto
        if merged.commit and not repo.watches(run.base):
            # A check belongs to a commit, so it must hold for a watched branch, whatever it goes into today.
            since = await asyncio.to_thread(repo.mirror.merge_base, repo.tip_of(repo.main_branch), onto) or onto
        self._update(onto=onto, tested=merged.commit, since=since)
        if merged.conflicts:
            extent = Extent(read=frozenset(merged.conflicts))
            main = self._ledger.candidate(f"branch/{repo.main_branch}")
            scope = self._verdicts.scope_of(main, self._ledger.judge(main)) if main else Scope(repo.settings.check_name)
            self._begin(Requirement("", conflicts=merged.conflicts, extent=extent), scope)
        return not merged.conflicts

    def _since_of_branch(self) -> str:
        """The commit that a branch's changes are counted from. Without one, the run is the full matrix."""
        run, last = self.run, self._ledger.candidate(name_of(self.run))
        if run.event is not Trigger.PUSH or run.choices.full:
            return ""
        if run.base:  # an entry of the forge's own merge queue
            since = self._repo.mirror.merge_base(self._repo.tip_of(run.base), run.commit)
        elif run.repeat and not self._verdicts.is_live(run):
            since = run.since
        elif last:  # a change that no job covers counts until a later push gives it one
            since = last.since if last.head == run.commit or last.requirement.uncovered else last.head
        else:
            since = ""
        return (
            since if since not in ("", run.commit) and self._repo.mirror.merge_base(since, run.commit) == since else ""
        )

    async def _check_out(self) -> Config | None:
        """The configuration of the tree to test. None if a maintainer has to accept it first."""
        run, repo = self.run, self._repo
        git, unapproved = repo.mirror.git, bool(run.pr) and not run.pipeline_approved
        edits_pipeline = unapproved and await asyncio.to_thread(trust.changes, git, run.since, run.tested, PIPELINE)
        # The queue takes only what its own run has let through.
        is_checked = unapproved and not run.in_queue
        if is_checked and (edits := await asyncio.to_thread(trust.pool_edits, git, run)):
            return self._await_approval(edits)
        root = await self._stack.enter_async_context(
            self._server.checkouts[run.repo].of(run.tested, fork=run.is_confined)
        )
        if edits_pipeline and run.fork:
            self._update(changes_pipeline=True)
            await to_the_end(asyncio.to_thread(trust.use_base_pipeline, root, self.run))
        config = await self._governed(root)
        if is_checked and edits_pipeline and not run.fork:
            weakened = await to_the_end(asyncio.to_thread(trust.weakened_by, config, repo, run.since))
            return self._await_approval(weakened) if weakened else config
        return config

    async def _governed(self, root: Path) -> Config:
        """Pools that are about to become main's are tested, unless they are a fork's."""
        run, repo = self.run, self._repo
        becomes_main = run.base == repo.main_branch and (run.pipeline_approved or run.in_queue)
        pools_from = run.tested if becomes_main and not run.is_confined else ""
        governed = partial(trust.governed_config, root, self._server.home, repo, fork=run.is_confined)
        return await to_the_end(asyncio.to_thread(governed, pools_from=pools_from))

    def _await_approval(self, weakens: list[str]) -> Config | None:
        if self._server.store.run(self.run.id).state is RunState.RUNNING:
            with self._server.database.transaction():
                self._ledger.drop(name_of(self.run))
                self._update(changes_pipeline=True, weakens=tuple(weakens[:50]))
                self._update(state=RunState.AWAITING_APPROVAL, summary=self.run.approval_needed)
        return None

    async def _survey(self, request: Request) -> Candidate:
        run, main = self.run, self._repo.main_branch
        of_branch = run.event is Trigger.PUSH and not run.base
        # The first that has a job's inputs names them, so that a run's evidence serves the trees that it can.
        names = [f"pull/{run.pr}", name_of(run), f"branch/{run.base}"] if run.pr else [name_of(run)]
        found = filter(None, map(self._ledger.candidate, dict.fromkeys([*names, f"branch/{main}"])))
        # Comparing with a tree reads its files, and a fork's are read only in the sandbox.
        earlier = [each.requirement for each in found if not each.scope.partial and (run.is_confined or not each.owner)]
        earlier = [each for each in earlier if await asyncio.to_thread(self._repo.mirror.git.commit_of, each.commit)]
        event = "nightly" if run.event is Trigger.NIGHTLY else request.selection.event
        survey = Survey(request.config, event, run.since, earlier, of_branch or run.choices.full, request.project)
        requirement = replace(await survey.carry_out(request.sandbox), commit=run.tested)
        if run.pr:
            read = requirement.extent.read | await asyncio.to_thread(self._edited_by_head)
            requirement = replace(requirement, extent=replace(requirement.extent, read=read))
        if of_branch and run.since and (last := self._ledger.candidate(name_of(run))):
            requirement = _until_mended(requirement, self._ledger.judge(last), request.config.pipeline.steps)
        scope = Scope.possible(self._repo.settings.check_name, request.config)[0]
        return self._begin(requirement, replace(scope, whole=(), partial=True) if run.may_approve_pipeline else scope)

    def _edited_by_head(self) -> set[str]:
        """List the files that the pull request's commits edit, even where its base has the same edit today.

        Its merge leaves those as they are only until the base edits them again.
        """
        mirror, run = self._repo.mirror, self.run
        branched = mirror.merge_base(run.onto, run.commit)
        return set(mirror.git.records("diff-tree", "-r", "-z", "--name-only", branched, run.commit))

    def _begin(self, requirement: Requirement, scope: Scope) -> Candidate:
        run = self.run
        candidate = Candidate(
            run.id, run.commit, run.since, requirement, scope, run.pr if run.is_confined and run.pr else TRUSTED
        )
        if (last := self._ledger.candidate(name_of(run))) and last.requirement.commit == requirement.commit:
            candidate = replace(candidate, fallen=last.fallen, details=last.details)
        with self._server.database.transaction():
            self.keep(candidate)
            if run.pr and self._ledger.candidate(f"pull/{run.pr}") == candidate:
                self._verdicts.offers.put(run.pr, Offer(run.commit, run.base, run.onto))
        return candidate

    def _request_for(self, config: Config) -> Request:
        run, home, resources = self.run, self._server.home, self._server.resources
        choices = run.choices
        # An old commit that is run again must not become main's baseline.
        on_branch = run.pr or not run.repeat or self._verdicts.is_live(run)
        event: base.Trigger = "pull_request" if run.pr else _EVENTS.get(run.event, "manual")
        changed = bool(run.pr) or not choices.full  # a pull request's full run must still judge its change
        resources = replace(resources, secrets=self._secrets())
        links = replace(links_of(self._repo.context), head=run.commit if run.pr else "", run_url=home.run_url(run))
        return Request(
            config,
            resources,
            Selection(changed, run.since, ops=choices.ops, targets=choices.targets, event=event),
            Options(
                fresh=choices.fresh,
                compare=choices.compare,
                low_priority=run.is_background,
                # So that the hub drops what a killed attempt left there.
                supersedes=f"{home.run_url(run)} {run.created}",
                export=home.artifacts(run),
                export_shared=home.shared_artifacts(run.repo),
                cards_withheld=f"It waits for the label '{run.awaits_label}'." if run.awaits_label else "",
            ),
            Origin(run.branch if on_branch else "", str(run.pr or ""), repo=run.repo, tag=run.tag, links=links),
            once_folder=home.begun_steps(run),
            drop_old_runs=bool(home.checkout),
            reports_folder=home.reports(run.repo),
            history_file=home.history(run.repo),
        )

    def _secrets(self) -> dict[str, str]:
        """Those that the run's steps may ask for. A run with a base is a pull request's, or an entry of some queue."""
        run = self.run
        is_trusted = not (run.pr or run.base) and (run.tag or self._repo.watches(run.branch))
        return {name: self._server.secrets[name] for name in self._repo.settings.secrets if is_trusted}

    async def _confined(self, request: Request) -> Request:
        """A fork's request. Its files are read in a sandbox, and nothing that it leaves can reach another run."""
        home = self._server.home
        cache = home.fork_caches / str(self.run.id)
        resources = replace(request.resources, cache=cache, hub=trust.hub_for_forks(home, request.resources.hub))
        await asyncio.to_thread(require_sandbox, home)
        self._stack.push_async_callback(lambda: to_the_end(asyncio.to_thread(remove_tree, cache)))
        blobs = Store(cache).blobs
        blobs.mkdir(parents=True, exist_ok=True)
        readable = (request.config.root, *self._server.checkouts[self.run.repo].borrowed_folders())
        return replace(request, resources=resources, sandbox=sandbox(home, readable=readable, writable=(blobs,)))

    def _update(self, **fields: object) -> None:
        self.run = self._server.store.update(self.run.id, **fields)


def _until_mended(requirement: Requirement, before: TreeVerdict, steps: Container[str]) -> Requirement:
    """A variant that runs only at night is needed by day too, from when it fails until it has passed."""
    unproved = {*before.missing, *(proof.job for proof in before.proofs if proof.verdict is not Verdict.PASSED)}
    due = tuple(need for need in requirement.extras if need.job in unproved and need.job.op not in steps)
    others = tuple(need for need in requirement.extras if need not in due)
    return replace(requirement, needs=requirement.needs + due, extras=others)
