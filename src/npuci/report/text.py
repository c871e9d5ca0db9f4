"""Plans and results as lines for a terminal."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.cells import cell_len

from npuci.evidence.generated import GENERATED, GeneratedFailure
from npuci.plan.model import Plan
from npuci.results.model import JobResult, Role, RunResult, Status, Verdict

Line = tuple[str, str]  # text, and a style of rich's

_STYLES = {Status.PASSED: "green", Status.FAILED: "red", Status.BLOCKED: "red"}
_VERDICTS = {Verdict.PASSED: "PASSED", Verdict.FAILED: "FAILED", Verdict.ERROR: "NO VERDICT"}
_ROWS_SHOWN = 60  # past this, jobs that passed are only counted
_FAILURES_SHOWN = 30
_CASES_SHOWN = 3
_PRINTED_SHOWN = 12  # the last lines that the first failed test printed
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """One line that cannot steer the terminal or a CI system's log viewer."""
    return _CONTROL.sub(" ", text).replace("##[", "# #[")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = (zip(row, widths, strict=True) for row in rows)
    return ["  ".join(cell + " " * (width - cell_len(cell)) for cell, width in row).rstrip() for row in padded]


def plan_lines(plan: Plan) -> Iterator[str]:
    for job in plan.jobs:
        yield f"{job.id} ({job.arch}){', host tests only' if job.host_only else ''}"
        yield from (f"  | {reason}" for reason in job.reasons)
    for step in plan.steps:
        yield f"Step {step.id}{f', after {needs}' if (needs := ', '.join(step.settings.needs)) else ''}"
        yield from (f"  | {reason}" for reason in step.reasons)
    if plan.removed:
        yield f"Removed: {', '.join(plan.removed)}"
    yield from (f"Note: {note}" for note in plan.notes)
    yield from (f"Not covered: {line}" for line in plan.uncovered)
    since = f" since {plan.base[:10]}" if plan.base else ""
    steps = f" and {plural(len(plan.steps), 'step')}" if plan.steps else ""
    yield f"{plural(len(plan.jobs), 'job')}{steps} selected." if plan.all_jobs else f"No change{since} reaches a job."


def job_line(job: JobResult) -> Line:
    return f"{job.id}: {_status(job)}", _style(job)


def result_lines(run: RunResult, reports: Path) -> Iterator[Line]:
    shown = run.jobs if len(run.jobs) <= _ROWS_SHOWN else [job for job in run.jobs if job.status is not Status.PASSED]
    if shown := shown[: 4 * _ROWS_SHOWN]:
        what = "op or step" if any(job.of_repo for job in shown) else "op"
        head, *rows = table([(what, "target", "arch", "status", "build", "tests", "time"), *map(_row, shown)])
        yield "", ""
        yield head, "bold"
        yield from zip(rows, map(_style, shown), strict=True)
    failures = [job for job in run.jobs if not job.ok and job.status is not Status.CANCELLED]
    for job in failures[:_FAILURES_SHOWN]:
        yield from _failure(job, reports)
    for job in run.jobs:
        if not job.cases and (generated := GENERATED.of(job.evidence)):  # it was only explored
            yield from (("", ""), (f"{job.id}: {GENERATED.describe(generated)}", "bold"))
            for found in generated.findings:
                yield from (("", ""), (str(found), "yellow"), *_to_paste(found))
    yield "", ""
    if len(failures) > _FAILURES_SHOWN:
        yield f"{len(failures) - _FAILURES_SHOWN} more failures are in the report.", ""
    if run.removed:
        yield f"Removed: {', '.join(run.removed)}", ""
    yield from ((f"Note: {note}", "yellow") for note in _notes(run))
    yield from ((line, "yellow") for line in _warnings(run))
    yield from ((f"Not covered: {line}", "red") for line in run.uncovered)
    yield from ((f"Error: {line}", "red") for error in run.errors for line in error.splitlines())
    yield _verdict(run), "bold green" if run.verdict is Verdict.PASSED else "bold red"
    yield f"Report: {os.path.relpath(reports / 'index.html')}", ""


def _style(job: JobResult) -> str:
    return _STYLES.get(job.status, "yellow")


def _status(job: JobResult) -> str:
    return f"{job.status} ({', '.join(job.marks)})" if job.marks else job.status


def _row(job: JobResult) -> tuple[str, ...]:
    seconds = f"{sum(span.seconds for span in job.spans):.1f} s" if job.spans else "-"
    unbuilt = job.of_repo or (job.build == "failed" and job.status is not Status.BLOCKED)
    return job.op, job.target, job.arch or "-", _status(job), "-" if unbuilt else job.build, job.tally or "-", seconds


