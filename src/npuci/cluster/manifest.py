"""Decides what a step's pod may see and do. Only the pool has a say; the job gives an image and a count."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npuci.cluster.api import JsonObject
from npuci.cluster.states import CONTAINER
from npuci.config.pool import KubernetesSettings, Pool
from npuci.execute.environments.containers.images import ARCHITECTURES, names_registry

OURS = "npuci/group"  # a label of every pod, which names those that start together
# A container's first process idles, and reaps orphans. Commands end by `kill -1`, which must reach only their own.
# Kubernetes would turn `$$` into `$`.
_IDLE = """\
[ ${$} = 1 ] || exit 64
trap 'exit 0' TERM
exec 3<&0
while :; do read -r _ <&3 & wait $!; [ $? -gt 128 ] || exit 0; done"""
_UNPRIVILEGED = {
    "privileged": False,
    "allowPrivilegeEscalation": False,
    "seccompProfile": {"type": "RuntimeDefault"},
}


@dataclass(frozen=True)
class PodRequest:
    """Asks for the pods of one step."""

    image: str
    cards: int = 0  # of each pod
    hosts: int = 1
    avoid: tuple[str, ...] = ()  # nodes
    must_avoid: bool = False  # whether enough other nodes are known to fit


def settings_of(pool: Pool) -> KubernetesSettings:
    assert pool.kubernetes
    return pool.kubernetes


def node_selector(pool: Pool, cpu: str) -> dict[str, str]:
    pod: JsonObject = settings_of(pool).pod
    own = pod.get("spec", {}).get("nodeSelector", {})
    return {**own, **({"kubernetes.io/arch": ARCHITECTURES.get(cpu, cpu)} if cpu else {})}


def pod_manifest(pool: Pool, cpu: str, cache: Path, request: PodRequest, own: JsonObject) -> JsonObject:
    """Return the pod: npuci's defaults, then the pool's `pod`, then what npuci relies on and `own`.

    An empty volume stands where this host has its `cache`, so that a workspace has the same path on both sides.
    """
    settings, limits = settings_of(pool), pool.container
    volumes = {"npuci-work": (str(cache), {}), "npuci-shm": ("/dev/shm", {"medium": "Memory", "sizeLimit": limits.shm})}
    container: JsonObject = {
        "name": CONTAINER,
        # Anyone could publish a name without a registry on Docker Hub.
        "imagePullPolicy": "IfNotPresent" if names_registry(request.image) else "Never",
        "resources": {"limits": {"memory": limits.memory}, "requests": {"memory": min(limits.memory, 256 << 20)}},
        "securityContext": {"capabilities": {"drop": ["ALL"], "add": list(limits.capabilities)}},
        "volumeMounts": [{"name": name, "mountPath": path} for name, (path, _) in volumes.items()],
    }
    defaults = {
        "containers": [container],
        "volumes": [{"name": name, "emptyDir": folder} for name, (_, folder) in volumes.items()],
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 1,
    }
    fixed: JsonObject = {"name": CONTAINER, "image": request.image, "command": ["/bin/sh", "-c", _IDLE], "stdin": True}
    fixed["securityContext"] = _UNPRIVILEGED
    if request.cards:
        fixed["resources"] = {"limits": {settings.resource: request.cards}}
    else:  # or Ascend's container runtime adds the cards that the image asks for
        fixed["env"] = [{"name": "ASCEND_VISIBLE_DEVICES", "value": ""}]
    relied_on = {
        "containers": [fixed],
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "nodeSelector": node_selector(pool, cpu),
    }
    pod: JsonObject = {"apiVersion": "v1", "kind": "Pod", "spec": defaults}
    for layer in (settings.pod, {"spec": relied_on}, own):
        pod = merged(pod, layer)
    if request.avoid:
        _keep_off(pod["spec"], request)
    return pod


def merged(below: Any, above: Any) -> Any:
    """Lay one document over another. Lists are joined, and their items of the same `name` are merged."""
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {key: merged(below.get(key), value) for key, value in above.items()}
    if isinstance(below, list) and isinstance(above, list):
        known = {_identity(item): item for item in below}
        return list((known | {_identity(item): merged(known.get(_identity(item)), item) for item in above}).values())
    return below if above is None else above


def _identity(item: Any) -> str:
    return str(item.get("mountPath") or item.get("name") or item) if isinstance(item, dict) else str(item)


def _keep_off(spec: JsonObject, request: PodRequest) -> None:
    elsewhere = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in request.avoid]}
    rules = dict(spec.get("affinity", {}).get("nodeAffinity", {}))
    if request.must_avoid:  # a node need meet only one of the terms, so each gets the condition
        key = "requiredDuringSchedulingIgnoredDuringExecution"
        terms = rules.get(key, {}).get("nodeSelectorTerms") or [{}]
        rules[key] = {"nodeSelectorTerms": [merged(term, elsewhere) for term in terms]}
    else:
        preferred = [{"weight": 100, "preference": elsewhere}]
        rules = merged(rules, {"preferredDuringSchedulingIgnoredDuringExecution": preferred})
    spec["affinity"] = spec.get("affinity", {}) | {"nodeAffinity": rules}
