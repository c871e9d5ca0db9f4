"""Runs a step's commands in pods of one image."""

from __future__ import annotations

import re
import shlex
import threading
from dataclasses import dataclass, replace

from npuci.cluster.manifest import PodRequest, settings_of
from npuci.cluster.pod import KILLED, Pod
from npuci.cluster.source import PodSource
from npuci.cluster.states import PodLostError, container_of
from npuci.errors import InfrastructureError, UsageError
from npuci.execute.cache.store import key_of
from npuci.execute.environments.base import DEVICE_VARIABLES, DRIVERLESS, CommandRequest, Identity, Lease, excluding
from npuci.execute.environments.containers import script
from npuci.execute.environments.containers.options import compilers
from npuci.execute.environments.host import EMULATOR_VARIABLES, passable, version_in
from npuci.execute.environments.process import Ending
from npuci.execute.logs import Log, excerpt
from npuci.execute.specs import Control

_TICK = 0.05


@dataclass(frozen=True, kw_only=True)
class PodLease(Lease):
    """Stands for the use of one pod, with its cards."""

    pod: Pod
    for_tests: bool  # which make no artifacts, so that only their results need come back


class PodEnvironment:
    """Runs a command in the pod of its lease, or else in a pod of its own that has no card."""

    def __init__(self, source: PodSource, image: str) -> None:
        self.image = image  # by its digest once that is known, so that a step runs what is in its key
        self._source = source
        self._lock = threading.Lock()
        self._identity: Identity | None = None
        self._failure = ""
        pool = source.pool
        self._variables = excluding(passable((*EMULATOR_VARIABLES, *pool.pass_env)) | pool.env, DEVICE_VARIABLES)

    def identity(self, control: Control) -> Identity:
        while not self._lock.acquire(timeout=_TICK):
            control.check()
        try:
            if self._failure:  # it stands for the run, or each of its steps would wait as long for the same answer
                raise InfrastructureError(self._failure)
            self._identity = self._identity or self._examine(control)
            return self._identity
        except InfrastructureError as error:
            self._failure = str(error)
            raise
        finally:
            self._lock.release()

    def run(self, request: CommandRequest, log: Log, control: Control) -> Ending:
        if isinstance(request.lease, PodLease):
            return self._run_in(request.lease.pod, request, log, control)
        with self._source.pods(PodRequest(self.image, avoid=tuple(self._source.suspects)), control) as (pod,):
            return self._run_in(pod, request, log, control)

    def interact(self, request: CommandRequest, control: Control) -> int:
        raise UsageError("npuci opens no shell in a pod. Use a pool on this host.")

    def _examine(self, control: Control) -> Identity:
        """Start a pod of the image, since only a node can say which image its name stands for."""
        pool, avoid = self._source.pool, list[str]()
        while True:
            try:
                with self._source.pods(PodRequest(self.image, avoid=tuple(avoid)), control) as (pod,):
                    image = container_of(pod.document)["imageID"]
                    asking = script.in_best_shell([*script.sourcing(pool.container.setup), script.PRINT_CANN_VERSION])
                    said = pod.ask(f"tar --help >/dev/null 2>&1; echo $?; /bin/sh {shlex.join(asking)}", control)
                break
            except PodLostError as error:
                avoid += filter(None, [error.node])
                if len(avoid) > pool.cards.retries or not error.node:
                    raise InfrastructureError(
                        f"The cluster cannot run the image '{self.image}'. {error}\n"
                        "Check its name, that the nodes have it or may pull it, and that it has /bin/sh."
                    ) from None
        if said.startswith("127"):
            raise InfrastructureError(f"The image '{self.image}' has no tar, which a step's files need. Add it.")
        # Nodes that loaded an image from a file know no digest under which its name could be pulled.
        if image.partition("@")[0].endswith(re.sub(r":[^/]*$", "", self.image)):
            self.image = image
        digest = image.rpartition("@")[2]
        key = key_of(digest, self._variables, pool.container.setup, settings_of(pool).pod)
        return Identity(key, key, version_in(said), digest)

    def _run_in(self, pod: Pod, request: CommandRequest, log: Log, control: Control) -> Ending:
        if not container_of(pod.document)["imageID"].endswith(self.identity(control).image):
            raise PodLostError(pod.node, f"that node has another image named '{self.image}'. Name it by its digest")
        settings, root = self._source.pool.container, request.workspace.root
        (root / script.STARTED).unlink(missing_ok=True)
        whole = not (isinstance(request.lease, PodLease) and request.lease.for_tests)
        ending = pod.run(self._script(pod, request), root, request.timeout, log, control, whole=whole)
        if not ending or (ending.status == KILLED and not ending.timed_out and not pod.stop.is_set()):
            cause = "was killed, perhaps for lack of memory" if ending else "ran out of memory"
            log.note(f"error: the step {cause}. The pool's 'container.memory' is {settings.memory.human_readable()}.")
        elif ending.status != KILLED and not (root / script.STARTED).exists():
            raise InfrastructureError(
                f"The image '{self.image}' could not start a step: {excerpt(log.text()) or ending.describe(0)}\n"
                "It needs scripts under the pool's 'container.setup' that work."
            )
        return ending or Ending(KILLED)

    def _script(self, pod: Pod, request: CommandRequest) -> str:
        """Write what the pod runs. Variables go here and not into the pod's object, which many may read."""
        settings = self._source.pool.container
        variables = {
            "HOME": str(request.workspace.home),
            **dict.fromkeys(("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"), str(compilers(settings, cores=None))),
            **({} if request.lease else DRIVERLESS),
            **request.ports,
            **self._variables,
        }
        request = replace(request, env={**request.env, **pod.variables})
        arguments = script.arguments(request, settings.setup, guarded=False)
        return "\n".join([*script.exports(variables), f"exec /bin/sh {shlex.join(arguments)}\n"])
