"""Reads what the cluster says of a pod."""

from __future__ import annotations

from npuci.cluster.api import JsonObject
from npuci.errors import InfrastructureError

CONTAINER = "step"
HUNG_UP = 65  # an exit status of the container
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing", "")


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


def has_hung_up(pod: JsonObject) -> bool:
    """Return whether the pod ended by itself, as it does when its connection to npuci breaks."""
    ended = container_of(pod).get("state", {}).get("terminated", {})
    return ended.get("exitCode") == HUNG_UP and not pod["metadata"].get("deletionTimestamp")


def why_unplaced(pod: JsonObject) -> str:
    """Return the scheduler's reason for leaving the pod without a node, or "" if it has given none."""
    scheduled = _condition(pod, "PodScheduled")
    return _said(scheduled).partition(" preemption:")[0] if scheduled.get("status") == "False" else ""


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
