"""Checks the cluster of a pool that has `kubernetes`."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import closing

from npuci.cluster.manifest import settings_of
from npuci.cluster.namespace import Namespace
from npuci.cluster.pool import ClusterPool
from npuci.config.load import Config
from npuci.doctor.checkup import Checkup
from npuci.errors import InfrastructureError, UsageError
from npuci.execute.cache.store import Store
from npuci.execute.specs import Control
from npuci.report.text import plural

_RIGHTS = {  # by API group and kind
    ("", "pods"): ("create", "delete", "list", "watch"),
    ("", "pods/exec"): ("get", "create"),
    ("batch", "jobs"): ("create", "patch", "delete"),
}
_OPTIONAL = "The cluster's administrator can allow it with runners/kubernetes/optional-access.yaml."


def check_cluster(checkup: Checkup, name: str, images: Collection[str], config: Config, store: Store) -> None:
    """Check npuci's rights and the pool's nodes, and start a pod without cards of each image."""
    check, pool = f"cluster {name}", config.pools[name]
    settings = settings_of(pool)
    with checkup.checking(check), closing(Namespace(settings.namespace)) as namespace:
        api, volcano = namespace.api, namespace.has_volcano
        wanted = [(verb, group, kind) for (group, kind), verbs in _RIGHTS.items() for verb in verbs]
        if lacking := [f"{verb} {kind}" for verb, group, kind in wanted if not api.may(verb, group, kind)]:
            raise InfrastructureError(
                f"In the namespace '{api.namespace}' npuci may not {', '.join(lacking)}. "
                "Give it the role in runners/kubernetes/access.yaml."
            )
        checkup.add(check, "ok", f"{api.server}, namespace '{api.namespace}', {'with' if volcano else 'no'} Volcano")
        if volcano and not namespace.uses_volcano:
            checkup.add(check, "warning", f"npuci may not make Volcano's groups, so it does without. {_OPTIONAL}")
        on_cluster = ClusterPool(name, pool, store, namespace, low_priority=False)
        nodes, has_cards = on_cluster.source.nodes, pool.device == "ascend"
        nodes.require(has_cards, 1)
        if nodes.known is None:
            unseen = "npuci may not list nodes, so it reuses a pass after their kernels or their labels change."
            checkup.add(check, "warning", f"{unseen} {_OPTIONAL}")
        else:
            fitting = nodes.fitting(has_cards)
            cards = f" with {sum(node.cards for node in fitting)} of {settings.resource}" if has_cards else ""
            checkup.add(check, "ok", f"{plural(len(fitting), 'node')}{cards}")
        for image in sorted(images):
            with checkup.checking(f"image {image}".strip()):
                if not image:
                    raise UsageError(f"Pool '{name}' runs each step in a pod. Give its targets and steps an 'image'.")
                identity = on_cluster.environment_for(image).identity(Control())
                cann = f"CANN {identity.cann}" if identity.cann else "no CANN found in it"
                checkup.add(f"image {image}", "ok", f"{identity.image[:19]}, {cann}")
