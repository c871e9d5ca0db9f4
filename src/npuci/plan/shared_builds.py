"""Selects the jobs that prove a shared build, where a change reaches that build and none of its ops' jobs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from npuci.plan.diff import TreeDiff
from npuci.plan.model import Job
from npuci.repo.patterns import is_within


def with_shared_builds(diff: TreeDiff, selected: Sequence[Job], removed: Iterable[str]) -> list[Job]:
    """Returns the selected jobs with those, in the order of the matrix.

    What a removed op gave the others cannot all be read from the code, so they all run. An edit of an op that has no
    job on some target is still compiled there, so one job of that target is built.
    """
    project = diff.after
    shared = [job for job in project.matrix if job.op.builder.build.shared]
    if not shared:
        return list(selected)
    jobs = {job.id: job for job in selected}
    for gone in (diff.before.ops[name] for name in removed):
        for job in shared:
            if job.op.builder.build == gone.builder.build:
                jobs.setdefault(
                    job.id, replace(job, reasons=(f"{gone.path} was removed from the build that it shares",))
                )
    built = {_build_of(job) for job in jobs.values()}
    for path in sorted(diff.paths):
        op = project.ops.get(project.owner(path) or "")
        if not op or is_within(path, op.tests) or project.ignored(path):
            continue
        for job in shared:
            is_read = project.sources.arch_of(path) in (None, *job.target.archs)
            if is_read and job.op.builder.build == op.builder.build and _build_of(job) not in built:
                reason = f"{path} {diff.verb(path)}, and the shared build compiles it for this target too"
                jobs[job.id] = replace(job, reasons=(reason,), host_only=True)
                built.add(_build_of(job))
    return [jobs[job.id] for job in project.matrix if job.id in jobs]


def _build_of(job: Job) -> tuple[str, str]:
    return job.target_name, job.op.builder.build.run
