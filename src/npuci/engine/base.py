"""The seam between a run and what executes its steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Protocol

from npuci.execute.specs import AnySpec, DeviceKind, StepResult
from npuci.results.events import StepEvent

if TYPE_CHECKING:
    from npuci.execute.testing.head_start import HeadStart


@dataclass(frozen=True)
class Route:
    """What a pool turns out to be, which its jobs must be built for."""

    device: DeviceKind
    cpu: str


class StandIn(Enum):
    """Why the emulator takes the place of a pool's cards."""

    FALLBACK = auto()  # the pool has none
    GATE = auto()  # to find a failure before a card is spent on it


@dataclass(frozen=True)
class Placement:
    """Where a job's steps run. `run.graph.placement` decides it, once for each job."""

    pool: str
    device: DeviceKind
    cpu: str
    image: str = ""  # empty: on the host
    stand_in: StandIn | None = None
    gate: Placement | None = None  # where the job must not fail before it comes here
    obstacle: str = ""  # why the job can get no verdict here

    @property
    def emulated(self) -> bool:
        return self.device == "emulator"


@dataclass(frozen=True)
class Ticket:
    """What an engine must know of a step besides its spec."""

    placement: Placement
    rank: int  # the job's place in its run; lower goes first
    listen: Callable[[StepEvent], None]  # may be called from any thread
    head_start: HeadStart | None = None  # a build and the tests after it have the same; only this host can use it

    @property
    def pool(self) -> str:
        return self.placement.pool


class Engine(Protocol):
    """Runs steps, on this host or elsewhere.

    A step that is cancelled has stopped by the time its coroutine ends. A result's logs are in the run's store.
    A fault of the infrastructure is a result with status `error`, or an InfrastructureError or OSError.
    """

    async def route(self, pool: str) -> Route:
        """Find out what the pool is: its device and its CPU."""

    async def build_route(self, pool: str, image: str) -> Route:
        """What to build for where nothing is to be tested, so that the pool need have no card and no runner."""

    async def require_cards(self, placement: Placement, soc: str, count: int) -> None:
        """Raise InfrastructureError if no host of the pool has that many cards."""

    async def fetch(self, artifacts: str) -> None:
        """Bring a build's artifacts into the run's store."""

    async def run_step(self, spec: AnySpec, ticket: Ticket) -> StepResult:
        """Run a step in its turn, or reuse its pass."""
