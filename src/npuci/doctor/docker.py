"""Checks Docker and the images."""

from __future__ import annotations

import platform
from collections.abc import Sequence

from npuci.config.pipeline import Target
from npuci.doctor.checkup import Checkup
from npuci.errors import InfrastructureError
from npuci.execute.cache.store import Store
from npuci.execute.environments.containers import images
from npuci.execute.environments.containers.daemon import Daemon, connect
from npuci.execute.environments.containers.options import pool_mounts
from npuci.execute.local_pool import LocalPool
from npuci.execute.specs import Control
from npuci.report.text import plural


def check_images(checkup: Checkup, targets: Sequence[tuple[Target, LocalPool]], store: Store) -> set[str]:
    """Returns the images that can be used. None is pulled."""
    needed = [(target.image, site) for target, site in targets if target.image]
    usable: set[str] = set()
    if not needed:
        checkup.add("docker", "skipped", "No job runs in a container on this host.")
        return usable
    with checkup.checking("docker"):
        daemon = connect()
        checkup.add("docker", "ok", f"Docker {daemon.version}")
        if not daemon.enforces_limits:
            checkup.add("docker", "warning", "It cannot limit memory or processes. Enable those cgroup controllers.")
        if orphans := daemon.orphans(store.folder / "work"):
            for container in orphans:
                daemon.remove(container)
            checkup.add("docker", "ok", f"Removed {plural(len(orphans), 'container')} of runs that were killed.")
        for image, site in needed:
            with checkup.checking(f"image {image}"):
                if _check_image(checkup, daemon, image, site):
                    usable.add(image)
    return usable


def _check_image(checkup: Checkup, daemon: Daemon, image: str, site: LocalPool) -> bool:
    list(pool_mounts(site.pool))
    if images.find(daemon, image, platform.machine()):
        identity = site.environment_for(image).identity(Control())
        cann = f"CANN {identity.cann}" if identity.cann else "no CANN found in it"
        checkup.add(f"image {image}", "ok", f"{identity.image[:19]}, {cann}")
        return True
    if not images.names_registry(image):
        raise InfrastructureError(images.missing(image))
    checkup.add(f"image {image}", "warning", "The first job will pull it. To do that now, use `docker pull`.")
    return False
