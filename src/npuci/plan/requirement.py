"""What a tree must pass to be green, and whether two changes can affect each other. It takes planning only."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from npuci.config.base import Trigger
from npuci.config.load import PIPELINE, RUNNERS
from npuci.plan.checks import check
from npuci.plan.diff import TreeDiff
from npuci.plan.inputs import Inputs
from npuci.plan.model import CONFIGURATION, Job, Plan, StepJob
from npuci.plan.project import Project
from npuci.plan.select import select
from npuci.plan.steps import files_of, reached_steps, with_needs
from npuci.results.model import JobId


@dataclass(frozen=True)
class NeededJob:
    """A job that must pass. Any result of it with the same inputs will do, whichever run has made it."""

    job: JobId
    inputs: str  # a digest
    host_only: bool = False  # its host tests suffice


@dataclass(frozen=True)
class Extent:
    """How far a change reaches."""

    jobs: frozenset[JobId] = frozenset()
    changed: frozenset[str] = frozenset()
    read: frozenset[str] = frozenset()  # the files that the result depends on, less those that select every job
    unbounded: bool = False  # it alters the configuration, or it is not known which jobs it affects

    def meets(self, other: Extent) -> bool:
        """Whether the two changes together may fail or conflict although each passes alone."""
        shared = self.jobs & other.jobs or self.changed & (other.read | other.changed) or self.read & other.changed
        return self.unbounded or other.unbounded or bool(shared)


@dataclass(frozen=True)
class Requirement:
    """What one commit's tree must pass."""

    commit: str
    needs: tuple[NeededJob, ...] = ()
    extras: tuple[NeededJob, ...] = ()  # jobs that need not run, and must not fail
    uncovered: tuple[str, ...] = ()  # what changed and no job covers, each with its remedy
    conflicts: tuple[str, ...] = ()  # the files in which there is no merge, and so no tree to test
    extent: Extent = Extent()
    of_pull: bool = False  # a job may fail for what the change does, so only results of the change meet `needs`

    def needs_of(self) -> Mapping[JobId, list[NeededJob]]:
        """The needs and the extras, by job."""
        return _by_job((*self.needs, *self.extras))

    def on_devices(self) -> Requirement:
        """Returns the requirement without the needs that a build and host tests meet."""
        return replace(self, needs=tuple(need for need in self.needs if not need.host_only))


def requirement_of(
    project: Project, event: Trigger, since: str, earlier: Sequence[Requirement] = (), *, whole: bool = False
) -> Requirement:
    """The jobs that the change from the commit `since` reaches, or without one the full matrix.

    With `whole` the other jobs count too: for a pull request as extras, and else as needs. A branch's extras are the
    jobs that run only at night. A job keeps the digest that it has in an `earlier` requirement if the change from that
    one's commit would not select it. So evidence holds for as long as selection says, which is sharper than a
    comparison of files.
    """
    check(project)
    tree, pipeline, of_pull = _Tree(project), project.config.pipeline, event == "pull_request"
    matrix = tuple(job for job in project.matrix if event in job.variant.when)
    plan = tree.change(since, event).plan if since else Plan(matrix)
    every_step = reached_steps(pipeline, None, event)
    needs = tree.needs(plan.jobs, plan.steps if since else every_step, earlier, of_pull=of_pull)
    others: list[NeededJob] = []
    if whole and since:
        reached = {job.id for job in plan.all_jobs if isinstance(job, StepJob) or not job.host_only}
        others = tree.needs(
            [job for job in matrix if job.id not in reached], every_step, earlier, of_pull=False, but=reached
        )
    of_night: list[NeededJob] = []
    if whole and event == "push":
        by_day = {need.job for need in needs + others}
        jobs = [job for job in project.matrix if "nightly" in job.variant.when and job.id not in by_day]
        of_night = tree.needs(jobs, reached_steps(pipeline, None, "nightly"), earlier, of_pull=False, but=by_day)
    project.save()
    commit = project.tree.commit or project.tree.head
    if not of_pull:
        return Requirement(commit, tuple(dict.fromkeys(needs + others)), tuple(of_night), plan.uncovered)
    return Requirement(commit, tuple(needs), tuple(others), plan.uncovered, extent=tree.extent(since), of_pull=True)


