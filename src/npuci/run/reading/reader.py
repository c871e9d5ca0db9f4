"""Reads a checkout for a run: its plan, and the lint findings and the steps of each job."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

from npuci.engine.base import Placement, StandIn
from npuci.errors import UsageError
from npuci.execute.cache.store import Store
from npuci.execute.specs import CommandSpec
from npuci.plan.accepted import newly_accepted
from npuci.plan.edits import EditFinder
from npuci.plan.lint import lint_job
from npuci.plan.model import Job, Plan, StepJob
from npuci.plan.project import Project
from npuci.plan.requirement import Requirement, requirement_of_plan
from npuci.plan.select import merge_base
from npuci.repo.git import Git
from npuci.repo.patterns import is_within
from npuci.results.model import Cell, RunInfo
from npuci.run.graph.scrutiny import search_seconds
from npuci.run.reading.info import run_info
from npuci.run.reading.planning import base_ref, full_matrix, plan_for, with_jobs, without
from npuci.run.reading.staging import Staged, Stager
from npuci.run.request import Request


@dataclass(frozen=True)
class Planned:
    """What is known of a run once its jobs are chosen."""

    plan: Plan
    info: RunInfo
    matrix: tuple[Cell, ...]  # every job of the repo, selected or not
    compared_with: str  # the base commit, with --compare
    changed: tuple[str, ...] = ()  # the files that differ from the base, if the run has one
    requirement: Requirement | None = None  # of a run that counts as main's state


@dataclass(frozen=True)
class Linted:
    """What lint found in one job's files, a line for each violation."""

    errors: tuple[str, ...]
    warnings: tuple[str, ...]


class Reader(Protocol):
    """Answers a run's questions about its checkout. The methods block, and only one may be called at a time."""

    store: Store  # where it puts the files of the steps

    def plan(self) -> Planned:
        """Choose the jobs that the request asks for."""

    def lint(self, job: Job) -> Linted:
        """Run the static checks on the job's files."""

    def stage(self, job: Job, placement: Placement) -> Staged:
        """Copy the job's inputs into the store, and describe its steps."""

    def stage_base(self, job: Job, placement: Placement) -> Staged | None:
        """Do the same at the base commit, if that has the job. What is cached may stand in for its steps."""

    def stage_step(self, job: StepJob, placement: Placement) -> CommandSpec:
        """Do the same for one of the repo's own steps."""

    def files_among(self, names: Collection[str]) -> list[str]:
        """Those of the names that are files of the repo."""

    def save(self) -> None:
        """Keep what has been read, so that the next run need not read it again."""


class DirectReader:
    """A reader that works in this process. Given a `project`, it stages that one's jobs without a call of `plan`."""

    def __init__(self, request: Request, project: Project | None = None) -> None:
        self.store = Store(request.resources.cache)
        self._request = request
        self._head = project
        self._base: Project | None = None
        self._edits: EditFinder | None = None
        self._accepted: tuple[int, ...] = ()
        self._stager = cache(lambda project: Stager(project, self.store, whole_tree=request.options.whole_tree))

    @property
    def project(self) -> Project:
        assert self._head
        return self._head

    def plan(self) -> Planned:
        request = self._request
        config, selection, origin = request.config, request.selection, request.origin
        project, plan = plan_for(config, selection, origin.base, request.project)
        plan = with_jobs(without(plan, request.proven, request.proven_on_device), project, request.also)
        self._head = project
        base, options = plan.base, request.options
        if not base and (options.compare or options.explore or origin.base):
            with nullcontext() if options.compare or (options.explore and origin.base) else suppress(UsageError):
                base = merge_base(project, base_ref(config, selection, origin.base))
        self._base = project.at(base) if base and plan.jobs else None
        self._edits = EditFinder(self._base.tree, project.tree) if self._base else None
        self._accepted = newly_accepted(config.pipeline, self._base.tree) if self._base else ()
        changed = tuple(sorted(self._edits.differing)) if self._edits else ()
        info = self._info(plan)
        requirement = (request.requirement or requirement_of_plan(project, plan)) if info.baseline else None
        return Planned(plan, info, full_matrix(project), base if options.compare else "", changed, requirement)

    def lint(self, job: Job) -> Linted:
        violations = lint_job(self.project.sources, job.op, job.target.archs)
        errors = tuple(str(violation) for violation in violations if violation.is_error)
        return Linted(errors, tuple(str(violation) for violation in violations if not violation.is_error))

    def stage(self, job: Job, placement: Placement) -> Staged:
        staged = self._stage(self.project, job, placement)
        if not (self._base and self._edits):
            return staged
        files = self.store.manifest(staged.build.files).keys() | self.store.manifest(staged.test.files).keys()
        staged = replace(staged, edits=self._edits.among([path for path in files if not is_within(path, job.op.tests)]))
        staged = replace(staged, accepted=self._accepted)
        compares = self._request.options.compare and placement.stand_in is not StandIn.GATE
        searches = (
            placement.device == "emulator" and staged.edits.base and search_seconds(job, staged.edits, self._request)
        )
        if (compares or searches) and (earlier := self._base.job(*job.id)):
            return replace(staged, base=self._stage(self._base, earlier, placement))
        return staged

    def stage_base(self, job: Job, placement: Placement) -> Staged | None:
        if self._base and (earlier := self._base.job(*job.id)):
            return self._stager(self._base).stage(earlier, placement)
        return None

    def stage_step(self, job: StepJob, placement: Placement) -> CommandSpec:
        request = self._request
        spec = self._stager(self.project).stage_step(job, placement, reuse=request.options.reuses_tests)
        if request.selection.event != "tag":
            return spec
        tag = request.origin.tag or Git(request.config.root).ask("describe", "--tags", "--exact-match")
        return replace(spec, env={"NPUCI_TAG": tag, **spec.env})

    def files_among(self, names: Collection[str]) -> list[str]:
        return list(filter(self.project.tree.is_file, names))

    def save(self) -> None:
        self.project.save()

    def _stage(self, project: Project, job: Job, placement: Placement) -> Staged:
        options = self._request.options
        stager = self._stager(project)
        return stager.stage(job, placement, reuse_build=not options.no_cache, reuse_test=options.reuses_tests)

    def _info(self, plan: Plan) -> RunInfo:
        request, pipeline = self._request, self._request.config.pipeline
        info = run_info(
            request.config.root,
            "ci",
            tree=self.project.tree,
            main_branch=pipeline.main_branch,
            branch=request.origin.branch,
            pull_request=request.origin.pull_request,
        )
        named = tuple(target for name in request.selection.targets for target in pipeline.targets_named(name))
        whole_targets = () if request.selection.ops or request.selection.steps else named or tuple(pipeline.targets)
        info = replace(info, base=plan.base, partial=plan.partial, whole_targets=whole_targets)
        info = replace(info, links=request.origin.links)
        if request.only_failed or request.options.leaves_out_tests:
            is_baseline = info.baseline and not request.options.leaves_out_tests
            info = replace(info, partial=True, whole_targets=(), baseline=is_baseline)
        return info
