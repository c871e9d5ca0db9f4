"""Gets a pool's pods from its namespace and its nodes."""

from __future__ import annotations

import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from npuci.cluster.manifest import PodRequest, pod_manifest, settings_of
from npuci.cluster.namespace import Namespace
from npuci.cluster.nodes import Nodes
from npuci.cluster.order import Claim
from npuci.cluster.pod import Pod
from npuci.config.pool import Pool
from npuci.execute.specs import Control


@dataclass(frozen=True)
class PodSource:
    """Gives out the pods of one pool, for one run."""

    name: str
    pool: Pool
    namespace: Namespace
    nodes: Nodes
    cpu: str
    cache: Path
    low_priority: bool
    suspects: deque[str] = field(default_factory=lambda: deque(maxlen=1))  # the node that last lost a pod

    @contextmanager
    def pods(self, request: PodRequest, control: Control) -> Iterator[list[Pod]]:
        """Wait for the pods, and keep them until leaving."""
        self.nodes.require(request.cards, request.hosts)
        request = replace(request, must_avoid=len(self.nodes.fitting(request.cards, request.avoid)) >= request.hosts)
        claim = Claim(self.low_priority, time.time(), uuid.uuid4().hex[:8], self.name, request.cards, request.hosts)
        manifest = partial(pod_manifest, self.pool, self.cpu, self.cache, request)
        exists = settings_of(self.pool).resource if self.nodes.known else ""
        with self.namespace.started(claim, manifest, exists, self.pool.cards.wait, control) as names:
            yield [Pod(name, self.namespace.api, self.namespace.watch, self.cache) for name in names]
