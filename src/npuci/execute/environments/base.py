"""Defines the seam between a step and where its command runs: a request goes in, and an ending comes out."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol

from npuci.evidence.coverage_files import RECORDS
from npuci.execute.cache.footprint import Footprint
from npuci.execute.environments.process import Ending
from npuci.execute.logs import Log
from npuci.execute.specs import Control, StepSpec
from npuci.execute.workspace import Workspace
from npuci.placeholders import fill, fill_command
from npuci.results.model import Place

# CANN and Ascend's Docker runtime choose cards and mounts by these, so only a lease may set them.
DEVICE_VARIABLES = ("ASCEND_*VISIBLE_DEVICES", "ASCEND_RUNTIME_*", "ASCEND_VNPU_SPECS", "ASCEND_ALLOW_LINK")
PORTS_PER_CHIP = 33  # HCCL takes up to 32, and PyTorch one
DRIVERLESS = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}  # for builds: `import torch` then leaves the driver alone


@dataclass(frozen=True)
class Access:
    """Lists what a container needs to use a card. Both fields map a path inside it to one of the host."""

    nodes: Mapping[str, Path]
    mounts: Mapping[str, Path]


@dataclass(frozen=True)
class Grant:
    """Tells a step's environment how to reach its card."""

    logical_ids: tuple[int, ...]  # as CANN counts on the host
    first_port: int  # of those that go with the card, and so with no other step of the host
    access: Callable[[], Access]
    occupy: Callable[[str, str], None]
    """Called before anything starts, with the workspace's mark and the id of the Docker daemon, if one is used."""


@dataclass(frozen=True)
class Lease:
    """Stands for the use of one slot, one card, or several cards together."""

    place: Place
    card: Grant | None = None
    parts: tuple[Lease, ...] = ()  # of several cards: each by itself

    @property
    def each_card(self) -> tuple[Lease, ...]:
        return self.parts or (self,)


@dataclass(frozen=True)
class CommandRequest:
    """Asks for a command to be run, and gives its workspace and variables."""

    command: str
    workspace: Workspace
    env: Mapping[str, str]
    timeout: float
    lease: Lease | None = None  # None for what needs no card: a build, a host test, a preparation
    python_path: tuple[Path, ...] = ()  # goes in front of the environment's own
    footprint: Footprint | None = None  # takes what the command can reach outside its workspace

    @classmethod
    def of(cls, spec: StepSpec, workspace: Workspace, output: Path, env: Mapping[str, str]) -> CommandRequest:
        """Make the step's request. `output` is an existing folder of the workspace, for `{junit}` and `{profile}`."""
        paths = {"junit": output / "junit.xml", "profile": output / "profile", "scratch": workspace.scratch}
        values = {**spec.values, **{name: [str(path)] for name, path in paths.items()}}
        standard = {
            "NPUCI_OP": spec.op,
            "NPUCI_ARCH": spec.arch,
            "NPUCI_SOC": spec.soc,
            "NPUCI_NPU_ARCH": spec.npu_arch,
            **({"NPUCI_CARDS": str(spec.cards)} if spec.activity == "test" else {}),
            "TMPDIR": str(workspace.scratch),
            "GIT_CEILING_DIRECTORIES": str(workspace.root),
            **(_for_emulator(spec, workspace) if spec.device == "emulator" else {}),
        }
        own = {name: fill(value, values) for name, value in spec.env.items()}
        own |= {folder.name: str(folder) for folder in workspace.caches.glob("*")}
        command = fill_command(spec.command, values)
        if "\n" in command.strip():
            command = f"set -e; {command}"  # or only its last line would count
        return cls(command, workspace, {**standard, **own, **env}, spec.timeout)

    @property
    def card(self) -> Grant | None:
        return self.lease.card if self.lease else None

    @property
    def ports(self) -> dict[str, str]:
        """Return the variables that move HCCL and PyTorch's rendezvous off the ports that every job would take."""
        if not self.card:
            return {}
        meeting = str(self.card.first_port + PORTS_PER_CHIP - 1)
        return {"HCCL_IF_BASE_PORT": str(self.card.first_port), "MASTER_PORT": meeting, "PET_MASTER_PORT": meeting}

    def variables(self) -> dict[str, str]:
        """Return `env` without what would choose a card, and with a place for CANN's logs."""
        variables = excluding(self.env, DEVICE_VARIABLES)
        if self.card:
            plog_folder(self.workspace).mkdir(exist_ok=True)
            variables["ASCEND_PROCESS_LOG_PATH"] = str(plog_folder(self.workspace))
        return variables


@dataclass(frozen=True)
class Identity:
    """Holds what is known of an environment before a step runs in it."""

    key: str  # a digest, for the cache keys
    toolchain: str  # a digest of that and the software, by which history tells a changed host from a flaky test
    cann: str = ""
    image: str = ""


class Environment(Protocol):
    """Runs commands in one place, such as the host or an image."""

    def identity(self, control: Control) -> Identity:
        """Identify it, quickly after the first call. Raises InfrastructureError if it cannot be used."""

    def run(self, request: CommandRequest, log: Log, control: Control) -> Ending:
        """Run the command. Nothing that it started is left when this returns or raises."""

    def interact(self, request: CommandRequest, control: Control) -> int:
        """Run the command on this process's terminal, without a timeout. Returns the exit status."""


def _for_emulator(spec: StepSpec, workspace: Workspace) -> dict[str, str]:
    """Whatever a step compiles gets probes, and only tests record them."""
    variables = {"NPUCI_EMULATED": "1", "NPUEMU_SOC": spec.soc, "NPUEMU_COVERAGE_ROOT": str(workspace.work)}
    return variables | {"NPUEMU_COVERAGE_DATA": str(workspace.scratch / RECORDS) if spec.activity == "test" else ""}


def plog_folder(workspace: Workspace) -> Path:
    return workspace.root / "plog"


def read_plog(workspace: Workspace) -> str:
    """Return CANN's own logs as one text. Those under debug/, which hold the errors, come first."""
    log, folder = Log(), plog_folder(workspace)
    for path in workspace.find(folder, "**/*"):
        log.note(str(path.relative_to(folder)))
        with path.open("rb") as stream:
            shutil.copyfileobj(stream, log)
    return log.text()


def matching(variables: Mapping[str, str], patterns: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if any(fnmatchcase(name, p) for p in patterns)}


def excluding(variables: Mapping[str, str], patterns: tuple[str, ...]) -> dict[str, str]:
    unwanted = matching(variables, patterns)
    return {name: value for name, value in variables.items() if name not in unwanted}
