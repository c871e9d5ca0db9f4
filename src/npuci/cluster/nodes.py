"""Finds the nodes that a pool's pods could ever run on."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

from npuci.cluster.api import Api, JsonObject
from npuci.cluster.manifest import node_selector, settings_of
from npuci.config.pool import Pool
from npuci.errors import InfrastructureError
from npuci.execute.environments.containers.images import ARCHITECTURES

_OF_CARDS = re.compile("npu|ascend|huawei|accelerator|chip|driver", re.IGNORECASE)


@dataclass(frozen=True)
class Node:
    """Describes one node."""

    name: str
    cpu: str
    cards: int  # also those that are taken, or unhealthy for now
    hardware: tuple[str, ...]  # its kernel, and its labels that speak of cards


@dataclass(frozen=True)
class Nodes:
    """Holds the nodes that match a pool's `nodeSelector`. `known` is None where npuci may not list nodes."""

    name: str
    pool: Pool
    known: tuple[Node, ...] | None

    @classmethod
    def of(cls, name: str, pool: Pool, api: Api) -> Nodes:
        if not (listed := api.ask("GET", "/api/v1/nodes", unless=(403,))):
            return cls(name, pool, None)
        wanted = node_selector(pool, pool.cpu or "").items()
        matching = (node for node in listed["items"] if wanted <= node["metadata"].get("labels", {}).items())
        return cls(name, pool, tuple(_node(node, settings_of(pool).resource) for node in matching))

    @property
    def cpu(self) -> str:
        """The CPU that the pool names, else that of its node with the most cards, else ""."""
        best = max(self.known or (), key=lambda node: (node.cards, node.cpu), default=None)
        return self.pool.cpu or (best.cpu if best else "")

    def fitting(self, cards: int, but: Collection[str] = ()) -> list[Node]:
        return [n for n in self.known or () if n.cards >= cards and n.cpu == self.cpu and n.name not in but]

    def require(self, cards: int, hosts: int) -> None:
        """Raise InfrastructureError if it is known that the cluster could never place such pods."""
        if self.known is None or (count := len(self.fitting(cards))) >= hosts:
            return
        if not self.known:
            selector = node_selector(self.pool, self.pool.cpu or "")
            raise InfrastructureError(f"No node has the labels {selector} of pool '{self.name}'. Correct the pool.")
        resource, most = settings_of(self.pool).resource, max(node.cards for node in self.known)
        if not count:
            remedy = "Ask for fewer 'cards'." if most else "Check the device plugin, and 'kubernetes.resource'."
            problem = f"needs {cards} of {resource} on one node, and no node of pool '{self.name}' has more than {most}"
            raise InfrastructureError(f"The step {problem}. {remedy}")
        each = f" with {cards} of {resource} each" if cards else ""
        raise InfrastructureError(
            f"The step needs {hosts} nodes{each}, and pool '{self.name}' has {count}. Ask for fewer 'hosts'."
        )


def _node(node: JsonObject, resource: str) -> Node:
    labels, info = node["metadata"].get("labels", {}), node["status"].get("nodeInfo", {})
    cpu = next((cpu for cpu, name in ARCHITECTURES.items() if name == info.get("architecture")), "")
    of_cards = sorted(f"{key}={value}" for key, value in labels.items() if _OF_CARDS.search(key))
    count = str(node["status"].get("capacity", {}).get(resource, "0"))
    cards = int(count) if count.isdecimal() else 0
    return Node(node["metadata"]["name"], cpu, cards, (info.get("kernelVersion", ""), *of_cards))
