"""The results that every reporter reads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from npuci.errors import Exit
from npuci.results.diagnosis import Diagnosis
from npuci.results.findings import WARNINGS, AcceptedSlowdown, Drift, Finding, FindingKind, Onset, Shift
from npuci.results.known_failures import KnownFailure
from npuci.results.links import Links
from npuci.results.measurements import Accuracy, Timing, WorstError

INTERRUPTED = "The run was interrupted."
NO_TARGET = "@repo"  # of a step of the repo's that runs once; no target can have this name
Gathered = dict[str, str]  # further evidence as JSON, by the name of its sort in `npuci.evidence.sorts`


class Outcome(StrEnum):
    """How one test ended, from best to worst."""

    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    ERROR = "error"


class Status(StrEnum):
    """How one job ended."""

    PASSED = "passed"
    FAILED = "failed"  # the op's tests failed, crashed or hung
    ERROR = "error"  # the infrastructure's fault
    BLOCKED = "blocked"  # its build, lint or gate failed
    UNTESTED = "untested"
    CANCELLED = "cancelled"


class Built(StrEnum):
    """Where a job's artifacts came from."""

    BUILT = "built"
    CACHED = "cached"
    FAILED = "failed"  # there is no artifact, whatever the cause


class Verdict(StrEnum):
    """How a whole run ended."""

    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"


class JobId(NamedTuple):
    """Names a job: one op, or one of the repo's own steps, on one target."""

    op: str  # or the step's name, which no op may have
    target: str

    def __str__(self) -> str:
        return self.op if self.target == NO_TARGET else f"{self.op} on {self.target}"


@dataclass(frozen=True, slots=True)
class Case:
    """One logical test, however many attempts or XML elements it took."""

    classname: str
    name: str
    outcome: Outcome
    seconds: float = 0.0
    message: str = ""  # the assertion or the reason for the skip
    detail: str = ""  # the traceback
    flaky: bool = False  # passed after a retry
    properties: tuple[tuple[str, str], ...] = ()  # the test's own JUnit properties, apart from measurements
    output: str = ""  # what a test that did not pass printed
    accuracies: tuple[Accuracy, ...] = ()
    timings: tuple[Timing, ...] = ()
    known: str = ""  # where it failed and `known_failures` excuses that: the reason
    hides_tests: bool = False  # its failure may have kept other tests from running, so nothing excuses it

    @property
    def id(self) -> str:
        return f"{self.classname}::{self.name}" if self.classname else self.name

    def title(self, measurement: str) -> str:
        """Name one of its measurements, which may have no name of its own."""
        return f"{self.id} ({measurement})" if measurement else self.id

    @property
    def failed(self) -> bool:
        return self.outcome in (Outcome.FAILED, Outcome.ERROR)

    @property
    def bad(self) -> bool:
        """Whether it fails its job."""
        return self.failed and not self.known


@dataclass(frozen=True, slots=True)
class HostPlace:
    """One of the hosts on which a step ran at once."""

    name: str  # that the names of its logs have, such as "host0"
    node: str
    cards: str = ""
    chip: str = ""


@dataclass(frozen=True, slots=True)
class Place:
    """Where a step ran. A field that does not apply is empty."""

    runner: str = ""  # "<host>/<pool>/<card or slot>": one row of the waterfall
    host: str = ""
    card: str = ""  # the physical card's id
    chip: str = ""  # as npu-smi names it, or "emulator"
    driver: str = ""
    cann: str = ""
    image: str = ""  # the container image's id
    toolchain: str = ""  # digest of the environment, as in the cache key
    hosts: tuple[HostPlace, ...] = ()  # by rank, where there are several


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of time during which a step really ran. Cached builds and reused tests have none."""

    step: Literal["build", "test"]
    runner: str
    start: float  # seconds since the epoch
    end: float
    on_card: bool = False
    status: Status | None = None  # how this attempt ended; None in results that were stored without it
    card: str = ""  # the physical card's id

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Role(StrEnum):
    """What a step's result means for its job."""

    REQUIREMENT = "requirement"  # such as lint: a failure blocks the job
    BUILD = "build"  # the same, and its artifacts are the job's
    TEST = "test"  # it decides the job's status
    PART = "part"  # it counts only through a step that needs it, as a shard does
    CHECK = "check"  # it looks further once the tests have passed: a failure fails the job, and nothing else counts
    BASE = "base"  # it builds the base for a comparison, so a failure matters only if there are timings


@dataclass(frozen=True, slots=True)
class StepRecord:
    """What a job's result keeps of one of its steps."""

    name: str
    role: Role
    status: Status
    reused: bool = False
    seconds: float = 0.0  # that it ran in this run
    cost: float = 0.0  # what it usually takes: the seconds of its last attempt, once for each card
    on_card: bool = False
    of_gate: bool = False
    logs: tuple[tuple[str, str], ...] = ()  # its share of the job's

    @property
    def log(self) -> str | None:
        """The path of its main log, or else of its last."""
        return dict(self.logs).get(self.name) or (self.logs[-1][1] if self.logs else None)