def _failure(job: JobResult, reports: Path) -> Iterator[Line]:
    yield "", ""
    yield job_line(job)[0], f"bold {_style(job)}"
    others = [case for case in job.cases if case.bad and not job.message.startswith(f"{case.id}: ")]
    lines = [line[:300] for line in job.message.splitlines()]
    lines = lines if len(lines) <= 20 else [*lines[:16], "...", *lines[-3:]]
    lines += [f"{case.id}: {case.message}".splitlines()[0][:300] for case in others[: _CASES_SHOWN - 1]]
    if len(others) >= _CASES_SHOWN:
        lines.append(f"and {len(others) - _CASES_SHOWN + 1} more")
    yield from ((f"  | {line}", "") for line in (*lines, *_printed(job)))
    if onset := job.assessed.failing_since:
        only_here = 0 if job.assessed.newly_failing else job.failures_that_main_lacks
        but = f", but not in {only_here} of these tests" if only_here else ""
        yield f"  main:  failing since {onset}{but}", ""
    elif job.assessed.newly_failing and job.assessed.reference:
        yield f"  main:  did not fail at {job.assessed.reference.commit[:10]}", ""
    for path in _telling_logs(job):
        yield f"  log:   {os.path.relpath(reports / path)}", ""
    if job.rerun:
        yield f"  rerun: {job.rerun}", ""
    if generated := GENERATED.of(job.evidence):
        yield from (line for regression in generated.regressions for line in _to_paste(regression))


def _to_paste(failure: GeneratedFailure) -> list[Line]:
    """Its lines are neither cut nor marked."""
    return [(line, "") for line in (failure.advice, "", *failure.text.splitlines())]


def _printed(job: JobResult) -> list[str]:
    """The end of what the first failed test printed, a kernel's `printf` included, unless the message has it."""
    first = next((case for case in job.cases if case.bad), None)
    lines = first.output.strip().splitlines() if first else []
    if not first or all(line in job.message for line in lines):
        return []
    heading = f"The last {_PRINTED_SHOWN} lines that {first.name}" if len(lines) > _PRINTED_SHOWN else first.name
    return [f"{heading} printed:", *(f"  {line[:300]}" for line in lines[-_PRINTED_SHOWN:])]


def _telling_logs(job: JobResult) -> list[str]:
    """The paths of the logs that say why the job did not pass."""
    at_fault = [step for step in job.steps if step.status is not Status.PASSED and step.of_gate == job.stopped_by_gate]
    tests = (step for step in job.steps if step.role in (Role.TEST, Role.PART))  # a slowdown fails no step
    return [path for step in at_fault for _, path in step.logs] or [path for step in tests for _, path in step.logs]


def _notes(run: RunResult) -> Iterator[str]:
    yield from run.notes
    jobs_by_note: dict[str, list[str]] = {}
    for job in run.jobs:
        for note in job.notes:
            jobs_by_note.setdefault(note, []).append(str(job.id))
    for note, jobs in list(jobs_by_note.items())[:_FAILURES_SHOWN]:
        yield f"{jobs[0] if len(jobs) == 1 else plural(len(jobs), 'job')}: {note}"


def _warnings(run: RunResult) -> Iterator[str]:
    found = run.warnings
    yield from (f"{finding.kind.label}: {job.id}: {finding.text}" for job, finding in found[:_FAILURES_SHOWN])
    if len(found) > _FAILURES_SHOWN:
        yield f"{len(found) - _FAILURES_SHOWN} more such findings are in the report."


def _verdict(run: RunResult) -> str:
    if not run.jobs and run.verdict is Verdict.PASSED:
        return f"Nothing to do: {'no job was selected' if run.info.partial else 'the change reaches no job'}."
    counts = Counter(job.status for job in run.jobs)
    parts = [f"{counts[status]} {status}" for status in Status if counts[status]]
    marks = {
        "build only": sum(job.build_only for job in run.jobs),
        "reused": sum(job.reused for job in run.jobs),
        "emulated": sum(job.emulated for job in run.jobs),
        "with known failures": sum(bool(job.known) for job in run.jobs),
    }
    marked = ", ".join(f"{count} {name}" for name, count in marks.items() if count)
    word = "INTERRUPTED" if run.interrupted else _VERDICTS[run.verdict]
    jobs = ", ".join(parts) or "no job ran"
    if marked:
        jobs += f" ({marked})"
    return f"{word}: {jobs} in {run.finished - run.info.started:.1f} s"