def requirement_of_plan(project: Project, plan: Plan) -> Requirement:
    """The jobs of a plan for main, where nothing is known of earlier trees."""
    return Requirement(project.tree.head, tuple(_Tree(project).needs(plan.jobs, plan.steps, (), of_pull=False)))


def extent_of(project: Project, since: str) -> Extent:
    """How far the change from the commit `since` reaches. The two commits need not be related."""
    return _Tree(project).extent(since)


@dataclass(frozen=True)
class _Change:
    diff: TreeDiff
    plan: Plan
    jobs: Mapping[JobId, Job]


class _Tree:
    """Answers for one project, and works out each change only once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._inputs = Inputs(project)
        self._line_of = cache(lambda path: f"{project.tree.entries[path]} {path}")
        self._selected = cache(self._select)

    def change(self, since: str, event: Trigger) -> _Change:
        change, pipeline = self._selected(since), self._project.config.pipeline
        steps = with_needs(reached_steps(pipeline, change.diff, event), pipeline)
        jobs = tuple(job for job in change.plan.jobs if event in job.variant.when)
        return replace(change, plan=replace(change.plan, jobs=jobs, steps=steps))

    def needs(
        self,
        jobs: Iterable[Job],
        steps: Iterable[StepJob],
        earlier: Sequence[Requirement],
        *,
        of_pull: bool,
        but: Container[JobId] = (),
    ) -> list[NeededJob]:
        known = [
            (
                each.commit,
                _by_job([*(each.needs if each.of_pull == of_pull else ()), *(() if of_pull else each.extras)]),
            )
            for each in earlier
        ]
        needs = [need for job in jobs for need in self._inherited(job, known, of_pull) or [self._need(job, of_pull)]]
        digests: dict[JobId, str] = {}
        for step in steps:  # each after those that it needs
            digests[step.id] = self._digest(files_of(step, self._project), of_pull, *map(digests.get, step.needs))
        return needs + [NeededJob(step, digest) for step, digest in digests.items() if step not in but]

    def extent(self, since: str) -> Extent:
        change = self.change(since, "pull_request")
        changed = change.diff.paths
        if change.plan.uncovered or any(map(CONFIGURATION.match, changed)):
            return Extent(unbounded=True)
        read: set[str] = set()
        for job in change.plan.jobs:  # one at a time, since each may have most of the repo
            read |= self._files_of(job)
        if read:
            read -= {path for path in self._inputs.sharing.everyones if not self._project.ignored(path)}
        return Extent(frozenset(job.id for job in change.plan.all_jobs), changed, frozenset(read))

    def _select(self, since: str) -> _Change:
        diff = TreeDiff.between(self._project.at(since), self._project)
        plan = select(diff)
        return _Change(diff, plan, {job.id: job for job in plan.jobs})

    def _inherited(
        self, job: Job, known: Iterable[tuple[str, Mapping[JobId, list[NeededJob]]]], of_pull: bool
    ) -> list[NeededJob]:
        # What a shared build makes of two changes together shows only when it runs.
        for commit, needs in () if job.host_only or (of_pull and job.op.builder.build.shared) else known:
            if on_device := [need for need in needs.get(job.id, ()) if not need.host_only]:
                if not (selected := self._selected(commit).jobs.get(job.id)):
                    return needs[job.id]
                if selected.host_only:
                    return [*on_device, self._need(selected, of_pull)]
        return []

    def _need(self, job: Job, of_pull: bool) -> NeededJob:
        return NeededJob(job.id, self._digest(self._files_of(job), of_pull, job.host_only), job.host_only)

    def _digest(self, files: Iterable[str], *facts: object) -> str:
        tree = self._project.tree
        paths = sorted({*files, *filter(CONFIGURATION.match, (*tree.under(PIPELINE), *tree.under(RUNNERS)))})
        text = "\0".join([repr(facts), *map(self._line_of, paths)])
        return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]

    def _files_of(self, job: Job) -> set[str]:
        """The job's inputs. A workspace may hold further files, but a change of those does not select the job."""
        builder = job.op.builder.model_copy(update={"workspace": "inputs"})
        return self._inputs.for_job(replace(job, op=replace(job.op, builder=builder)))


def _by_job(needs: Iterable[NeededJob]) -> dict[JobId, list[NeededJob]]:
    found: dict[JobId, list[NeededJob]] = {}
    for need in needs:
        found.setdefault(need.job, []).append(need)
    return found
