"""A pool on this host: its device and the environments of its steps."""

from __future__ import annotations

import os
import platform
import sys
import threading
from functools import partial

from npuci.config.pool import Pool
from npuci.errors import InfrastructureError
from npuci.execute.cache.session import session
from npuci.execute.cache.store import Store
from npuci.execute.device import Cpu, Device
from npuci.execute.environments.base import Environment
from npuci.execute.environments.emulator import EmulatedHost
from npuci.execute.environments.host import Host
from npuci.execute.specs import StepSpec
from npuci.kinds import KINDS
from npuci.kinds.base import Prerequisite


class LocalPool:
    """Opens a pool's device and environments on first use, and keeps them for its later steps."""

    def __init__(self, name: str, pool: Pool, store: Store) -> None:
        self.name = name
        self.pool = pool
        self.store = store
        self._environments: dict[tuple[str, str, bool], Environment] = {}
        self._device: Device | None = None
        self._lock = threading.Lock()

    @property
    def device(self) -> Device:
        """The pool's device. It is looked for on first use, since a host that only builds has no card."""
        with self._lock:
            self._device = self._device or self._open_device()
            return self._device

    def environment(self, spec: StepSpec) -> Environment:
        return self.environment_for(spec.image, spec.cpu, torch=Prerequisite.TORCH in KINDS[spec.kind].prerequisites)

    def environment_for(self, image: str, cpu: str = "", *, torch: bool = False) -> Environment:
        key = image, cpu or platform.machine(), torch and not image
        with self._lock:
            if key not in self._environments:
                self._environments[key] = self._open_environment(*key)
            return self._environments[key]

    def _open_device(self) -> Device:
        if self.pool.device == "ascend":
            from npuci.execute.cards.ascend import Ascend

            return Ascend(self.name, self.pool, self.store)
        return Cpu(self.name, self.pool)

    def _open_environment(self, image: str, cpu: str, torch: bool) -> Environment:
        if image:
            from npuci.execute.environments.containers.container import Container

            return Container(self.pool, image, cpu, self.store, partial(session, self.store, sys.maxsize))
        return EmulatedHost(self.pool, torch=torch) if self.pool.device == "emulator" else Host(self.pool)


def effective_pool(pool: Pool) -> Pool:
    """The pool as this host serves it: the emulator, if it may fall back and the host has no card at all."""
    if not pool.fallback:
        return pool
    from npuci.execute.cards.smi import has_cards

    return pool if has_cards() else pool.stand_in()


def has_cann(pool: Pool, image: str) -> bool:
    """Whether this host can build with CANN: in the image, or without one by its own installation."""
    if not image:
        return bool(pool.env.get("ASCEND_HOME_PATH") or os.environ.get("ASCEND_HOME_PATH"))
    from npuci.execute.environments.containers import daemon, images

    try:
        docker = daemon.connect()
        return images.names_registry(image) or bool(images.find(docker, image, pool.cpu or platform.machine()))
    except InfrastructureError:
        return False
