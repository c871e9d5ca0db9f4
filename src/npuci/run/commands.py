"""The commands that results suggest. Each must run as it is printed."""

from __future__ import annotations

import shlex

from npuci.plan.model import AnyJob, StepJob
from npuci.results.model import JobId
from npuci.run.request import Options


def rerun_command(program: tuple[str, ...], job: AnyJob, options: Options, compared_with: str) -> str:
    """Runs just this job again, with every option that could have decided its result."""
    task = ["explore", "--seconds", f"{options.explore:g}"] if options.explore else ["ci"]
    words = [*program, *task, "--steps" if isinstance(job, StepJob) else "--ops", job.id.op]
    if job.target:
        words += ["--targets", job.target_name]
    if isinstance(job, StepJob) and "manual" not in job.settings.when:
        words += ["--event", job.settings.when[0]]
    if options.no_cache:
        words.append("--no-cache")
    elif options.fresh:
        words.append("--fresh")
    if options.whole_tree:
        words.append("--whole-tree")
    if options.build_only:
        words.append("--build-only")
    if options.keyword:
        words += ["-k", options.keyword]
    if compared_with:
        words += ["--compare", "--base", compared_with]
    return shlex.join(words)


def with_base(command: str, base: str, options: Options) -> str:
    """Adds the base to a job's command, where the job's result depends on what has changed."""
    changed = "" if options.explore else " --changed"
    return command + changed + ("" if options.compare else f" --base {shlex.quote(base)}")


def with_change(command: str, base: str) -> str:
    """Adds `--changed` to a job's command, with any `base`, for a result that rests on what the base ran."""
    command = command if " --changed" in command else f"{command} --changed"
    return f"{command} --base {shlex.quote(base)}" if base and " --base " not in command else command


def bisect_command(program: tuple[str, ...], job: JobId, *, whole_tree: bool) -> str:
    """Finds the commit that broke this job."""
    words = [*program, "bisect", "--op", job.op, "--target", job.target]
    if whole_tree:
        words.append("--whole-tree")
    return shlex.join(words)