@dataclass(frozen=True, slots=True)
class Reference:
    """The earlier result of main that a job was compared with."""

    run: str  # its id
    commit: str
    place: Place = Place()


@dataclass(frozen=True, slots=True)
class Assessment:
    """How one result differs from its baseline. It is decided once; reports only show it."""

    findings: tuple[Finding, ...] = ()  # at most one of a kind, the most pressing first
    reference: Reference | None = None  # None if main has no verdict on this job yet
    failing_since: Onset | None = None  # where this job fails, and main does too
    tests_failing_since: dict[str, Onset] = field(default_factory=dict)  # for its failed tests that main fails too
    shifts: tuple[Shift, ...] = ()  # worst first. All with --compare; else the real ones, or the largest if none is
    drifts: tuple[Drift, ...] = ()  # the tests that got less precise, worst first
    error_before: WorstError = field(default_factory=WorstError)  # of the base with --compare, else of the reference
    too_slow: bool = False  # its tests passed, and a slowdown failed it
    notes: tuple[str, ...] = ()  # those of the job's notes that the assessment added

    def has(self, kind: FindingKind) -> bool:
        return any(finding.kind is kind for finding in self.findings)

    def text_of(self, kind: FindingKind) -> str:
        """Empty if there is no such finding."""
        return next((finding.text for finding in self.findings if finding.kind is kind), "")

    @property
    def newly_failing(self) -> bool:
        return self.has(FindingKind.NEWLY_FAILING)


@dataclass(frozen=True, slots=True)
class JobResult:
    """How one job ended. `npuci.analysis.status` works it out from the results of the job's steps."""

    op: str
    arch: str
    target: str
    status: Status
    build: Built = Built.FAILED
    cases: tuple[Case, ...] = ()
    message: str = ""  # why it did not pass, in a line or a few; compiler errors keep their `path:line:col:` form
    emulated: bool = False
    reused: bool = False
    excused: bool = False  # untested, and pipeline.yaml allows that
    retried: bool = False  # passed only on a second attempt
    soc: str = ""
    place: Place = Place()
    spans: tuple[Span, ...] = ()
    reasons: tuple[str, ...] = ()  # why it was selected
    notes: tuple[str, ...] = ()  # worth telling, whatever the status
    logs: tuple[tuple[str, str], ...] = ()  # (name, path below the reports folder): build, test, plog, ...
    rerun: str = ""  # the command that runs just this job
    inputs: str = ""  # digest of the job's files: equal digests mean equal code and tests
    base_cases: tuple[Case, ...] = ()  # the base commit's cases, where it was timed on the same card
    deselected: int = 0  # tests that pytest collected and its options left out
    build_only: bool = False  # no test was to run, so a pass says only that it builds
    narrowed: bool = False  # some of its tests were left out, as by -k, so a pass is no news of the job
    stopped_early: bool = False  # by --fail-fast or a failed host test, so that some of its tests did not run
    gate: Status | None = None  # how the emulator gate ended, where there was one
    profile: tuple[Timing, ...] = ()  # the kernels in the profiler's files; no evidence that anything passed
    base_profile: tuple[Timing, ...] = ()  # with --compare
    known_failures: tuple[KnownFailure, ...] = ()  # the entries of pipeline.yaml that apply to it
    accepted: tuple[AcceptedSlowdown, ...] = ()  # those that apply to it
    diagnosis: Diagnosis | None = None  # where a nightly followed up its failure
    assessment: Assessment | None = None  # None until it has been assessed
    steps: tuple[StepRecord, ...] = ()  # in order; none for a job that was imported or never began
    evidence: Gathered = field(default_factory=dict)
    of_repo: bool = False  # it is one of the repo's own steps, and `op` is that step's name

    @property
    def id(self) -> JobId:
        return JobId(self.op, self.target)

    @property
    def stopped_by_gate(self) -> bool:
        """Whether its status and cases are the emulator gate's, so that it never reached its own device."""
        return self.gate in (Status.FAILED, Status.BLOCKED)

    @property
    def ran_on_emulator(self) -> bool:
        """Whether its cases come from the emulator: as its own device, or as the gate that stopped it."""
        return self.emulated or self.stopped_by_gate

    @property
    def ran_without_card(self) -> bool:
        """Whether its tests ran on a host, with neither a card nor the emulator."""
        return bool(self.place.runner and self.cases) and not (self.place.card or self.ran_on_emulator)

    @property
    def test_steps(self) -> list[StepRecord]:
        """The steps that test it on its own device or host. A gate's are no part of what it usually costs."""
        return [step for step in self.steps if step.role in (Role.TEST, Role.PART) and not step.of_gate]

    @property
    def compared(self) -> bool:
        """Whether the base was timed beside it: with `--compare`, or since it looked slower."""
        return bool(self.base_cases or self.base_profile)

    @property
    def assessed(self) -> Assessment:
        """Its assessment, or an empty one if it has none yet."""
        return self.assessment or Assessment()

    @property
    def at_fault(self) -> bool:
        """Whether it fails the run, as opposed to passing or having no verdict."""
        return not self.ok and self.status not in (Status.ERROR, Status.CANCELLED)

    @property
    def ok(self) -> bool:
        return self.status is Status.PASSED or (self.status is Status.UNTESTED and self.excused)

    @property
    def flaky(self) -> bool:
        """Whether it passed after a retry, or with the very files that failed last time."""
        retried = self.retried or any(case.flaky for case in self.cases)
        return self.status is Status.PASSED and (retried or self.assessed.has(FindingKind.FLAKY))

    @property
    def known(self) -> list[Case]:
        """Its failed tests that `known_failures` excuses."""
        return [case for case in self.cases if case.known]

    @property
    def marks(self) -> list[str]:
        """The words that qualify its status."""
        applies = {
            "build only": self.build_only,
            "emulated": self.ran_on_emulator,
            "reused": self.reused,
            "flaky": self.flaky,
            "excused": self.excused,
            "known failures": bool(self.known),
        }
        return [mark for mark in applies if applies[mark]]

    @property
    def failures_that_main_lacks(self) -> int:
        """How many of the tests that fail it were not failing on main."""
        return sum(case.bad and case.id not in self.assessed.tests_failing_since for case in self.cases)

    @property
    def counts(self) -> dict[str, int]:
        seen = Counter(case.outcome for case in self.cases)
        return {o.value: seen[o] for o in (Outcome.PASSED, Outcome.FAILED, Outcome.ERROR, Outcome.SKIPPED)}

    @property
    def tally(self) -> str:
        """Its tests in words, such as "3 passed, 200 deselected". Empty if it has none."""
        return tally(self.counts, len(self.known), self.deselected)


