"""Checks the repo's own steps, and chooses those that a run is to do."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from npuci.config.base import Trigger
from npuci.config.pipeline import Pipeline
from npuci.config.steps import ALL_JOBS
from npuci.errors import UsageError, suggest
from npuci.placeholders import OF_STEP, fill, names_in
from npuci.plan.diff import TreeDiff
from npuci.plan.model import CONFIGURATION, StepJob
from npuci.plan.project import Project
from npuci.repo.patterns import matcher
from npuci.results.model import NO_TARGET, JobId


def step_jobs(pipeline: Pipeline) -> dict[JobId, StepJob]:
    """Make a job of each step on each of its targets. A job comes after those that it needs."""
    targets = {
        name: list(dict.fromkeys(each for target in step.targets for each in pipeline.targets_named(target)))
        or [NO_TARGET]
        for name, step in pipeline.steps.items()
    }
    jobs = {}
    for name, step in pipeline.steps.items():
        for target in targets[name]:
            # Where two steps share a target, the one needs the other only there.
            needs = tuple(
                JobId(need, each)
                for need in step.needs
                if need != ALL_JOBS
                for each in ([target] if target in targets[need] else targets[need])
            )
            jobs[JobId(name, target)] = StepJob(name, step, target, pipeline.targets.get(target), needs)
    return jobs


def mistakes_in_steps(project: Project) -> Iterator[str]:
    """Yield a sentence, with the remedy, for each mistake in `steps` that the file's own schema cannot see."""
    where = project.config.document.where
    for job in step_jobs(project.config.pipeline).values():
        name, step = job.name, job.settings
        if name in project.ops:
            yield f"{where('steps', name)}: an op is called '{name}' too. Give the step another name."
        texts = {"run": [step.run], "env": step.env.values(), "inputs": step.inputs, "artifacts": step.artifacts}
        for key, values in (texts | {"image": [step.image or ""]}).items():
            valid = [*job.values, *(OF_STEP if key in ("run", "env") else ())]
            for wrong in (word for text in values for word in names_in(text) if word not in valid):
                hint = suggest(wrong, valid) if job.target else "A target's placeholders need 'targets'."
                yield (
                    f"{where('steps', name, key)}: unknown placeholder {{{wrong}}}. {hint} "
                    f"For the text itself, write {{{{{wrong}}}}}."
                )
        if step.inputs and not files_of(job, project):
            yield f"{where('steps', name, 'inputs')}: no file matches, so no change would select it. Mend or remove it."


def files_of(job: StepJob, project: Project) -> list[str]:
    """List the files that the step gets, the ignored ones too."""
    patterns = _patterns(job)
    return list(filter(matcher(patterns).match, project.tree.paths)) if patterns else project.tree.paths


def named_steps(pipeline: Pipeline, names: Collection[str], targets: Collection[str], event: Trigger) -> list[StepJob]:
    """Return the jobs of the steps that --steps names. Raises UsageError for one that would not run."""
    jobs = [job for job in step_jobs(pipeline).values() if job.name in names and _is_among(job, targets)]
    for name in names:
        if name not in pipeline.steps:
            raise UsageError(f"--steps: pipeline.yaml has no step '{name}'. {suggest(name, pipeline.steps)}")
        if event not in (when := pipeline.steps[name].when):
            raise UsageError(f"--steps: '{name}' runs only on {', '.join(when)}. Add `--event {when[0]}`.")
        if all(job.name != name for job in jobs):
            raise UsageError(f"--steps: '{name}' runs on none of {', '.join(targets)}. Leave out --targets.")
    return [replace(job, reasons=("named by --steps",)) for job in jobs]


def reached_steps(pipeline: Pipeline, diff: TreeDiff | None, event: Trigger) -> list[StepJob]:
    """Return the jobs of the event's steps: all, or those whose files or whose needs the change reaches."""
    changed = sorted(diff.paths) if diff else []
    reached: dict[JobId, StepJob] = {}
    for job in (job for job in step_jobs(pipeline).values() if event in job.settings.when):
        reasons = ["the full matrix"]
        if diff:
            is_input = matcher(_patterns(job) or ("**",)).match
            paths = [path for path in changed if is_input(path) or CONFIGURATION.match(path)]
            more = f", with {len(paths) - 1} more files" if len(paths) > 1 else ""
            reasons = [f"{path} {diff.verb(path)}{more}" for path in paths[:1]]
            reasons += [f"it needs {need}" for need in job.needs if need in reached]
        if reasons:
            reached[job.id] = replace(job, reasons=tuple(reasons))
    return list(reached.values())


def on_targets(jobs: Sequence[StepJob], targets: Collection[str]) -> tuple[list[StepJob], list[str]]:
    """Keep the jobs that a run on only these targets can do, and name those that need the other targets too."""
    kept: dict[JobId, StepJob] = {}
    left_out = []
    for job in (job for job in jobs if _is_among(job, targets)):
        needs_others = not job.target and ALL_JOBS in job.settings.needs
        if needs_others or any(need.target not in (NO_TARGET, *targets) or need in left_out for need in job.needs):
            left_out.append(job.id)
        else:
            kept[job.id] = job
    return list(kept.values()), [f"The step {job} is left out, since it needs other targets too." for job in left_out]


def with_needs(jobs: Iterable[StepJob], pipeline: Pipeline) -> tuple[StepJob, ...]:
    """Return the jobs with all the steps that they need, each after its needs."""
    every, chosen = step_jobs(pipeline), {job.id: job for job in jobs}
    for job_id in reversed(every):
        for need in every[job_id].needs if job_id in chosen else ():
            chosen.setdefault(need, replace(every[need], reasons=(f"{job_id} needs it",)))
    return tuple(chosen[job_id] for job_id in every if job_id in chosen)


def with_dependents(jobs: Iterable[JobId], pipeline: Pipeline) -> set[JobId]:
    """Return the steps with all those that cannot run without one of them."""
    found = set(jobs)
    for job in step_jobs(pipeline).values():
        if found.intersection(job.needs):
            found.add(job.id)
    return found


def _patterns(job: StepJob) -> tuple[str, ...]:
    return tuple(fill(pattern, job.values) for pattern in job.settings.inputs)


def _is_among(job: StepJob, targets: Collection[str]) -> bool:
    return not targets or not job.target or job.target_name in targets
