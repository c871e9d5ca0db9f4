"""Finds the ways in which a change of pipeline.yaml asks less of a tree than its base did."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from npuci.config.builder import JudgedStep
from npuci.config.known_failures import KnownFailureEntry
from npuci.config.load import Config
from npuci.plan.model import Job
from npuci.plan.project import Project
from npuci.plan.steps import files_of, step_jobs


def weakenings(base: Config, after: Project) -> list[str]:
    """A phrase for each, such as "drops add on atlas-a2".

    Both configurations are applied to the same files, so an op that is deleted is no weakening.
    """
    before = Project(replace(base, root=after.config.root), after.tree, after.scans)
    jobs = {job.id: job for job in after.matrix}
    found: list[str] = []
    for job in before.matrix:
        found += _of_job(before, job, after, jobs[job.id]) if job.id in jobs else [f"drops {job.id}"]
    return list(dict.fromkeys([*found, *_of_repo(before, after), *_of_repo_steps(before, after)]))


def _of_job(before: Project, old: Job, after: Project, new: Job) -> Iterator[str]:
    was, now = before.config.pools[old.target.pool], after.config.pools[new.target.pool]
    if new.target.build_only and not old.target.build_only:
        yield f"no longer tests {new.target_name}"
    elif was.device not in ("none", now.device) and now.device != "ascend":
        yield f"takes {new.target_name} off the {'cards' if was.device == 'ascend' else 'emulator'}"
    elif (old.target.soc, old.arch) != (new.target.soc, new.arch):
        yield f"tests {new.target_name} for another chip"
    if new.cards < old.cards:
        yield f"gives {new.id.op} fewer cards"
    if new.hosts < old.hosts:
        yield f"gives {new.id.op} fewer hosts"
    if {*old.variant.when} - {*new.variant.when}:
        yield f"runs {new.id.op} on fewer events"
    if (old.variant.args, old.variant.env) != (new.variant.args, new.variant.env):
        yield f"changes the variant {new.id.op}"
    if _test_files(before, old) - _test_files(after, new):
        yield f"drops tests of {new.op.name}"
    if old.op.builder.lint == "error" and (
        new.op.builder.lint != "error" or {*new.op.builder.lint_ignore} - {*old.op.builder.lint_ignore}
    ):
        yield "excuses lint errors"
    if before.config.pipeline.precision.for_op(old.op.name) != after.config.pipeline.precision.for_op(new.op.name):
        yield f"changes the precision asked of {new.op.name}"
    yield from _of_step("test", old.op.builder.test, new.op.builder.test)
    yield from _of_step("host_test", old.op.builder.host_test, new.op.builder.host_test)


def _test_files(project: Project, job: Job) -> set[str]:
    return {file for place in job.op.tests for file in project.tree.under(place)} - project.host_only


def _of_step(name: str, old: JudgedStep, new: JudgedStep) -> Iterator[str]:
    if old.run not in ("", new.run):  # what another command proves cannot be known
        yield f"changes {name}.run"
    if new.max_skipped > old.max_skipped or {*new.allow_skipped} - {*old.allow_skipped}:
        yield "excuses skipped tests"
    if {*old.require} - {*new.require} or {*old.forbid} - {*new.forbid}:
        yield f"asks less of the output of {name}.run"


def _of_repo(before: Project, after: Project) -> Iterator[str]:
    old, new = before.config.pipeline, after.config.pipeline
    yield from (f"lets {op} go untested" for op in new.allow_untested if op not in old.allow_untested)
    for entry in new.known_failures:
        if not any(_excuses_as_much(earlier, entry) for earlier in old.known_failures):
            yield f"excuses {entry.test} of {entry.op}"
    if old.ignore != new.ignore:
        hidden = (path for path in after.tree.paths if after.ignored(path) and not before.ignored(path))
        if path := next(hidden, ""):
            yield f"ignores {path}"
    for accepted in new.performance.accept:
        if accepted not in old.performance.accept:
            yield f"accepts a slowdown in {accepted.test} of {accepted.op}"
    if old.performance.model_dump(exclude={"accept"}) != new.performance.model_dump(exclude={"accept"}):
        yield "changes what counts as a slowdown"
    if new.generated_cases.seconds < old.generated_cases.seconds:
        yield "gives generated cases less time"
    if (old.coverage.changed_lines, new.coverage.changed_lines) == ("require", "report"):
        yield "no longer requires that changed lines run"


def _of_repo_steps(before: Project, after: Project) -> Iterator[str]:
    steps = step_jobs(after.config.pipeline)
    for job_id, job in step_jobs(before.config.pipeline).items():
        events = {"pull_request", "push"}.intersection(job.settings.when)
        if not events:
            continue
        if not (now := steps.get(job_id)) or not events <= set(now.settings.when):
            yield f"drops the step {job.name}"
        elif now.settings.run != job.settings.run:
            yield f"changes steps.{job.name}.run"
        elif set(files_of(job, before)) - set(files_of(now, after)):
            yield f"gives the step {job.name} fewer files"
        elif job.settings.cards and (now.settings.cards < job.settings.cards or now.pool != job.pool):
            yield f"gives the step {job.name} other cards"


def _excuses_as_much(old: KnownFailureEntry, new: KnownFailureEntry) -> bool:
    same_tests = (old.op, old.test) == (new.op, new.test) and old.target in (None, new.target)
    return same_tests and (new.until or date.max) <= (old.until or date.max)
