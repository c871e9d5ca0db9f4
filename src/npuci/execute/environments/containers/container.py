"""Runs each command in a container of its own, which is removed however the command ends."""

from __future__ import annotations

import glob
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from docker.utils.socket import SocketError, frames_iter

from npuci.config.pool import Pool
from npuci.errors import InfrastructureError
from npuci.execute.cache.stamps import Stamps
from npuci.execute.cache.store import Store, key_of
from npuci.execute.environments.base import CommandRequest, Identity
from npuci.execute.environments.containers import accounts, images, script
from npuci.execute.environments.containers.daemon import Daemon, connect, reporting
from npuci.execute.environments.containers.options import options, pool_mounts, pool_variables
from npuci.execute.environments.host import passable, version_in
from npuci.execute.environments.marks import HAS_CONTAINERS
from npuci.execute.environments.process import Ending
from npuci.execute.logs import Log, excerpt
from npuci.execute.specs import Control
from npuci.execute.workspace import fresh_workspace

_TICK = 0.05
_FAILURE_STANDS = 30  # seconds, so that the jobs that waited for one pull do not each repeat it
_KILLED = 137


class Container:
    """Runs steps in one image. `open_session` gives it a folder for a workspace of its own."""

    def __init__(
        self, pool: Pool, image: str, cpu: str, store: Store, open_session: Callable[[], AbstractContextManager[Path]]
    ) -> None:
        self._open_session = open_session
        self._pool = pool
        self._image = image
        self._cpu = cpu
        self._store = store
        self._lock = threading.Lock()
        self._connected: Daemon | None = None
        self._failed_pull = (-float("inf"), "")
        self._step = threading.local()  # a step runs the image that is in its key, even if the tag moves meanwhile

    def identity(self, control: Control) -> Identity:
        while not self._lock.acquire(timeout=_TICK):
            control.check()
        try:
            self._step.image = image = self._find(control)
            cann, self._step.accounts = self._examine(image, control)
        finally:
            self._lock.release()
        settings = self._pool.container
        key = key_of(image, pool_variables(self._pool), settings.setup, settings.mounts)
        return Identity(key, key, cann, image)

    def run(self, request: CommandRequest, log: Log, control: Control) -> Ending:
        control.check()
        if request.footprint:
            read_only = [glob.escape(mount["Source"]) for mount in pool_mounts(self._pool) if mount["ReadOnly"]]
            request.footprint.add(read_only, Stamps.of_session(request.workspace.session))
        api = self._daemon.api
        with self._created(request, interactive=False) as container, self._attached(container, log) as reader:
            api.start(container)
            deadline = time.monotonic() + request.timeout
            while reader.is_alive() and time.monotonic() < deadline:
                control.check()
                reader.join(_TICK)
            if reader.is_alive():
                self._daemon.remove(container)
                return Ending(_KILLED, timed_out=True)
            status = int(api.wait(container, timeout=60)["StatusCode"])
            out_of_memory = status and api.inspect_container(container)["State"]["OOMKilled"]
        if status and not out_of_memory:
            self._check_ran(request.workspace.root, excerpt(log.text()) or f"exit status {status}")
        if out_of_memory or status == _KILLED:  # Docker may hear of the kernel's kill late, or never
            cause = "ran out of memory" if out_of_memory else "was killed, perhaps for lack of memory"
            limit = self._pool.container.memory.human_readable()
            log.note(f"error: the step {cause}. The pool's 'container.memory' is {limit}.")
        return Ending(status)

    def interact(self, request: CommandRequest, control: Control) -> int:
        client = shutil.which("docker")
        if not client:
            raise InfrastructureError("A shell in a container needs the `docker` command. Install Docker's client.")
        with self._created(request, interactive=True) as container:
            return subprocess.call([client, "start", "--attach", "--interactive", container])

    @property
    def _daemon(self) -> Daemon:
        """Return the connection to Docker. Its first use clears up after runs that were killed."""
        if not self._connected:
            daemon = connect()
            for container in daemon.orphans(self._store.folder / "work"):
                daemon.remove(container)
            self._connected = daemon
        return self._connected

    def _check_ran(self, root: Path, output: str) -> None:
        """Raise unless the command both began and ended, since only then is the exit status the step's."""
        if not (root / script.STARTED).exists():
            raise InfrastructureError(
                f"The image '{self._image}' could not start a step: {output}\n"
                "It needs /bin/sh, a CPU that can run it, and scripts under the pool's 'container.setup' that work."
            )
        if not (root / script.ENDED).exists():
            raise InfrastructureError(
                "The step's container was stopped before its command ended, as happens when Docker restarts. Run again."
            )

    def _find(self, control: Control) -> str:
        daemon = self._daemon
        if image := images.find(daemon, self._image, self._cpu):
            return image
        if not images.names_registry(self._image):
            raise InfrastructureError(images.missing(self._image))
        failed_at, failure = self._failed_pull
        if time.monotonic() - failed_at < _FAILURE_STANDS:
            raise InfrastructureError(failure)
        try:
            images.pull(daemon, self._image, self._cpu, control)
        except InfrastructureError as error:
            self._failed_pull = time.monotonic(), str(error)
            raise
        return images.find(daemon, self._image, self._cpu)

    def _examine(self, image: str, control: Control) -> tuple[str, dict[str, str]]:
        """Return the image's version of CANN and its account files. Asking also shows that it can run a step."""
        key = key_of("cann version and accounts", image, self._pool.container.setup)
        if (known := self._store.recall(key)) is not None:
            version, files = json.loads(known)
            return version, files
        log, self._step.accounts = Log(), {}
        with self._open_session() as folder, fresh_workspace(folder) as workspace:
            command = accounts.COPY_FILES + script.PRINT_CANN_VERSION
            if self.run(CommandRequest(command, workspace, {}, 120), log, control).status:
                return version_in(log.text()), {}
            files = {name: (workspace.work / name).read_text("utf-8", "replace") for name in accounts.FILES}
        version = version_in(log.text())
        self._store.remember(key, json.dumps([version, files]).encode())
        return version, files

    @contextmanager
    def _created(self, request: CommandRequest, *, interactive: bool) -> Iterator[str]:
        daemon = self._daemon
        settings = options(daemon, self._pool, request, self._step.accounts)
        if tty := interactive and sys.stdin.isatty() and sys.stdout.isatty():
            settings["environment"] |= passable(("TERM",))
        for name in (script.STARTED, script.ENDED):
            (request.workspace.root / name).unlink(missing_ok=True)
        command = script.arguments(request, self._pool.container.setup, guarded=not interactive)
        (request.workspace.session / HAS_CONTAINERS).touch()
        if request.card:
            request.card.occupy(request.workspace.mark, daemon.id)
        with reporting(f"run a container of '{self._image}'"):
            try:
                yield daemon.api.create_container(self._step.image, command, tty=tty, **settings)["Id"]
            finally:
                daemon.remove_step(request.workspace.mark)  # by label, in case its id never arrived

    @contextmanager
    def _attached(self, container: str, log: Log) -> Iterator[threading.Thread]:
        """Yields the thread that copies the output. It ends when the container does."""
        streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
        connection: Any = self._daemon.api.attach_socket(container, streams)

        def copy() -> None:
            with suppress(OSError, SocketError):
                for _, data in frames_iter(connection, tty=False):  # type: ignore[no-untyped-call]
                    log.write(data)

        reader = threading.Thread(target=copy, daemon=True)
        reader.start()
        try:
            yield reader
        finally:
            with suppress(OSError), socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as end:
                end.shutdown(socket.SHUT_RDWR)
            reader.join()
            connection._response.close()  # the SDK leaves the connection's owner there for the caller to close
