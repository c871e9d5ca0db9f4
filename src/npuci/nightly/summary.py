"""A night against the last one, as lines for people and as JSON for programs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from npuci.forge.checks import count_jobs
from npuci.results.diagnosis import Cause, Commit
from npuci.results.findings import FindingKind
from npuci.results.model import Assessment, JobId, JobResult, RunResult, Verdict

FORMAT = 1
_TITLES = {
    "newly_failing": "Newly failing",
    "card_faults": "Card faults",
    "no_verdict": "No verdict",
    "emulator_only": "Fails on the emulator only",
    "expired": "No longer excused",
    "flaky": "Flaky",
    "slower": "Slower",
    "less_precise": "Less precise",
    "fewer_tests": "Fewer tests",
    "generated": "Found by generated cases",
    "fixed": "Fixed",
    "passes_again": "Passes again",
    "still_failing": "Still failing",
    "known_failures": "Known failures",
}
# The groups whose line is a finding's own text.
_GROUP_OF = {
    FindingKind.ONLY_EMULATED: "emulator_only",
    FindingKind.EXPIRED: "expired",
    FindingKind.FEWER_TESTS: "fewer_tests",
    FindingKind.GENERATED: "generated",
    FindingKind.PASSES_AGAIN: "passes_again",
    FindingKind.KNOWN: "known_failures",
}
_LISTED = 20  # jobs under each title; the JSON has them all


@dataclass(frozen=True)
class SummaryLine:
    """One job under one title."""

    op: str
    target: str
    emulated: bool
    text: str
    cause: Cause | None = None
    commits: tuple[Commit, ...] = ()

    def __str__(self) -> str:
        job = JobId(self.op, self.target)
        return f"{job}: {self.text}" if self.text else str(job)


class NightlySummary:
    """The findings of a night's assessed jobs, in groups."""

    def __init__(self, run: RunResult, url: str) -> None:
        self.run = run
        self.url = url
        self.groups: dict[str, list[SummaryLine]] = {group: [] for group in _TITLES}
        for job in run.jobs:
            for group, entry in _entries_of(job):
                self.groups[group].append(entry)

    @property
    def quiet(self) -> bool:
        """Whether the night passed and has no news. Known failures are none."""
        has_news = any(entries for group, entries in self.groups.items() if group != "known_failures")
        return self.run.verdict is Verdict.PASSED and not has_news

    def lines(self, repo: str) -> Iterator[str]:
        run = self.run
        verdict = "was interrupted" if run.interrupted else run.verdict.replace("error", "has no verdict")
        counts = count_jobs(run.jobs) or "no jobs"
        if emulated := sum(job.emulated for job in run.jobs):
            counts += f" ({emulated} emulated)"
        yield f"The nightly of {repo} {verdict} at {run.info.commit[:10] or 'no commit'}: {counts}."
        if run.verdict is not Verdict.FAILED and self.groups["still_failing"]:
            yield "Main is still failing."
        if self.url:
            yield self.url
        yield from run.errors
        yield from (f"Not covered: {line}" for line in run.uncovered[:_LISTED])
        for group, entries in self.groups.items():
            if entries:
                yield f"{_TITLES[group]} ({len(entries)}):"
                yield from (f"- {entry}" for entry in entries[:_LISTED])
            if len(entries) > _LISTED:
                yield f"- and {len(entries) - _LISTED} more"

    def as_json(self) -> dict[str, object]:
        run = self.run
        return {
            "format": FORMAT,
            "verdict": run.verdict,
            "run": run.info.id,
            "commit": run.info.commit,
            "url": self.url,
            "interrupted": run.interrupted,
            "errors": run.errors,
            **{group: [asdict(entry) for entry in entries] for group, entries in self.groups.items()},
        }


def _entries_of(job: JobResult) -> Iterator[tuple[str, SummaryLine]]:
    """The groups that the job is in, each with its entry there."""
    assessment, diagnosis = job.assessed, job.diagnosis

    def entry(text: str) -> SummaryLine:
        return SummaryLine(job.op, job.target, job.ran_on_emulator, text)

    def explained(text: str) -> SummaryLine:
        if diagnosis is None:
            return entry(text)
        return SummaryLine(job.op, job.target, job.ran_on_emulator, diagnosis.text, diagnosis.cause, diagnosis.commits)

    gist = job.message.partition("\n")[0]
    if assessment.newly_failing:
        yield "newly_failing", explained(gist)
    elif (onset := assessment.failing_since) or (job.at_fault and not assessment.has(FindingKind.ONLY_EMULATED)):
        why = gist if job.at_fault else assessment.text_of(FindingKind.STILL_FAILING)
        yield "still_failing", entry(f"{why} Since {onset}." if onset else why)
    if assessment.has(FindingKind.NO_VERDICT):
        yield "no_verdict", entry(gist)
    if flaky := assessment.text_of(FindingKind.FLAKY):
        yield "card_faults" if diagnosis and diagnosis.cause is Cause.CARD else "flaky", explained(flaky)
    if assessment.has(FindingKind.FIXED):
        yield "fixed", entry("")
    yield from ((group, entry(text)) for group, text in _changes_of(assessment))


def _changes_of(assessment: Assessment) -> Iterator[tuple[str, str]]:
    """The groups that a job of any status may be in."""
    if slower := [shift for shift in assessment.shifts if shift.slower]:
        yield "slower", str(slower[0])
    elif creeping := assessment.text_of(FindingKind.CREEPING):
        yield "slower", creeping
    if assessment.drifts:
        yield "less_precise", str(assessment.drifts[0])
    yield from ((_GROUP_OF[finding.kind], finding.text) for finding in assessment.findings if finding.kind in _GROUP_OF)
