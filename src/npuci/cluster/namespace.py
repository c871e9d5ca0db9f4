"""Starts the pods of a step, all or none, and removes them afterwards."""

from __future__ import annotations

import json
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

from npuci.cluster.anchor import Anchor
from npuci.cluster.api import Api, DeniedError, JsonObject
from npuci.cluster.manifest import OURS
from npuci.cluster.order import CLAIM, Claim
from npuci.cluster.quota import exceeded_quota, never_fits
from npuci.cluster.states import PodLostError, can_never_be_placed, is_running, node_of, why_lost, why_unplaced
from npuci.cluster.watch import PodWatch
from npuci.errors import InfrastructureError
from npuci.execute.specs import Control
from npuci.results.events import Phase

_VOLCANO_GROUP = "scheduling.volcano.sh"
_VOLCANO = f"apis/{_VOLCANO_GROUP}/v1beta1"
_TICK = 0.2
_HOLD = 300  # seconds for which some of a step's pods keep their nodes while the rest find none
_USUAL_START = 10  # seconds that are not worth a word
_UNSEEN = 120  # seconds after which a pod that never showed up counts as deleted
_QUOTA_PAUSE = 15  # seconds between a run's requests that the quota refuses, unless one of npuci's pods ends
_ASIDE = "a job that goes first to get its nodes"


@dataclass
class _Wait:
    """Tells what a step waits for, and ends the wait when that has taken too long."""

    control: Control
    seconds: float
    deadline: float
    reason: str = ""

    def go_on(self, reason: str) -> None:
        self.control.check()
        if reason and reason != self.reason:
            self.reason = reason
            self.control.say(Phase.WAITING, f"waiting for {reason}")
        if time.monotonic() > self.deadline:
            raise InfrastructureError(
                f"The step waited {self.seconds:g} s for {self.reason.rstrip('. ') or 'the cluster to take up its pod'}"
                ". Look at the cluster, or raise the pool's 'cards.wait'."
            )


