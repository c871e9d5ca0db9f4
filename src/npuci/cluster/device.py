"""Gives a step's tests their pods, with cards if the pool has those."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from npuci.cluster.environment import PodEnvironment, PodLease
from npuci.cluster.hosts import host_name, on_each_host
from npuci.cluster.manifest import PodRequest, settings_of
from npuci.cluster.pod import Pod
from npuci.cluster.source import PodSource
from npuci.execute.cache.store import Store, key_of
from npuci.execute.cards.ascend import CardDevice
from npuci.execute.cards.driver import VERSION_FILE
from npuci.execute.cards.leases import first_port_of
from npuci.execute.device import Attempt, Seats
from npuci.execute.environments.base import PORTS_PER_CHIP, Access, Grant, Lease
from npuci.execute.environments.host import version_in
from npuci.execute.spans import timed
from npuci.execute.specs import Control, StepResult, StepSpec, TestSpec
from npuci.results.model import HostPlace, Place

_REAL_CHIPS = "huawei.com/AscendReal"  # an annotation: Volcano's choice, which overrules the kubelet's
_ASK = f'echo "$ASCEND_VISIBLE_DEVICES"; while read -r line; do echo "$line"; done 2>/dev/null <{VERSION_FILE}'
_PORTS = (20000, 30000)  # for hosts without cards to meet at; below those that Linux and Kubernetes hand out
_AT_ONCE = 16  # cards that steps may ask for, beyond those that the cluster has


class PodDevice(CardDevice):
    """Serves a pool on a cluster."""

    advice = "Tell the cluster's administrator."

    def __init__(self, source: PodSource, store: Store, environment: Callable[[StepSpec], PodEnvironment]) -> None:
        super().__init__(source.pool, store)
        self._source = source
        self._environment = environment
        self._has_cards = source.pool.device == "ascend"
        self._seats = Seats()

    @property
    def slots(self) -> int:
        return self.pool.slots or _AT_ONCE + sum(node.cards for node in self._source.nodes.fitting(self._has_cards))

    def require_cards(self, soc: str, count: int) -> None:
        self._source.nodes.require(count * self._has_cards, 1)

    def identity(self) -> str:
        hardware = sorted({node.hardware for node in self._source.nodes.fitting(1)}) if self._has_cards else ()
        return key_of(self._source.namespace.api.server, settings_of(self.pool).resource, hardware)

    def test(self, spec: StepSpec, attempt: Attempt, control: Control) -> StepResult:
        if spec.hosts > 1:
            attempt = replace(attempt, prepare=partial(on_each_host, attempt.prepare, spec.hosts))
        if self._has_cards:
            return super().test(spec, attempt, control)
        with attempt.prepare() as tests, self.lease(spec, control) as lease:
            return timed("test", lease.place, control, partial(tests, lease))

    @contextmanager
    def lease(self, spec: StepSpec, control: Control) -> Iterator[Lease]:
        # The cluster chooses the chips, so a card is passed over with its whole node.
        avoid = sorted({node for runner in spec.avoid for node in runner.partition("/")[0].split("+")})
        request = PodRequest(self._environment(spec).image, spec.cards * self._has_cards, spec.hosts, tuple(avoid))
        with self._source.pods(request, control) as pods, self._seats.take() as seat:
            parts = [self._lease_of(pod, spec, seat, control) for pod in pods]
            yield self._joined(parts) if spec.hosts > 1 else parts[0]

    def quarantine(self, lease: Lease, reason: str) -> str:
        where = f"Card {lease.place.card} of {lease.place.host}"
        return f"{where} is suspect ({reason}), and npuci cannot take a card out of a cluster. {self.advice}"

    def neighbour(self, lease: Lease) -> None:
        """The device plugin gives a chip to one pod at a time."""

    def _lease_of(self, pod: Pod, spec: StepSpec, seat: int, control: Control) -> PodLease:
        lease = partial(PodLease, pod=pod, for_tests=isinstance(spec, TestSpec))
        if not self._has_cards:
            chip = "emulator" if self.pool.device == "emulator" else ""
            return lease(Place(f"{pod.node}/{self._source.name}/{seat}", pod.node, chip=chip))
        visible, _, driver = pod.ask(_ASK, control).partition("\n")
        named = pod.document["metadata"].get("annotations", {}).get(_REAL_CHIPS) or visible
        chips = re.findall(r"(\d+)(?:,|$)", named)  # as in "Ascend910-0,Ascend910-1", or "0,1"
        card, chip = ",".join(chips) or "?", settings_of(self.pool).resource.rpartition("/")[2]
        place = Place(f"{pod.node}/{self._source.name}/{card}", pod.node, card, chip, version_in(driver))
        port = first_port_of(int(chips[0])) if chips else random.randrange(*_PORTS)
        return lease(place, Grant((), port, lambda: Access({}, {}), lambda mark, daemon: None))

    def _joined(self, parts: Sequence[PodLease]) -> Lease:
        """Tell each host how to find the others, and return the lease of them all."""
        first = parts[0]
        port = first.card.first_port + PORTS_PER_CHIP - 1 if first.card else random.randrange(*_PORTS)
        meeting = {"MASTER_ADDR": first.pod.document["status"]["podIP"], "MASTER_PORT": str(port)}
        for rank, part in enumerate(parts):
            variables = {"NNODES": str(len(parts)), "NODE_RANK": str(rank), **meeting}
            part.pod.variables = variables | {f"PET_{name}": value for name, value in variables.items()}  # for torchrun
        host = "+".join(part.place.host for part in parts)
        card = ",".join(part.place.card for part in parts) if first.card else ""
        place = replace(first.place, runner=f"{host}/{self._source.name}/{card or 0}", host=host, card=card)
        places = enumerate(part.place for part in parts)
        place = replace(place, hosts=tuple(HostPlace(host_name(rank), p.host, p.card, p.chip) for rank, p in places))
        return Lease(place, first.card, tuple(parts))
