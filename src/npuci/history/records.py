"""The values that history stores and gives back, beside the results themselves."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

from npuci.evidence.precision import worst_error
from npuci.results.inputs import readable
from npuci.results.measurements import Timing, WorstError
from npuci.results.model import Assessment, Case, JobId, JobResult, RunInfo, Status, Verdict
from npuci.results.proof import Proof


class Lane(IntEnum):
    """The sort of run that a result came from. A query for one lane takes in the higher ones too."""

    ANY = 0
    MAIN = 1
    NIGHTLY = 2  # of main

    @classmethod
    def of(cls, info: RunInfo) -> Lane:
        if not info.baseline:
            return cls.ANY
        return cls.NIGHTLY if info.kind == "nightly" else cls.MAIN


class Series(NamedTuple):
    """Names the results that are compared with each other: one job's on hardware, or its emulated ones."""

    op: str
    target: str
    emulated: bool

    @classmethod
    def of(cls, job: JobResult) -> Series:
        return cls(readable(job.op), job.target, job.emulated)

    @property
    def job(self) -> JobId:
        return JobId(self.op, self.target)


@dataclass(frozen=True, slots=True)
class Synopsis:
    """What is known of a result without reading its tests, so that thousands can be listed quickly."""

    arch: str
    assessment: Assessment
    error: WorstError = field(default_factory=WorstError)
    stopped_by_gate: bool = False
    without_card: bool = False
    build_only: bool = False
    proof: Proof | None = None  # the one that decided its job on main once it was in: its own, or one that outweighs it
    of_repo: bool = False

    @classmethod
    def of(cls, job: JobResult, proof: Proof | None) -> Synopsis:
        marks = job.stopped_by_gate, job.ran_without_card, job.build_only
        return cls(job.arch, job.assessed, worst_error(job.cases), *marks, proof, job.of_repo)


@dataclass(frozen=True, slots=True)
class ListedResult:
    """A stored result, as a list shows it. `History.result` gives the whole."""

    id: int
    series: Series
    info: RunInfo
    status: Status
    ok: bool
    synopsis: Synopsis

    @property
    def assessment(self) -> Assessment:
        return self.synopsis.assessment


@dataclass(frozen=True, slots=True)
class Head:
    """The newest results of one series. Two or all of them may be the same."""

    latest: ListedResult  # from any branch
    main: ListedResult | None
    nightly: ListedResult | None


@dataclass(frozen=True, slots=True)
class StoredResult:
    """A job's result, with its run."""

    info: RunInfo
    job: JobResult
    excerpts: dict[str, str]  # the end of each log, if it did not pass


@dataclass(frozen=True, slots=True)
class StoredTests:
    """The large part of a result. It is stored by its content, so a result that is reused adds none."""

    cases: tuple[Case, ...] = ()
    base_cases: tuple[Case, ...] = ()
    profile: tuple[Timing, ...] = ()
    base_profile: tuple[Timing, ...] = ()


@dataclass(frozen=True, slots=True)
class Saving:
    """Seconds of testing that a run did without."""

    reused: float = 0.0
    unselected: float = 0.0


@dataclass(frozen=True, slots=True)
class RunEnding:
    """How a run ended."""

    finished: float
    verdict: Verdict
    statuses: dict[Status, int]  # how many jobs had each
    emulated: int = 0  # jobs
    interrupted: bool = False
    removed: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    uncovered: tuple[str, ...] = ()
    saved_on_cards: Saving = Saving()
    saved_on_hosts: Saving = Saving()


@dataclass(frozen=True, slots=True)
class StoredRun:
    """A run, without its results."""

    info: RunInfo
    ending: RunEnding | None  # None while it runs, and if it was killed


@dataclass(frozen=True, slots=True)
class Hint:
    """What a job's last real execution says of its next. Seconds count once for each card, and 0 if it never ran."""

    failed: bool
    build_seconds: float
    test_seconds: float
    on_card: bool = False


class TrendRow(NamedTuple):
    """One result of a series, with its figures as `Points` packs them."""

    run: str
    started: float
    lane: int
    status: str
    flaky: int
    setup: str
    layout: int | None
    points: bytes | None


class StoredSpan(NamedTuple):
    """One stretch of time that a run spent on a step, whatever came of it."""

    op: str
    target: str
    step: Literal["build", "test"]
    runner: str
    start: float
    end: float
    status: str
