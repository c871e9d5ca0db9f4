"""Talks to the Docker daemon that DOCKER_HOST names, and finds the containers that npuci has made there."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
from docker.errors import APIError, DockerException, NotFound
from requests import RequestException
from urllib3.exceptions import HTTPError

from npuci.errors import InfrastructureError
from npuci.execute.cache.session import SESSIONS_LOCK
from npuci.execute.workspace import Workspace
from npuci.files import locked

OWNER = "npuci.owner"  # `<host>:<cache folder>/work`, where the lock of a live session can be seen
SESSION = "npuci.session"
STEP = "npuci.step"  # the workspace's mark

_REMOVAL = 60  # seconds
_CONNECTIONS = 64


class Daemon:
    """Holds a connection to Docker, and what is known of that daemon."""

    def __init__(self, api: docker.APIClient) -> None:
        self.api = api
        info = api.info()
        self.id = str(info["ID"])
        self.version = str(info["ServerVersion"])
        self.rootless = "name=rootless" in (info.get("SecurityOptions") or ())
        self.enforces_limits = bool(info.get("MemoryLimit") and info.get("PidsLimit"))

    def remove(self, container: str) -> None:
        """Remove the container, and return once it is gone, also if another process is removing it."""
        deadline = time.monotonic() + _REMOVAL
        with reporting(f"remove container {container[:12]}"), suppress(NotFound):
            while True:
                try:
                    return self.api.remove_container(container, force=True, v=True)
                except APIError as error:
                    if error.status_code != 409 or time.monotonic() > deadline:
                        raise
                time.sleep(0.05)

    def remove_step(self, mark: str) -> None:
        for container in self._labelled(STEP, mark):
            self.remove(container)

    def remove_session(self, session: str) -> None:
        for container in self._labelled(SESSION, session):
            self.remove(container)

    def orphans(self, work: Path) -> list[str]:
        """Return the containers of this cache's sessions that are over. Other owners' cannot be judged from here."""
        containers = self._labelled(OWNER, _owner(work))
        return [container for container, session in containers.items() if not _is_alive(work, session)]

    def _labelled(self, label: str, value: str) -> dict[str, str]:
        """Return the session of each container with that label. Docker matches a label's whole value, unlike a name."""
        with reporting("list containers"):
            found = self.api.containers(all=True, filters={"label": f"{label}={value}"})
        return {container["Id"]: container["Labels"].get(SESSION, "") for container in found}


def connect() -> Daemon:
    try:
        return Daemon(docker.from_env(max_pool_size=_CONNECTIONS).api)
    except (DockerException, RequestException) as error:
        address = os.environ.get("DOCKER_HOST") or "its default socket"
        if "Permission denied" in str(error):
            raise InfrastructureError(
                f"This user may not use Docker at {address}. Add it to the 'docker' group, and log in again."
            ) from None
        raise InfrastructureError(
            f"No Docker daemon answers at {address}. Start it (`systemctl start docker`), correct DOCKER_HOST, or "
            "remove the target's 'image' to run on the host."
        ) from None


def labels(workspace: Workspace) -> dict[str, str]:
    session = workspace.session
    return {OWNER: _owner(session.parent), SESSION: session.name, STEP: workspace.mark}


@contextmanager
def reporting(action: str, remedy: str = "Check the daemon's log, and run `npuci doctor`.") -> Iterator[None]:
    try:
        yield
    except (DockerException, RequestException, HTTPError) as error:
        cause = str(getattr(error, "explanation", None) or error).strip().rstrip(".")
        raise InfrastructureError(f"Docker could not {action}: {cause}. {remedy}") from None


def _owner(work: Path) -> str:
    return f"{socket.gethostname()}:{work}"


def _is_alive(work: Path, session: str) -> bool:
    lock = work / f"{session}.lock"
    with locked(work / SESSIONS_LOCK):
        if not lock.exists():
            return False
        with locked(lock, wait=False) as ended:
            return not ended
