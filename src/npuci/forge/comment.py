"""The Markdown of the pull request's comment and of the CI step's summary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from npuci.evidence.generated import GENERATED
from npuci.evidence.precision import worst_error
from npuci.evidence.timings import timings
from npuci.forge import markdown
from npuci.forge.checks import count_jobs
from npuci.forge.markdown import block, code, prose, size
from npuci.results.findings import FindingKind
from npuci.results.measurements import format_microseconds
from npuci.results.model import NO_TARGET, JobResult, RunResult, Verdict

LIMIT = 60_000  # bytes. GitHub takes 65,536 characters, and a MySQL TEXT column as many bytes.
_NOTES, _FAILURES, _NAMES, _FIGURES = 5_000, 22_000, 14_000, 7_000  # the reasons get what is left
_CASES = 3
_HEADLINES = {Verdict.PASSED: "✅ {}: passed", Verdict.FAILED: "❌ {}: failed", Verdict.ERROR: "⚠️ {}: no verdict"}


def render(run: RunResult, *, name: str, commit: str, url: str) -> str:
    """The comment on a run. It has at most LIMIT bytes, however large the run."""
    return f"{headline(run.verdict, name)}\n\n{details(run, commit=commit, url=url)}"


def headline(verdict: Verdict, name: str) -> str:
    return "### " + _HEADLINES[verdict].format(prose(name))


def details(run: RunResult, *, commit: str, url: str, onto: str = "") -> str:
    """All of the comment but its headline. `onto` is the commit that `commit` was merged into, if it was."""
    merged = f" merged into {code(onto[:10])}" if onto else ""
    facts = [f"Commit {code(commit[:10])}{merged}" if commit else "", count_jobs(run.jobs)]
    facts.append(markdown.link("Dashboard", url[:500]) if url else "")
    failed = sorted((job for job in run.jobs if not job.ok), key=lambda job: not job.at_fault)
    parts = [
        " · ".join(filter(None, facts)),
        _list((f"- {note}" for note in _notes(run)), _NOTES, "notes"),
        *_failures(failed),
        _figures(run.jobs),
    ]
    room = LIMIT - size("\n\n".join(parts)) - 3_000
    parts.append(_reasons([*failed, *(job for job in run.jobs if job.ok)], room))
    return "\n\n".join(filter(None, parts)).encode(errors="replace").decode() + "\n"


def _notes(run: RunResult) -> Iterator[str]:
    if run.interrupted:
        yield "**The run was interrupted.** Run it again."
    yield from (f"**Error:** {prose(error, 600)}" for error in run.errors)
    yield from (f"**Not covered by any job:** {prose(entry, 600)}" for entry in run.uncovered)
    if emulated := sorted({job.target for job in run.jobs if job.emulated}):
        yield f"**Emulated**, which proves nothing of the hardware: {', '.join(map(code, emulated[:20]))}."
    if run.info.partial:
        yield "**A partial run:** its jobs or tests were picked by hand."
    if run.info.dirty:
        yield "**The working tree differed from the commit.** See `git status` where it ran."
    if not run.jobs and run.verdict is Verdict.PASSED:
        yield "Nothing to test: the change affects no op."
    if run.removed:
        more = ", …" if len(run.removed) > 20 else ""
        yield f"Removed: {', '.join(map(code, run.removed[:20]))}{more}."
    yield from (prose(note, 400) for note in run.notes)
    for job, finding in run.warnings:
        yield f"{finding.kind.label}: {_title(job)}: {code(finding.text, 300)}"


def _failures(jobs: Sequence[JobResult]) -> Iterator[str]:
    """The paragraphs on jobs that did not pass: in full while there is room, then by name."""
    if not jobs:
        return
    yield "#### Failures"
    told = _take(map(_failure, jobs), _FAILURES)
    yield from told
    ops = dict.fromkeys(job.op for job in jobs[len(told) :])
    if names := _take(map(code, ops), _NAMES):
        unnamed = f", and {len(ops) - len(names)} more ops" if len(names) < len(ops) else ""
        yield f"{len(jobs) - len(told)} more jobs did not pass: {', '.join(names)}{unnamed}."


def _failure(job: JobResult) -> str:
    bad = [case for case in job.cases if case.bad]
    parts = [f"**{job.status.value.capitalize()}:** {_title(job)}"]
    if bad:
        parts[0] += f", {len(bad)} of {len(job.cases)} tests"
    if news := _against_main(job):
        parts[0] += f". {news}"
    if bad:
        shown = [f"{case.id}\n{_first_lines(case.message or case.detail)}" for case in bad[:_CASES]]
        if len(bad) > _CASES:
            shown.append("…")
        parts.append(block("\n".join(shown), lines=_CASES * 5 + 1))
    if job.message and not (bad and bad[0].name in job.message):
        parts.append(block(job.message))
    if job.rerun:
        parts.append(f"Run it again: {code(job.rerun, 300)}")
    for case in generated.regressions if (generated := GENERATED.of(job.evidence)) else ():
        parts.append(f"To keep the case, add this to {code(case.file, 200)}, and run {code(case.rerun, 300)}:")
        parts.append(block(case.text, lines=30, width=2000))
    return "\n\n".join(parts)


def _against_main(job: JobResult) -> str:
    assessment = job.assessed
    if assessment.newly_failing:
        return "Newly failing."
    if not assessment.failing_since:
        return ""
    news = f"Main has been failing since {code(str(assessment.failing_since))}"
    only_here = job.failures_that_main_lacks
    return f"{news}, but not in {only_here} of these tests." if only_here else f"{news}."


def _first_lines(text: str) -> str:
    return "\n".join(f"    {each}" for each in text[:2000].strip().splitlines()[:4])


def _figures(jobs: Iterable[JobResult]) -> str:
    measured = [job for job in jobs if job.profile or any(case.accuracies or case.timings for case in job.cases)]
    if not measured:
        return ""
    head = "#### Precision and speed (base → now)\n\n| Op | Target | MERE | MARE | Time |\n|---|---|---|---|---|\n"
    return head + _list(map(_figure_row, sorted(measured, key=_worst_change_first)), _FIGURES, "jobs")


def _worst_change_first(job: JobResult) -> tuple[bool, float]:
    assessment = job.assessed
    is_worse = assessment.has(FindingKind.SLOWER) or assessment.has(FindingKind.LESS_PRECISE)
    before, now = assessment.error_before.mare, worst_error(job.cases).mare
    growth = (now or 0) / before if before else 1.0
    return not is_worse, -growth


def _figure_row(job: JobResult) -> str:
    before, now = job.assessed.error_before, worst_error(job.cases)
    mare = _change(before.mare, now.mare)
    if job.assessed.drifts:
        mare += " **less precise**"
    return f"| {code(job.op)} | {code(job.target)} | {_change(before.mere, now.mere)} | {mare} | {_time(job)} |"


def _time(job: JobResult) -> str:
    """The timing that moved most, or with nothing to compare the longest."""
    if not job.assessed.shifts:
        medians = [timing.median for timing in timings(job.cases, job.profile).values()]
        return format_microseconds(max(medians)) if medians else ""
    worst = max(job.assessed.shifts, key=lambda shift: (shift.slower, shift.faster, abs(shift.ratio - 1)))
    text = f"{format_microseconds(worst.before)} → {format_microseconds(worst.after)} ({worst.ratio - 1:+.0%})"
    if worst.slower:
        return f"{text} **slower**"
    return f"{text} faster" if worst.faster else text


def _change(before: float | None, now: float | None) -> str:
    if now is None:
        return ""
    return f"{now:.2e}" if before is None else f"{before:.2e} → {now:.2e}"


def _reasons(jobs: Sequence[JobResult], room: int) -> str:
    if not jobs:
        return ""
    rows = (f"| {code(job.op)} | {code(job.target)} | {job.tally} | {_outcome(job)} | {_why(job)} |" for job in jobs)
    table = "| Op or step | Target | Tests | Result | Why |\n|---|---|---|---|---|\n" + _list(rows, room, "jobs")
    return f"<details><summary>Why each job ran</summary>\n\n{table}\n\n</details>"


def _outcome(job: JobResult) -> str:
    fixed = ["fixed"] if job.assessed.has(FindingKind.FIXED) else []
    return ", ".join([job.status.value, *job.marks, *fixed])


def _why(job: JobResult) -> str:
    more = f" (and {len(job.reasons) - 2} more)" if len(job.reasons) > 2 else ""
    return "; ".join(code(reason, 200) for reason in job.reasons[:2]) + more


def _title(job: JobResult) -> str:
    title = f"step {code(job.op)}" if job.of_repo else code(job.op)
    if job.target != NO_TARGET:
        title += f" on {code(job.target)}"
    return f"{title} (emulated)" if job.ran_on_emulator else title


def _list(lines: Iterable[str], room: int, noun: str) -> str:
    everything = list(lines)
    kept = _take(everything, room)
    if left_out := len(everything) - len(kept):
        kept.append(f"\n…and {left_out} more {noun}.")
    return "\n".join(kept)


def _take(pieces: Iterable[str], room: int) -> list[str]:
    """The first pieces that fit in `room` bytes. They stay whole, so that no code block is cut open."""
    kept = []
    for piece in pieces:
        room -= size(piece) + 2
        if room < 0:
            break
        kept.append(piece)
    return kept
