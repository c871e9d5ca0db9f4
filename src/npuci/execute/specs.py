"""What a step is asked to do and what it answers. Plain data that can cross the network; files go by digest."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from npuci.errors import CancelledError
from npuci.evidence.slowdown import Sensitivity
from npuci.results.events import Activity, Output, Phase, StepEvent
from npuci.results.known_failures import KnownFailure
from npuci.results.measurements import Timing
from npuci.results.model import Case, Gathered, Place, Span, Status

DeviceKind = Literal["none", "emulator", "ascend"]


@dataclass(frozen=True)
class Caching:
    """How a step may use the folders of its pool's `caches`."""

    scope: str  # names the repo and the target, each pair of which has folders of its own
    reads: bool  # or else it starts with empty ones
    writes: bool


@dataclass(frozen=True, kw_only=True)
class StepSpec:
    """What every step is told."""

    op: str
    arch: str
    soc: str
    npu_arch: str
    kind: str
    device: DeviceKind
    image: str  # empty: on the host
    files: str  # digest of the workspace's manifest
    command: str  # placeholders are filled where it runs
    values: dict[str, list[str]]
    env: dict[str, str]
    timeout: float
    reuse: bool  # whether a cached result may stand in
    cpu: str = ""  # of the host that will run the tests; empty for a step that runs there
    cards: int = 0  # with none, it runs where builds do
    hosts: int = 1  # each runs the command, with that many cards
    avoid: tuple[str, ...] = ()  # `Place.runner`s to pass over, if the pool has another
    artifacts: tuple[str, ...] = ()  # digests of the manifests of earlier steps' artifacts, which are laid over `files`
    with_git: bool = False  # whether its files are committed in a repository of its own
    caching: Caching | None = None
    secrets: tuple[str, ...] = ()  # only their names; the values never reach a hub

    @property
    def activity(self) -> Literal["build", "test"]:
        """Names its main log and its spans. All that holds a card counts as testing."""
        return "test" if self.cards else "build"

    @property
    def may_be_reused(self) -> bool:
        return self.reuse and not self.secrets

    @property
    def manifests(self) -> tuple[str, ...]:
        """The digests of all the lists of files that it needs."""
        return self.files, *self.artifacts


@dataclass(frozen=True, kw_only=True)
class CommandSpec(StepSpec):
    """A step that is judged by its exit status and by what it makes."""

    outputs: tuple[str, ...]  # patterns of its artifacts
    of_repo: bool = False  # one of the repo's own steps, which may write `{junit}`


@dataclass(frozen=True)
class Comparison:
    """The base commit's side of a step that runs both sides."""

    files: str
    artifacts: tuple[str, ...] = ()
    sensitivity: Sensitivity = field(default_factory=Sensitivity)


class Retiming(NamedTuple):
    """What a step is told that only times a job beside the base's side of its `comparison`."""

    suspects: tuple[str, ...]  # the timings that must be settled
    profiled: bool  # some are a profile's, which any test may have written


class Exploration(NamedTuple):
    """What a step that generates cases is told, beside the base's side of its `comparison`."""

    seconds: float  # of CPU time
    seed: str
    lines: dict[str, list[int]]  # to aim at, by file
    text: str  # of those lines
    base: str  # digest of the base's inputs, or "" if the job has no base
    rerun: str  # the command that runs the job's tests


class Shard(NamedTuple):
    """One of the parts that a job's tests are split into."""

    number: int  # from 1
    total: int
    seconds: dict[str, float]  # the tests' recorded times by `Case.id`, by which they are dealt out


@dataclass(frozen=True)
class ShardReport:
    """What a shard found that only the whole job can be judged by."""

    collections: tuple[tuple[int, str], ...] = ()  # (pytest session, digest of all the tests that it collected)
    excused: tuple[str, ...] = ()  # the ids of its skips that `allow_skipped` names
    unmatched: tuple[str, ...] = ()  # the patterns of `require` that its output lacks


@dataclass(frozen=True, kw_only=True)
class TestSpec(StepSpec):
    """A step that is judged by the tests that it reports."""

    max_skipped: float
    require: tuple[str, ...]
    forbid: tuple[str, ...]
    cards: int = 1
    prepare: str = ""  # a command that runs in the workspace before any card is leased
    by_contents: bool = False  # whether a pass also holds for artifacts that differ only in how they were packed
    allow_skipped: tuple[str, ...] = ()  # patterns of the skips that may hide tests
    known_failures: tuple[KnownFailure, ...] = ()  # those that have not expired
    comparison: Comparison | None = None
    shell_variables: tuple[str, ...] = ()  # the names of those that the tests mention, and the user's shell has
    exploration: Exploration | None = None  # to generate cases in place of testing
    retiming: Retiming | None = None  # to take only timings, of tests that have passed
    keyword: str = ""  # run only the tests that match it, as pytest's -k does
    stop_at_failure: bool = False
    shard: Shard | None = None

    @property
    def activity(self) -> Literal["build", "test"]:
        return "test"

    @property
    def may_be_reused(self) -> bool:
        return self.reuse and bool(self.exploration or not self.comparison)

    @property
    def manifests(self) -> tuple[str, ...]:
        base = (self.comparison.files, *self.comparison.artifacts) if self.comparison else ()
        return *super().manifests, *base


AnySpec = CommandSpec | TestSpec


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """How a step ended, with what it made and what it proved."""

    status: Status
    message: str = ""
    reused: bool = False
    skipped: bool = False  # it did not run, since a step that it needs did not pass
    unproven: bool = False  # of a whole job: it, or one that it needs, passed without its real device
    unsupported: bool = False  # by the emulator, which says nothing about the op
    place: Place = field(default_factory=Place)
    spans: tuple[Span, ...] = ()  # of the run that made the result, also where it is reused
    logs: tuple[tuple[str, str], ...] = ()  # (name, digest)
    notes: tuple[str, ...] = ()
    footprint: str = ""  # of a pass: digest of the list of what it used outside its workspace
    artifacts: str = ""  # digest of their manifest
    cases: tuple[Case, ...] = ()
    base_cases: tuple[Case, ...] = ()
    profile: tuple[Timing, ...] = ()
    base_profile: tuple[Timing, ...] = ()
    retried: bool = False
    deselected: int = 0
    stopped_early: bool = False  # at a failure, so that some tests did not run
    shard: ShardReport | None = None
    evidence: Gathered = field(default_factory=dict)


class NotPreparedError(Exception):
    """The step's workspace could not be made ready, so its command cannot run. `result` is the step's."""

    def __init__(self, result: StepResult) -> None:
        super().__init__(result.message)
        self.result = result


@dataclass(frozen=True)
class Control:
    """A running step's line to its engine. Both ends may be used from any thread."""

    listen: Callable[[StepEvent], None] = lambda event: None
    cancel: threading.Event = field(default_factory=threading.Event)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # the values of those in its spec

    def say(self, phase: Phase, text: str) -> None:
        self.listen(Activity(phase, text))

    def show(self, text: str) -> None:
        self.listen(Output(text))

    def check(self) -> None:
        if self.cancel.is_set():
            raise CancelledError("Cancelled.")
