"""What clients, runners and the hub say to each other. Raise PROTOCOL when any of it, or a step's spec, changes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

from npuci.execute.cache.reuse import step_key
from npuci.execute.specs import AnySpec, CommandSpec, DeviceKind, StepSpec, TestSpec
from npuci.results.events import StepEvent
from npuci.serialise import dump, load

PROTOCOL = 3
WORKFLOW = "npuci-steps"
WORKFLOW_QUEUE = f"npuci-{PROTOCOL}"  # what an older hub left open could not be replayed
AMEND = "amend"  # the workflow's signal
PRESENCE = "presence"  # the activity whose heartbeats show that a workflow's client is still there
ATTEMPTS = 3
ROSTER = "roster.json"

# The types of an activity's failure, besides a timeout
REFUSED = "refused"  # no runner of the pool would take it
MISSING = "missing"  # the hub lacks a blob, which the client may still have
TOO_FEW_CARDS = "too few cards"  # the runner that took it lacks them, though another may not

StepKind = Literal["build", "test"]
SPECS: dict[str, type[AnySpec]] = {"command": CommandSpec, "test": TestSpec}  # by the name of their activity


@dataclass(frozen=True)
class Greeting:
    """Opens whatever a hub or a runner says of itself, in every version of the protocol."""

    protocol: int
    version: str


@dataclass(frozen=True)
class SharedSettings(Greeting):
    """The hub's /hub.json: the settings that all sides must share. Times are in seconds."""

    namespace: str
    heartbeat_timeout: float
    priority_levels: int

    @property
    def beat(self) -> float:
        """Between two signs of life from a runner. Temporal's SDK allows no less than a second."""
        return max(1.0, self.heartbeat_timeout / 5)

    @property
    def lapse(self) -> float:
        """A silence that ends before the heartbeat timeout does, so that its effects are over by the next attempt."""
        return self.heartbeat_timeout * 2 / 3

    @property
    def client_timeout(self) -> float:
        """The steps of a client that has been silent for twice this long are dropped."""
        return self.heartbeat_timeout * 6

    @property
    def patience(self) -> float:
        """How long work that is under way waits for a hub that has stopped answering."""
        return self.heartbeat_timeout * 20

    def priority(self, rank: int, *, low: bool) -> int:
        """Temporal's key; 1 goes first. A run's first ten jobs get a level each, and later ones share levels."""
        half = self.priority_levels // 2
        return 1 + low * half + min(rank, int(3 * math.log2(rank + 1)), half - 1)


@dataclass(frozen=True)
class CardStatus:
    """One of a runner's cards."""

    id: str
    chip: str
    usable: bool
    state: str
    runner: str  # its `Place.runner`
    quarantined: bool = False


@dataclass(frozen=True)
class RunnerStatus(Greeting):
    """A runner's /runners/<id>. The roster lists those that are alive."""

    name: str
    pool: str
    device: DeviceKind
    cpu: str
    slots: int  # the tests that it can take at once, just now
    trouble: str  # why it can take none until someone mends it, or ""
    cards: tuple[CardStatus, ...]
    steps: tuple[str, ...]  # those that it is running

    def queue(self, kind: StepKind) -> str:
        return queue_name(self.pool, kind, self.device, self.cpu)

    @property
    def own_queue(self) -> str:
        """Of a runner with cards: for a test that only some runners suit, by the number or the names of their cards."""
        return f"{self.queue('test')}/{self.name}"

    @property
    def queues(self) -> tuple[str, ...]:
        """Those that it serves."""
        shared = (self.queue("build"),) if self.trouble else (self.queue("build"), self.queue("test"))
        return *shared, *map(lookup_queue, shared), *(() if self.trouble else (self.own_queue,))


@dataclass(frozen=True)
class Roster:
    """The hub's /roster.json: the runners that are alive."""

    runners: tuple[RunnerStatus, ...] = ()
    strangers: dict[str, str] = field(default_factory=dict)  # by pool, why a live runner of it cannot be used
    identities: tuple[str, ...] = ()  # by which Temporal knows them


def queue_name(pool: str, kind: StepKind, device: DeviceKind, cpu: str) -> str:
    """Tests reach only runners with the device and the CPU that they were built for. A build needs no device."""
    return f"npuci/{PROTOCOL}/{pool}/{cpu}/{device if kind == 'test' else kind}"


def kind_of(spec: AnySpec) -> str:
    """Name the activity that runs a spec of this type."""
    return next(name for name, kind in SPECS.items() if isinstance(spec, kind))


def leave_to_write(spec: StepSpec) -> str:
    """Name the record by which a client lets a step write to a runner's `caches`. A guest cannot store a record."""
    as_received = load(type(spec), dump(spec))  # a default timeout of 3600, say, reaches the runner as 3600.0
    return step_key(as_received, "may write to caches", repr(spec.caching))


def lookup_queue(queue: str) -> str:
    """Where a queue's runners are asked only whether they can reuse a result. That takes none of their slots."""
    return f"{queue}?"


@dataclass(frozen=True)
class Parcel:
    """A spec or a result as JSON: in place, or as a blob when it would weigh on Temporal's history."""

    text: str = ""
    blob: str = ""


@dataclass(frozen=True)
class Order:
    """A client's request to run one step."""

    id: str
    kind: str  # a key of SPECS
    queue: str
    priority: int
    spec: Parcel
    feed: str  # names the folder of /feeds/ in which the client looks for the step's events

    @property
    def is_lookup(self) -> bool:
        """Whether it asks only for a stored result. The answer is empty if there is none."""
        return self.queue.endswith(lookup_queue(""))


@dataclass(frozen=True)
class Amendment:
    """The orders to start, and the ids of those to cancel."""

    start: list[Order]
    cancel: list[str]


@dataclass(frozen=True)
class EventBatch:
    """A file of /feeds/: what one attempt at an order has said since its last batch."""

    sent: float  # seconds since the epoch, by the runner's clock
    events: tuple[StepEvent, ...]
