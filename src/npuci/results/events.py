"""The events of a run: what a step tells the run, and what the run tells its reporters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from npuci.results.model import JobId, JobResult, RunInfo, RunResult, Span


class Phase(StrEnum):
    """What a job that has not finished is busy with."""

    WAITING = "waiting"  # for a card, a slot or a runner
    PREPARING = "preparing"  # pulling an image, setting up a toolchain, probing a card
    BUILDING = "building"
    TESTING = "testing"


@dataclass(frozen=True, slots=True)
class Activity:
    """A step began to do something, or to wait."""

    phase: Phase
    text: str  # for people: "waiting for a card (0 busy, 1 quarantined)"
    opens: Span | None = None  # the span that begins with it, which so far ends where it starts


@dataclass(frozen=True, slots=True)
class Output:
    """The next piece of what a step's command prints."""

    text: str


# A step sends each Span as it ends, so that the time is known even where the step is cancelled or breaks afterwards.
StepEvent = Activity | Output | Span


@dataclass(frozen=True, slots=True)
class RunStarted:
    """The run knows its jobs and where they go."""

    info: RunInfo
    jobs: tuple[JobId, ...]
    emulated: frozenset[str] = frozenset()  # the targets that are known to run on the emulator
    reasons: Mapping[JobId, tuple[str, ...]] = field(default_factory=dict)  # why each job was selected


@dataclass(frozen=True, slots=True)
class Progress:
    """A job began to do something, or to wait."""

    job: JobId
    phase: Phase
    text: str


@dataclass(frozen=True, slots=True)
class LogChunk:
    """The next piece of one of a job's logs."""

    job: JobId
    log: str  # its name, as in `JobResult.logs`: build, test, gate-build, ...
    text: str


@dataclass(frozen=True, slots=True)
class Notice:
    """A line for whoever follows the run."""

    text: str


@dataclass(frozen=True, slots=True)
class JobFinished:
    """A job has its result."""

    result: JobResult


@dataclass(frozen=True, slots=True)
class RunJudged:
    """The run has its verdict. It stands unless the reports, which come next, cannot be written."""

    result: RunResult


@dataclass(frozen=True, slots=True)
class RunFinished:
    """The run is over. Sent once after RunStarted, also when the run was interrupted or broke."""

    result: RunResult


Event = RunStarted | Progress | LogChunk | Notice | JobFinished | RunJudged | RunFinished


class Reporter(Protocol):
    """Anything that follows a run's events."""

    def __call__(self, event: Event, /) -> None: ...


def to_all(reporters: Sequence[Reporter]) -> Reporter:
    """A reporter that passes each event on to all of these."""

    def emit(event: Event) -> None:
        for reporter in reporters:
            reporter(event)

    return emit
