"""Reads what the cluster says of a pod."""

from __future__ import annotations

import re

from npuci.cluster.api import JsonObject
from npuci.errors import InfrastructureError

CONTAINER = "step"
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing", "")
# Of the scheduler's reasons against a node, those that do not mean that it is away. Kubernetes marks a node that is
# with taints of its own, and a taint without a name may be one of those.
_WHILE_IT_IS_THERE = re.compile(
    r"Insufficient |didn't match|untolerated taint \{(?!node\.(cloudprovider\.)?kubernetes\.io/)"
)


class PodLostError(InfrastructureError):
    """The cluster did not start a pod, or took it away. Another pod may do better."""

    def __init__(self, node: str, reason: str) -> None:
        super().__init__(f"The step's pod{f' on {node}' if node else ''} was lost: {reason.rstrip('.')}.")
        self.node = node


def node_of(pod: JsonObject) -> str:
    return str(pod["spec"].get("nodeName", ""))


def container_of(pod: JsonObject) -> JsonObject:
    """Return the status of the step's container, which is empty at first."""
    return next((each for each in pod["status"].get("containerStatuses", ()) if each["name"] == CONTAINER), {})


def is_running(pod: JsonObject) -> bool:
    return "running" in container_of(pod).get("state", ()) and bool(pod["status"].get("podIP"))


def ran_out_of_memory(pod: JsonObject) -> bool:
    return bool(container_of(pod).get("state", {}).get("terminated", {}).get("reason") == "OOMKilled")


def why_unplaced(pod: JsonObject) -> str:
    """Return the scheduler's reason for leaving the pod without a node, or "" if it has given none."""
    scheduled = _condition(pod, "PodScheduled")
    said = _said(scheduled).partition(" preemption:")[0].removeprefix("Unschedulable: ")
    return said.removesuffix(" no new claims to deallocate,") if scheduled.get("status") == "False" else ""


def can_never_be_placed(pod: JsonObject, hosts: int, exists: str = "") -> bool:
    """Return whether the scheduler says that fewer than `hosts` nodes could hold the pod even if they were empty.

    `exists` names a resource of which the nodes are known to have enough, so that a lack is a passing fault.
    """
    said, _, of_preemption = str(_condition(pod, "PodScheduled").get("message", "")).partition(" preemption:")
    if not (found := re.match(r"0/(\d+) nodes are available: (\d+ .*)", said)):
        return False
    nodes, reasons = int(found[1]), re.findall(r"(?:^|, )(\d+) (.*?)(?=, \d+ |$)", found[2])
    even_if_empty = sum(map(int, re.findall(r"(\d+) Preemption is not helpful", of_preemption)))
    for_now = sum(int(n) for n, why in reasons if not _WHILE_IT_IS_THERE.search(why) or (exists and exists in why))
    return nodes - max(0, even_if_empty - for_now) < hosts


def why_lost(pod: JsonObject) -> str:
    """Return the cluster's reason why the pod will run no command, or "" if there is none."""
    status = pod["status"]
    if (disruption := _condition(pod, "DisruptionTarget")).get("status") == "True":
        return _said(disruption)
    if status.get("phase") == "Failed" and status.get("reason"):
        return _said(status)
    if pod["metadata"].get("deletionTimestamp"):
        return "it was deleted"
    containers = status.get("containerStatuses", ())
    for each in (*status.get("initContainerStatuses", ()), *containers):
        if (waiting := each["state"].get("waiting", {})).get("reason", "") not in _ON_ITS_WAY:
            return _said(waiting)
    if ended := container_of(pod).get("state", {}).get("terminated"):
        return f"its container ended with status {ended['exitCode']} ({_said(ended)})"
    if status.get("phase") == "Failed":
        return "one of its init containers failed"
    # The control plane does this to the pods of a node that has gone silent.
    ready = _condition(pod, "Ready")
    if ready.get("status") == "False" and not ready.get("reason") and is_running(pod):
        return "its node is not ready"
    return ""


def _condition(pod: JsonObject, kind: str) -> JsonObject:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})


def _said(part: JsonObject) -> str:
    return ": ".join(filter(None, (part.get("reason"), part.get("message"))))[:600]
