"""Finds an image's id by its name, and pulls the image where that is safe."""

from __future__ import annotations

import re
import threading
from concurrent.futures import Future, wait

from docker.errors import DockerException, NotFound

from npuci.errors import InfrastructureError
from npuci.execute.environments.containers.daemon import Daemon, reporting
from npuci.execute.specs import Control
from npuci.results.events import Phase

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def find(daemon: Daemon, name: str, cpu: str) -> str:
    """Return the image's id, or "" if the daemon does not have it."""
    with reporting(f"look up the image '{name}'", "Check the target's 'image'."):
        try:
            image = daemon.api.inspect_image(name)  # type: ignore[no-untyped-call]
        except NotFound:
            return ""
    wanted = ARCHITECTURES.get(cpu, cpu)
    if image["Architecture"] != wanted:
        raise InfrastructureError(
            f"The image '{name}' is for {image['Architecture']}, and the tests run on {wanted} ({cpu}). Get it with "
            f"`docker pull --platform linux/{wanted}`, or build on such a host: set the pool's 'build_pool'."
        )
    return str(image["Id"])


def names_registry(name: str) -> bool:
    """Return whether the name begins with a registry. Anyone could publish any other name on Docker Hub."""
    return bool(re.match(r"(localhost|[^/]*[.:][^/]*)/", name))


def missing(name: str) -> str:
    return (
        f"Docker does not have the image '{name}'. Build it with `npuci images`, or get it with `docker pull`. "
        "npuci itself pulls only an image whose name begins with a registry."
    )


def pull(daemon: Daemon, name: str, cpu: str, control: Control) -> None:
    """Pull the image, in a thread that can be left behind, since a registry may stay silent for minutes."""
    done: Future[None] = Future()

    def download() -> None:
        remedy = "Check its name, the network and `docker login`, or load it with `docker load`."
        try:
            with reporting(f"pull '{name}'", remedy):
                platform = f"linux/{ARCHITECTURES.get(cpu, cpu)}"
                for event in daemon.api.pull(name, platform=platform, stream=True, decode=True):
                    control.check()
                    if "error" in event:
                        raise DockerException(event["error"])
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    control.say(Phase.PREPARING, f"pulling {name}")
    threading.Thread(target=download, daemon=True).start()
    while not wait([done], 0.1).done:
        control.check()
    done.result()
