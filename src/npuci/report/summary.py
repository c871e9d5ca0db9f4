"""summary.json, format 1. Keys may be added; none is removed or changes its meaning."""

from __future__ import annotations

from dataclasses import dataclass, field

from npuci.evidence.coverage import COVERAGE, Line
from npuci.evidence.precision import worst_error
from npuci.evidence.sorts import describe_all
from npuci.results.findings import Finding, Onset
from npuci.results.measurements import WorstError
from npuci.results.model import NO_TARGET, Built, JobId, JobResult, RunResult, Status, Verdict, tally
from npuci.serialise import plain

FORMAT = 1
_MESSAGE_LENGTH = 400
_AS_IN_THE_RESULT = (
    *("op", "arch", "target", "status", "build", "gate", "reused", "excused", "build_only", "flaky", "deselected"),
    *("message", "reasons", "notes", "rerun", "of_repo"),
)
_ALSO_OF_REPO_STEPS = ("emulated", "tests", "message", "reasons", "notes", "rerun")


@dataclass(frozen=True)
class StepSummary:
    """One entry of a `steps` list."""

    name: str
    target: str | None
    status: Status
    reused: bool
    seconds: float
    log: str | None  # its path below the reports folder


@dataclass(frozen=True)
class ExcusedTest:
    """A test that failed, and that `known_failures` excuses."""

    test: str
    reason: str


@dataclass(frozen=True)
class ChangedLines:
    """How many lines of a job's code changed, and which of them its tests did not run."""

    changed: int
    unreached: tuple[Line, ...]


@dataclass(frozen=True)
class JobSummary:
    """One entry of `jobs`, which is also what the server keeps of a job. A key that is added needs a default."""

    op: str
    arch: str
    target: str
    status: Status
    build: Built
    emulated: bool
    gate: Status | None
    reused: bool
    excused: bool
    build_only: bool
    flaky: bool
    tests: dict[str, int]
    deselected: int
    known_failures: tuple[ExcusedTest, ...]
    precision: WorstError
    findings: tuple[Finding, ...]
    compared_with: str | None
    failing_since: Onset | None
    tests_failing_since: dict[str, str]
    message: str
    runner: str
    host: str
    card: str
    chip: str
    driver: str
    cann: str
    image: str
    seconds: float
    reasons: tuple[str, ...]
    notes: tuple[str, ...]
    logs: dict[str, str]
    rerun: str
    steps: tuple[StepSummary, ...] = ()
    coverage: ChangedLines | None = None  # None where it was not measured
    evidence: dict[str, str] = field(default_factory=dict)  # a line for each further sort
    of_repo: bool = False
    failed_tests: dict[str, str] = field(default_factory=dict)  # each one's message, for the server's page

    @classmethod
    def of(cls, job: JobResult) -> JobSummary:
        assessment, coverage = job.assessed, COVERAGE.of(job.evidence)
        return cls(
            **{key: getattr(job, key) for key in _AS_IN_THE_RESULT},
            **{key: getattr(job.place, key) for key in ("runner", "host", "card", "chip", "driver", "cann", "image")},
            emulated=job.ran_on_emulator,
            tests=job.counts,
            known_failures=tuple(ExcusedTest(case.id, case.known) for case in job.known),
            precision=worst_error(job.cases),
            findings=assessment.findings,
            compared_with=assessment.reference.commit if assessment.reference else None,
            failing_since=assessment.failing_since,
            tests_failing_since={test: onset.commit for test, onset in assessment.tests_failing_since.items()},
            seconds=round(sum(span.seconds for span in job.spans), 3),
            logs=dict(job.logs),
            steps=tuple(
                StepSummary(step.name, _target(job.id), step.status, step.reused, round(step.seconds, 3), step.log)
                for step in job.steps
            ),
            coverage=ChangedLines(coverage.changed, coverage.unreached) if coverage else None,
            evidence=describe_all(job.evidence),
            failed_tests={case.id: case.message[:_MESSAGE_LENGTH] for case in job.cases if case.bad},
        )

    @property
    def id(self) -> JobId:
        return JobId(self.op, self.target)

    @property
    def tally(self) -> str:
        """Its tests in words, as everywhere else."""
        return tally(self.tests, len(self.known_failures), self.deselected)

    def as_json(self) -> dict[str, object]:
        """Give its entry in `jobs`, or in the run's `steps` if it is one of the repo's own."""
        if not self.of_repo:
            return dict(plain(self, exclude={"of_repo", "failed_tests"}))
        step = StepSummary(self.op, _target(self.id), self.status, self.reused, self.seconds, self.logs.get(self.op))
        return {**plain(step), **{key: getattr(self, key) for key in _ALSO_OF_REPO_STEPS}}


def summary(run: RunResult) -> dict[str, object]:
    """Give the content of summary.json."""
    info = plain(run.info, exclude={"parent", "links"})
    return {
        "format": FORMAT,
        "verdict": run.verdict,
        "run": {**info, "finished": run.finished, "interrupted": run.interrupted},
        "removed": run.removed,
        "notes": run.notes,
        "errors": run.errors,
        "uncovered": run.uncovered,
        "jobs": [JobSummary.of(job).as_json() for job in run.jobs if not job.of_repo],
        "steps": [JobSummary.of(job).as_json() for job in run.jobs if job.of_repo],
    }


def unfinished_summary() -> dict[str, object]:
    """Give what stands in summary.json while a run is under way."""
    errors = ["The latest run has not finished."]
    return {"format": FORMAT, "verdict": Verdict.ERROR, "errors": errors, "jobs": [], "steps": []}


def _target(job: JobId) -> str | None:
    return None if job.target == NO_TARGET else job.target
