"""Starts the pods of a step, all or none, and removes them afterwards."""

from __future__ import annotations

import json
import random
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
from npuci.cluster.states import PodLostError, is_running, node_of, why_lost, why_unplaced
from npuci.cluster.watch import PodWatch
from npuci.errors import InfrastructureError
from npuci.execute.specs import Control
from npuci.results.events import Phase

VOLCANO = "apis/scheduling.volcano.sh/v1beta1"
_TICK = 0.2
_HOLD = 300  # seconds for which some of a step's pods keep their nodes while the rest find none
_USUAL_START = 10  # seconds that are not worth a word
_UNSEEN = 120  # seconds after which a pod that never showed up counts as deleted
_QUOTA_PAUSE = 15  # seconds, unless one of npuci's pods ends sooner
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

    def close(self) -> None:
        self._anchor.close()
        self.watch.close()

    @cached_property
    def has_volcano(self) -> bool:
        return bool(self.api.ask("GET", f"/{VOLCANO}", unless=(404,)))

    @contextmanager
    def started(
        self, claim: Claim, manifest: Callable[[JsonObject], JsonObject], seconds: float, control: Control
    ) -> Iterator[list[str]]:
        """Yield the pods' names once all of them run. `manifest` completes what is given here of each."""
        wait = _Wait(control, seconds, time.monotonic() + seconds)
        while True:
            while claim.stands_aside(self.watch.pods.values()):
                wait.go_on(_ASIDE)
                self.watch.wait(_TICK)
            with ExitStack() as made:
                try:
                    names = self._create(claim, manifest, made, control)
                except DeniedError as error:
                    if "exceeded quota" not in str(error):
                        raise
                    made.close()
                    self._wait_for_room(wait, str(error).partition("exceeded quota")[2].partition(". ")[0])
                    continue
                if self._come_up(names, claim, wait):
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
            if self.has_volcano:
                gang = {"kind": "PodGroup", "metadata": {"name": group, **owned}, "spec": {"minMember": claim.hosts}}
                create(self.api.path("podgroups", VOLCANO), {"apiVersion": VOLCANO.removeprefix("apis/"), **gang})
                annotations["scheduling.k8s.io/group-name"], spec["schedulerName"] = group, "volcano"
        names = [f"{group}-{rank}" for rank in range(claim.hosts)]
        for name in names:
            self.watch.follow(name)
            made.callback(self.watch.forget, name)
            metadata = {"name": name, "labels": {OURS: group}, "annotations": annotations, **owned}
            create(self.api.path("pods"), manifest({"metadata": metadata, "spec": spec}))
        return names

    def _come_up(self, names: list[str], claim: Claim, wait: _Wait) -> bool:
        """Wait until the pods all run. Returns False if they must make way, and be asked for again."""
        began, holding_since = time.monotonic(), float("inf")
        hold = _HOLD * random.uniform(
            1, 2
        )  # a rival in another namespace, which cannot be seen, lets go at another time
        while True:
            now, pods = time.monotonic(), list(filter(None, map(self.watch.latest, names)))
            if lost := next(filter(why_lost, pods), None):
                raise PodLostError(node_of(lost), why_lost(lost))
            if len(pods) < len(names) and now - began > _UNSEEN:
                raise PodLostError("", "it was deleted")
            if len(pods) == len(names) and all(map(is_running, pods)):
                return True
            placed, unplaced = list(filter(node_of, pods)), next(filter(None, map(why_unplaced, pods)), "")
            if placed and unplaced:
                holding_since = min(holding_since, now)
            if unplaced and (claim.stands_aside(self.watch.pods.values()) or now - holding_since > hold):
                return False
            starting = f"its pod to start on {node_of(placed[0])}" if placed and now - began > _USUAL_START else ""
            wait.go_on(f"a node: {unplaced.removeprefix('Unschedulable: ')}" if unplaced else starting)
            self.watch.wait(_TICK)

    def _wait_for_room(self, wait: _Wait, quota: str) -> None:
        until, before = time.monotonic() + _QUOTA_PAUSE, set(self.watch.pods)
        while time.monotonic() < until and before <= self.watch.pods.keys():
            wait.go_on(f"room in the namespace's quota{quota}")
            self.watch.wait(_TICK)
