"""Runs steps on the host, with the emulator's toolchain in place of CANN's."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from npuci.config.load import cache_folder
from npuci.config.pool import Pool
from npuci.errors import InfrastructureError
from npuci.execute.cache.store import key_of
from npuci.execute.environments.base import CommandRequest, Identity
from npuci.execute.environments.host import Host
from npuci.execute.specs import Control
from npuci.execute.workspace import Workspace
from npuci.results.events import Phase

if TYPE_CHECKING:
    from npuemu.toolchain import Toolchain

_WARNINGS = "npuemu-warnings.txt"
_MOST_WARNING_TEXT = 1 << 16
_ANY_WORKSPACE = re.compile(r"(?<!\S)/[^:\n]*/[0-9a-f]{6,10}/work/")  # a kernel names its file as its build saw it


class EmulatedHost(Host):
    """Runs commands on the host, with the emulator's toolchain in place of CANN's."""

    def __init__(self, pool: Pool, *, torch: bool) -> None:
        super().__init__(pool)
        self.toolchain_folders = (_toolchains_folder(),)
        self._torch = torch
        self._toolchain: Toolchain | None = None
        self._lock = threading.Lock()

    def identity(self, control: Control) -> Identity:
        return self._emulated_identity

    def with_toolchain(self, variables: dict[str, str], request: CommandRequest, control: Control) -> dict[str, str]:
        """Add the toolchain's variables. It is set up only once a step really runs."""
        with self._lock:
            control.check()
            self._toolchain = self._toolchain or prepare(
                torch=self._torch, announce=partial(control.say, Phase.PREPARING)
            )
        variables = {**variables, "NPUEMU_WARNINGS": str(request.workspace.scratch / _WARNINGS)}
        return self._toolchain.environment(variables, soc=request.env.get("NPUCI_SOC"))

    @cached_property
    def _emulated_identity(self) -> Identity:
        from npuemu import toolchain

        if self._torch and not has_torch():
            raise InfrastructureError("Emulating torch extensions needs torch. Install npuci's 'emulator' extra.")
        try:
            emulator = toolchain.identity(torch=self._torch)
        except toolchain.SetupError as error:
            raise InfrastructureError(str(error)) from None
        host = self._identity
        return Identity(key_of(host.key, emulator), key_of(host.toolchain, emulator))


def has_torch() -> bool:
    return find_spec("torch") is not None


def prepare(*, torch: bool, announce: Callable[[str], None]) -> Toolchain:
    from npuemu import toolchain

    try:
        return toolchain.prepare(_toolchains_folder(), torch=torch, announce=announce)
    except toolchain.SetupError as error:
        raise InfrastructureError(str(error)) from None


def _toolchains_folder() -> Path:
    return Path(os.environ.get("NPUEMU_CACHE") or cache_folder() / "emulator").absolute()


def gap_in(output: str) -> str:
    """Return a line that names what the emulator lacks, if the output shows that a command failed for it."""
    from npuemu import gaps

    return gaps.find(output)


def is_unsupported(text: str) -> bool:
    from npuemu import UNSUPPORTED

    return UNSUPPORTED in text


def warnings_of(workspace: Workspace) -> tuple[str, ...]:
    """Return what the emulator's checks warned of. A test runner hides that where the test passes."""
    lines = []
    for path in workspace.find(workspace.scratch, _WARNINGS):
        with path.open(encoding="utf-8", errors="replace") as stream:
            lines += _ANY_WORKSPACE.sub("", stream.read(_MOST_WARNING_TEXT)).splitlines()
    return tuple(dict.fromkeys(lines))
