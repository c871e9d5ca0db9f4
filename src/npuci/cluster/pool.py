"""A pool on a cluster. Its workspaces are laid and judged on this host, and only its commands run in pods."""

from __future__ import annotations

import platform
from dataclasses import replace
from pathlib import Path

from npuci.cluster.device import PodDevice
from npuci.cluster.environment import PodEnvironment
from npuci.cluster.namespace import Namespace
from npuci.cluster.nodes import Nodes
from npuci.cluster.source import PodSource
from npuci.cluster.states import PodLostError
from npuci.config.pool import Pool
from npuci.errors import InfrastructureError, UsageError
from npuci.execute.cache.store import Store
from npuci.execute.local_pool import LocalPool
from npuci.execute.specs import AnySpec, Control, StepResult, StepSpec, TestSpec
from npuci.execute.step import run_step
from npuci.results.events import Phase


class ClusterPool(LocalPool):
    """Opens the pool's device and environments on the cluster."""

    def __init__(self, name: str, pool: Pool, store: Store, namespace: Namespace, *, low_priority: bool) -> None:
        super().__init__(name, pool, store)
        nodes = Nodes.of(name, pool, namespace.api)
        cpu = nodes.cpu or platform.machine()
        self.source = PodSource(name, pool, namespace, nodes, cpu, store.folder, low_priority)

    def environment(self, spec: StepSpec) -> PodEnvironment:
        environment = self.environment_for(spec.image)
        assert isinstance(environment, PodEnvironment)
        return environment

    def require(self, spec: StepSpec) -> None:
        """Raise if the step could never run here."""
        if not spec.image:
            raise UsageError(f"Pool '{self.name}' runs each step in a pod, which needs an 'image'. Name one.")
        self.source.nodes.require(spec.cards if self.pool.device == "ascend" else 0, spec.hosts)

    def run(self, spec: AnySpec, session: Path, control: Control) -> StepResult:
        """Run the step, and again from its start if the cluster loses its pod."""
        notes = []
        if isinstance(spec, TestSpec) and spec.hosts > 1 and spec.comparison:
            spec, notes = replace(spec, comparison=None), ["Not compared with the base: it runs on several hosts."]
        for number in range(1, self.pool.cards.retries + 2):
            try:
                result = run_step(spec, self, session, control)
                return replace(result, notes=(*notes, *result.notes))
            except PodLostError as error:
                if spec.secrets:  # it may have published something
                    raise InfrastructureError(f"{error} Its outcome is unknown, so see what it did.") from None
                notes.append(f"Attempt {number}: {error}")
                control.say(Phase.WAITING, str(error))
                if error.node:
                    self.source.suspects.append(error.node)
                    spec = replace(spec, avoid=(*spec.avoid, error.node))
        raise InfrastructureError("\n".join(["The cluster let no attempt finish. Look at its nodes.", *notes]))

    def _open_device(self) -> PodDevice:
        return PodDevice(self.source, self.store, self.environment)

    def _open_environment(self, image: str, cpu: str, torch: bool) -> PodEnvironment:
        return PodEnvironment(self.source, image)
