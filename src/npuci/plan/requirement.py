"""What a tree must pass to be green, and whether two changes can affect each other. It takes planning only."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from npuci.config.load import PIPELINE, RUNNERS
from npuci.plan.checks import check
from npuci.plan.diff import TreeDiff
from npuci.plan.inputs import Inputs
from npuci.plan.model import Job, Plan
from npuci.plan.project import CONFIGURATION, Project
from npuci.plan.select import select
from npuci.results.model import JobId


@dataclass(frozen=True)
class Need:
    """A job that must pass. Any result of it with the same inputs will do, whichever run has made it."""

    job: JobId
    inputs: str  # a digest
    host_only: bool = False  # its host tests suffice


@dataclass(frozen=True)
class Extent:
    """How far a change reaches."""

    jobs: frozenset[JobId] = frozenset()
    changed: frozenset[str] = frozenset()
    read: frozenset[str] = frozenset()  # the inputs of `jobs`, but for those whose change selects every job anyway
    unbounded: bool = False  # it alters the configuration, or it is not known which jobs it affects

    def meets(self, other: Extent) -> bool:
        """Whether the two changes together may fail although each passes alone."""
        shared = self.jobs & other.jobs or self.changed & other.read or self.read & other.changed
        return self.unbounded or other.unbounded or bool(shared)


@dataclass(frozen=True)
class Requirement:
    """What one commit's tree must pass."""

    commit: str
    needs: tuple[Need, ...] = ()
    extras: tuple[Need, ...] = ()  # jobs that the change does not reach. They need not run, and must not fail
    uncovered: tuple[str, ...] = ()  # what changed and no job covers, each with its remedy
    conflicts: tuple[str, ...] = ()  # the files in which there is no merge, and so no tree to test
    extent: Extent = Extent()

    def needs_of(self) -> Mapping[JobId, list[Need]]:
        """The needs and the extras, by job."""
        found: dict[JobId, list[Need]] = {}
        for need in (*self.needs, *self.extras):
            found.setdefault(need.job, []).append(need)
        return found


def requirement_of(
    project: Project, since: str, earlier: Sequence[Requirement] = (), *, with_extras: bool = False
) -> Requirement:
    """The jobs that the change from the commit `since` reaches, or without one the full matrix.

    A job keeps the digest that it has in an `earlier` requirement if the change from that one's commit would not
    select it. So evidence holds for as long as selection says, which is sharper than a comparison of files.
    """
    check(project)
    changes = cache(lambda commit: _Change(project, commit))
    inputs, known = Inputs(project), [(each.commit, each.needs_of()) for each in earlier]

    def needs_of(job: Job) -> Sequence[Need]:
        for commit, needs in () if job.host_only else known:
            whole = [need for need in needs.get(job.id, ()) if not need.host_only]
            # What a shared build makes of two changes together shows only when it runs.
            if whole and (job.id not in reached or not job.op.builder.build.shared):
                if job.id not in changes(commit).jobs:
                    return needs[job.id]
                if changes(commit).jobs[job.id].host_only:
                    return *whole, _need(inputs, replace(job, host_only=True))
        return [_need(inputs, job)]

    plan = changes(since).plan if since else Plan(tuple(project.matrix))
    reached = {job.id for job in plan.jobs if not job.host_only}
    needs = tuple(need for job in plan.jobs for need in needs_of(job))
    others = (job for job in project.matrix if with_extras and job.id not in reached)
    extras = tuple(need for job in others for need in needs_of(job) if need not in needs)
    extent = changes(since).extent(inputs) if since else Extent(unbounded=True)
    project.scans.save()
    return Requirement(project.tree.commit or project.tree.head, needs, extras, plan.uncovered, extent=extent)


def extent_of(project: Project, since: str) -> Extent:
    """How far the change from the commit `since` reaches. The two commits need not be related."""
    return _Change(project, since).extent(Inputs(project))


class _Change:
    """Selects the jobs for the difference between a commit and a project."""

    def __init__(self, project: Project, since: str) -> None:
        self._diff = TreeDiff.between(project.at(since), project)
        self.plan = select(self._diff)
        self.jobs = {job.id: job for job in self.plan.jobs}

    def extent(self, inputs: Inputs) -> Extent:
        changed = self._diff.paths.union(self._diff.tables.values())
        if self.plan.uncovered or any(map(CONFIGURATION.match, changed)):
            return Extent(unbounded=True)
        read: set[str] = set().union(*(_files(inputs, job) for job in self.plan.jobs))
        if read:
            read -= {path for path in inputs.sharing.everyones if not inputs.project.ignored(path)}
        return Extent(frozenset(self.jobs), changed, frozenset(read))


def _need(inputs: Inputs, job: Job) -> Need:
    entries = inputs.project.tree.entries
    paths = sorted(_files(inputs, job).union(_configuration(inputs.project)))
    text = "\0".join([str(job.host_only), *(f"{entries[path]} {path}" for path in paths)])
    return Need(job.id, hashlib.sha256(os.fsencode(text)).hexdigest()[:32], job.host_only)


def _files(inputs: Inputs, job: Job) -> set[str]:
    """The job's inputs. A workspace may hold further files, but a change of those does not select the job."""
    builder = job.op.builder.model_copy(update={"workspace": "inputs"})
    return inputs.for_job(replace(job, op=replace(job.op, builder=builder)))


def _configuration(project: Project) -> Iterable[str]:
    return filter(CONFIGURATION.match, (*project.tree.under(PIPELINE), *project.tree.under(RUNNERS)))
