"""From a selection to a plan."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import replace

from npuci.config.load import Config
from npuci.plan.model import Plan
from npuci.plan.project import Project
from npuci.plan.select import Selection, make_plan
from npuci.plan.steps import step_jobs, with_needs
from npuci.repo.git import Git
from npuci.results.model import Cell, JobId


def plan_for(
    config: Config, selection: Selection, pull_request_base: str, project: Project | None = None
) -> tuple[Project, Plan]:
    """Read the working tree unless it is given, and choose its jobs."""
    project = project or Project(config)
    return project, make_plan(project, replace(selection, base=base_ref(config, selection, pull_request_base)))


def with_jobs(plan: Plan, project: Project, reasons: Mapping[JobId, str]) -> Plan:
    """The plan with those of the named jobs that the project still has. All their tests run."""
    jobs, steps = {job.id: job for job in plan.jobs}, {step.id: step for step in plan.steps}
    every_step = step_jobs(project.config.pipeline)
    for job_id, reason in reasons.items():
        if job := jobs.get(job_id) or project.job(*job_id):
            jobs[job_id] = replace(job, reasons=(*job.reasons, reason), host_only=False)
        elif step := steps.get(job_id) or every_step.get(job_id):
            steps[job_id] = replace(step, reasons=(*step.reasons, reason))
    return replace(plan, jobs=tuple(jobs.values()), steps=with_needs(steps.values(), project.config.pipeline))


def without(plan: Plan, left_out: Container[JobId], off_cards: Container[JobId]) -> Plan:
    """The plan without some jobs, and without others' tests on cards. `with_jobs` brings back the steps in need."""
    kept = (job for job in plan.jobs if job.id not in left_out)
    jobs = tuple(replace(job, host_only=True) if job.id in off_cards else job for job in kept)
    return replace(plan, jobs=jobs, steps=tuple(step for step in plan.steps if step.id not in left_out))


def full_matrix(project: Project) -> tuple[Cell, ...]:
    """List every job that a run of the project could select, those of the repo's own steps too."""
    return *(job.cell for job in project.matrix), *(step.cell for step in step_jobs(project.config.pipeline).values())


def base_ref(config: Config, selection: Selection, pull_request_base: str) -> str:
    """What to compare with: --base, else the pull request's base. A CI checkout may have it only as origin's."""
    git = Git(config.root)
    if not selection.base:
        return git.branch_ref(pull_request_base) or pull_request_base
    if git.commit_of(selection.base):
        return selection.base
    return git.branch_ref(selection.base) or selection.base