def tally(counts: Mapping[str, int], known: int, deselected: int) -> str:
    """Put a job's tests in words. Those that are `known` to fail are among the failures and errors of `counts`."""
    known_failed = min(known, counts[Outcome.FAILED])
    words = Counter(counts)
    words.subtract({Outcome.FAILED.value: known_failed, Outcome.ERROR.value: known - known_failed})
    words.update({"known to fail": known, "deselected": deselected})
    return ", ".join(f"{count} {word}" for word, count in words.items() if count)


@dataclass(frozen=True, slots=True)
class Cell:
    """A job of the full matrix, selected or not."""

    op: str
    arch: str
    target: str


@dataclass(frozen=True, slots=True)
class RunInfo:
    """What is known of a run before any job starts."""

    id: str  # sorts by start time; also the folder below reports/runs/
    kind: Literal["ci", "nightly", "import", "bisect"]
    started: float
    commit: str = ""  # HEAD
    subject: str = ""  # HEAD's subject line
    branch: str = ""
    base: str = ""  # the merge base, with --changed
    dirty: bool = False  # the working tree differs from HEAD
    partial: bool = False  # narrowed by hand, as with --ops or -k, so it proves less than the whole change
    whole_targets: tuple[str, ...] = ()  # those for which it leaves out no job that the change needs
    pull_request: str = ""  # its number, where known
    baseline: bool = False  # counts as main's state; never true of a pull request or a dirty tree
    parent: str = ""  # HEAD's first
    links: Links = field(default_factory=Links)


@dataclass(frozen=True, slots=True)
class RunResult:
    """A run that has ended, with the results of its jobs."""

    info: RunInfo
    finished: float
    jobs: tuple[JobResult, ...] = ()
    matrix: tuple[Cell, ...] = ()
    removed: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # such as tests that no op owns, or a fallback to the emulator
    errors: tuple[str, ...] = ()  # infrastructure faults outside any job
    interrupted: bool = False
    uncovered: tuple[str, ...] = ()  # what changed and no job covers, each with its remedy; any of them fails the run

    @property
    def verdict(self) -> Verdict:
        """Failed if any job is at fault, passed if all are ok, and else an error: there is no proof either way."""
        if self.interrupted:
            return Verdict.ERROR
        if self.uncovered or any(job.at_fault for job in self.jobs):
            return Verdict.FAILED
        return Verdict.PASSED if all(job.ok for job in self.jobs) and not self.errors else Verdict.ERROR

    @property
    def warnings(self) -> list[tuple[JobResult, Finding]]:
        """The findings that no job's status shows, the most pressing first."""
        found = [(job, finding) for job in self.jobs for finding in job.assessed.findings if finding.kind in WARNINGS]
        return sorted(found, key=lambda pair: pair[1].kind.rank)

    @property
    def exit_status(self) -> Exit:
        if self.interrupted:
            return Exit.INTERRUPTED
        exits = {Verdict.PASSED: Exit.PASSED, Verdict.FAILED: Exit.FAILED, Verdict.ERROR: Exit.INFRASTRUCTURE}
        return exits[self.verdict]