class Namespace:
    """Holds one run's connection to one namespace."""

    def __init__(self, name: str | None) -> None:
        self.api = Api(name)
        self.watch = PodWatch(self.api)
        self._anchor = Anchor(self.api)
        self._quota_lock = threading.Lock()
        self._quota_due = 0.0  # when one of the steps that wait for room may ask again

    def close(self) -> None:
        self._anchor.close()
        self.watch.close()

    @cached_property
    def has_volcano(self) -> bool:
        return bool(self.api.ask("GET", f"/{_VOLCANO}", unless=(404,)))

    @cached_property
    def uses_volcano(self) -> bool:
        """Whether npuci may also make Volcano's groups, which a namespace's own administrator cannot allow."""
        return self.has_volcano and all(
            self.api.may(verb, _VOLCANO_GROUP, "podgroups") for verb in ("create", "delete")
        )

    @contextmanager
    def started(
        self, claim: Claim, manifest: Callable[[JsonObject], JsonObject], exists: str, seconds: float, control: Control
    ) -> Iterator[list[str]]:
        """Yield the pods' names once all of them run. `manifest` completes what is given here of each.

        `exists` names a resource of which enough nodes are known to have enough.
        """
        wait = _Wait(control, seconds, time.monotonic() + seconds)
        while True:
            while claim.stands_aside(self.watch.pods.values()):
                wait.go_on(_ASIDE)
                self.watch.wait(_TICK)
            with ExitStack() as made:
                try:
                    names = self._create(claim, manifest, made, control)
                except DeniedError as error:
                    if not (quota := exceeded_quota(str(error))):
                        raise
                    if never_fits(quota, claim.hosts):
                        raise InfrastructureError(_beyond_quota(quota, claim)) from None
                    made.close()
                    self._wait_for_room(wait, quota)
                    continue
                self._quota_due = 0  # there was room, so there may be more
                if self._come_up(names, claim, exists, wait):
                    yield names
                    return

    def _create(
        self, claim: Claim, manifest: Callable[[JsonObject], JsonObject], made: ExitStack, control: Control
    ) -> list[str]:
        group = f"npuci-{uuid.uuid4().hex[:12]}"
        owned = {"ownerReferences": [self._anchor.reference(control.cancel)]}
        annotations, spec = {CLAIM: json.dumps(claim)}, JsonObject()

        def create(path: str, document: JsonObject) -> None:
            made.callback(self._anchor.remove, f"{path}/{document['metadata']['name']}")
            # The first try may have worked, and its answer been lost.
            self.api.ask("POST", f"{path}?fieldValidation=Strict", document, unless=(409,), hurry=control.cancel)

        if claim.hosts > 1:
            apart = {"labelSelector": {"matchLabels": {OURS: group}}, "topologyKey": "kubernetes.io/hostname"}
            spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
            if self.uses_volcano:
                gang = {"kind": "PodGroup", "metadata": {"name": group, **owned}, "spec": {"minMember": claim.hosts}}
                create(self.api.path("podgroups", _VOLCANO), {"apiVersion": _VOLCANO.removeprefix("apis/"), **gang})
                annotations["scheduling.k8s.io/group-name"], spec["schedulerName"] = group, "volcano"
        names = [f"{group}-{rank}" for rank in range(claim.hosts)]
        for name in names:
            self.watch.follow(name)
            made.callback(self.watch.forget, name)
            metadata = {"name": name, "labels": {OURS: group}, "annotations": annotations, **owned}
            create(self.api.path("pods"), manifest({"metadata": metadata, "spec": spec}))
        return names

    def _come_up(self, names: list[str], claim: Claim, exists: str, wait: _Wait) -> bool:
        """Wait until the pods all run. Returns False if they must make way, and be asked for again."""
        began, holding_since = time.monotonic(), float("inf")
        # A rival in another namespace, which cannot be seen, lets go at another time.
        hold = _HOLD * random.uniform(1, 2)
        while True:
            now, pods = time.monotonic(), list(filter(None, map(self.watch.latest, names)))
            if lost := next(filter(why_lost, pods), None):
                raise PodLostError(node_of(lost), why_lost(lost))
            if len(pods) < len(names) and now - began > _UNSEEN:
                raise PodLostError("", "it was deleted")
            if len(pods) == len(names) and all(map(is_running, pods)):
                return True
            if hopeless := next((pod for pod in pods if can_never_be_placed(pod, claim.hosts, exists)), None):
                raise InfrastructureError(_never_placed(hopeless, claim))
            placed, unplaced = list(filter(node_of, pods)), next(filter(None, map(why_unplaced, pods)), "")
            if placed and unplaced:
                holding_since = min(holding_since, now)
            if unplaced and (claim.stands_aside(self.watch.pods.values()) or now - holding_since > hold):
                return False
            starting = f"its pod to start on {node_of(placed[0])}" if placed and now - began > _USUAL_START else ""
            wait.go_on(f"a node: {unplaced}" if unplaced else starting)
            self.watch.wait(_TICK)

    def _wait_for_room(self, wait: _Wait, quota: str) -> None:
        """Wait until a pod that ran has gone. Others may make room too, which one step at a time finds out."""
        ran: set[str] = set()
        self._quota_due = time.monotonic() + _QUOTA_PAUSE
        while ran <= (pods := self.watch.pods).keys():
            ran.update(name for name, pod in pods.items() if is_running(pod))
            wait.go_on(f"room in the namespace's quota: {quota}")
            self.watch.wait(_TICK)
            with self._quota_lock:
                if time.monotonic() > self._quota_due:
                    self._quota_due = time.monotonic() + _QUOTA_PAUSE
                    return


def _beyond_quota(quota: str, claim: Claim) -> str:
    pods = "pod" if claim.hosts == 1 else f"{claim.hosts} pods"
    return (
        f"The namespace's quota could not hold the step's {pods}, even if unused: {quota}.\n"
        f"Ask for fewer 'cards' or 'hosts', or lower 'container.memory' of pool '{claim.pool}', or get a larger quota."
    )


def _never_placed(pod: JsonObject, claim: Claim) -> str:
    nodes = "No node" if claim.hosts == 1 else f"No {claim.hosts} nodes"
    cards = f" with 'cards: {claim.cards}'" if claim.cards else ""
    return (
        f"{nodes} could hold the step's pod{cards}, even if empty: {why_unplaced(pod)}\n"
        f"Ask for fewer 'cards' or 'hosts', or correct 'cpu' and 'kubernetes' of pool '{claim.pool}'. "
        f"Its pods select the labels {pod['spec'].get('nodeSelector', {})}."
    )
