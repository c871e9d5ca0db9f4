"""Keeps a push from repeating a step with secrets, such as an upload, whose inputs it has not changed."""

from __future__ import annotations

from dataclasses import dataclass

from npuci.config.pipeline import Pipeline
from npuci.plan.requirement import Requirement
from npuci.plan.steps import step_jobs, with_dependents
from npuci.results.model import JobId
from npuci.run.secrets import mark_of
from npuci.server.core import Server
from npuci.server.queue.records import Run, Trigger
from npuci.server.queue.store import NotFoundError


@dataclass(frozen=True)
class _Tries:
    """What is known of one such step on one branch, since its inputs last changed."""

    inputs: str
    has_begun: bool = False
    runs: tuple[int, ...] = ()  # in which it may have begun since, or may yet


def steps_not_to_repeat(server: Server, run: Run, requirement: Requirement, pipeline: Pipeline) -> set[JobId]:
    """Note that the run may begin the steps with secrets. Gives those that it must leave out, and all that need them.

    Only a push leaves any out: someone has asked for every other run, and for a rerun of a push.
    """
    if run.pr or not run.branch:
        return set()
    memory, steps = server.repos[run.repo].memory, step_jobs(pipeline)
    is_new_push, begun = run.event is Trigger.PUSH and not run.repeat, set()
    for need in (need for need in requirement.needs if need.job in steps and steps[need.job].settings.secrets):
        key = f"secret step/{run.branch} {need.job}"
        tries = memory.get(key, _Tries) or _Tries(need.inputs)
        if tries.inputs != need.inputs and not is_new_push:
            continue
        tries = (
            _brought_up_to_date(server, tries, need.job, run) if tries.inputs == need.inputs else _Tries(need.inputs)
        )
        memory.put(key, _Tries(need.inputs, tries.has_begun, (*tries.runs, run.id)))
        if tries.has_begun and is_new_push:
            begun.add(need.job)
    return with_dependents(begun, pipeline)


def _brought_up_to_date(server: Server, tries: _Tries, step: JobId, now: Run) -> _Tries:
    """Look for the step's mark in the other runs. Where a run's files are gone, it is taken to have begun."""
    try:
        runs = [server.store.run(run_id) for run_id in tries.runs if run_id != now.id]
    except NotFoundError:
        return _Tries(tries.inputs, has_begun=True)
    has_begun = any(run.expired or mark_of(step, server.home.begun_steps(run)).exists() for run in runs)
    return _Tries(tries.inputs, tries.has_begun or has_begun, tuple(run.id for run in runs if run.is_open))
