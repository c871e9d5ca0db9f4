"""Steps as processes of this host. They see only the variables that are passed on purpose."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from npuci.config.pool import Pool
from npuci.execute.cache.footprint import Trace
from npuci.execute.cache.store import key_of
from npuci.execute.environments import third_party
from npuci.execute.environments.base import DEVICE_VARIABLES, DRIVERLESS, Identity, Request, excluding, matching
from npuci.execute.environments.marks import MARK, kill_marked
from npuci.execute.environments.process import Command, Ending, run_process, start_supervisors
from npuci.execute.environments.traces import add_to_trace
from npuci.execute.logs import Log
from npuci.execute.specs import Control

# These can change a result, so they are part of the cache keys.
_TOOLCHAIN_VARIABLES = (
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH"),
    *("CMAKE_PREFIX_PATH", "PYTHONPATH", "ASC_DIR", "ASCEND_*", "ATB_*", "TOOLCHAIN_HOME", "NPUEMU_WARN"),
    *("NPUEMU_CASES", "NPUEMU_SEED", "PYENV_VERSION"),
)
_OTHER_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_*", "TZ", "CCACHE_*", "SSL_CERT_*", "PYENV_*")
_NEVER = ("*TOKEN*", "*SECRET*", "*PASSWORD*", "NPUCI_HUB", "NPUCI_WEBHOOK*", *DEVICE_VARIABLES)
_IDENTITY_LIFE = 60  # seconds; a runner outlives upgrades of its host
CANN_VERSION_FILES = ("version.cfg", "version.info", "*-linux/ascend_toolkit_install.info", "compiler/version.info")


class Host:
    """The environment of steps that have no image."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.in_key: tuple[Path, ...] = ()  # folders that the identity covers, which footprints leave out
        self._known: tuple[float, Identity] | None = None

    @cached_property
    def variables(self) -> dict[str, str]:
        passed = passable((*_TOOLCHAIN_VARIABLES, *_OTHER_VARIABLES, *self.pool.pass_env))
        # `python` is npuci's own, which has pytest; but a host with cards has one that knows torch_npu.
        path = [str(Path(sys.executable).parent), passed.get("PATH", os.defpath)]
        passed["PATH"] = os.pathsep.join(path[::-1] if self.pool.device == "ascend" else path)
        return passed | third_party.variables(self.pool) | self.pool.env

    def identity(self, control: Control) -> Identity:
        return self._identity

    def find_program(self, name: str) -> str:
        return shutil.which(name, path=self.variables["PATH"]) or ""

    def environ(self, request: Request, control: Control) -> dict[str, str]:
        building = self.pool.device == "ascend" and not request.lease
        env = {**(DRIVERLESS if building else {}), **self.base_environ(request, control), **request.variables()}
        if request.card:
            env["ASCEND_RT_VISIBLE_DEVICES"] = ",".join(map(str, request.card.logical_ids))
        if request.python_path:
            own = [env["PYTHONPATH"]] if env.get("PYTHONPATH") else []
            env["PYTHONPATH"] = os.pathsep.join([*map(str, request.python_path), *own])
        return env

    def base_environ(self, request: Request, control: Control) -> Mapping[str, str]:
        return self.variables

    def run(self, request: Request, log: Log, control: Control) -> Ending:
        workspace = request.workspace
        env = self.environ(request, control)
        if request.card:
            request.card.occupy(workspace.mark, "")
        traced = request.trace is not None and os.environ.get("NPUCI_TRACE") != "0"
        command = Command(request.command, workspace.work, env, workspace.mark, request.timeout, traced)
        ending, seen = run_process(command, log, control)
        if request.trace and seen:
            add_to_trace(request.trace, seen, workspace, self.in_key, self.variables["PATH"])
        elif request.trace:
            self._add_all_within_reach(request.trace, request.env)
        return ending

    def _add_all_within_reach(self, trace: Trace, step_variables: Mapping[str, str]) -> None:
        """For a command that could not be traced: the folders of programs and Python code, and what variables name."""
        named = matching(self.variables, ("PATH", *_TOOLCHAIN_VARIABLES, *self.pool.pass_env, *self.pool.env))
        own = excluding(step_variables, ("NPUCI_*", "TMPDIR", "GIT_CEILING_DIRECTORIES"))
        words = {word for value in (*named.values(), *own.values()) for word in re.split(r"[\s:]", value)}
        trace.trees.update(word for word in words if word.startswith("/") and word != "/")
        trace.trees.update(self._python_path())
        trace.programs |= {name: self.find_program(name) for name in _programs_on(self.variables["PATH"])}

    def interact(self, request: Request, control: Control) -> int:
        workspace = request.workspace
        env = {**passable(("TERM",)), **self.environ(request, control), MARK: workspace.mark}
        if request.card:
            request.card.occupy(workspace.mark, "")
        try:
            status = subprocess.call(["/bin/sh", "-c", request.command], cwd=workspace.work, env=env)
        finally:
            kill_marked(f"{workspace.mark}\0")
        return status if status >= 0 else 128 - status

    @property
    def _identity(self) -> Identity:
        if not self._known or time.monotonic() - self._known[0] > _IDENTITY_LIFE:
            start_supervisors()  # a step's command comes next, so the two get ready side by side
            self._known = time.monotonic(), self._identify()
        return self._known[1]

    def _identify(self) -> Identity:
        """Programs and libraries are not part of it. Which of them a step uses is recorded as it runs."""
        cann = cann_version(self.variables)
        settings = matching(self.variables, (*_TOOLCHAIN_VARIABLES, *self.pool.pass_env)) | self.pool.env
        build = key_of(platform.machine(), cann, settings, third_party.variables(self.pool))
        packages = sorted(path.name for folder in self._python_path() for path in Path(folder).glob("*-info"))
        return Identity(build, key_of(build, packages), cann, programs=key_of(_programs_on(self.variables["PATH"])))

    def _python_path(self) -> list[str]:
        """The folders from which the steps' `python` imports."""
        if not (python := self.find_program("python")):
            return []
        ask = [python, "-c", "import sys; print(*sys.path[1:], sep='\\n')"]
        return os.fsdecode(subprocess.run(ask, env=self.variables, capture_output=True).stdout).splitlines()


def passable(patterns: tuple[str, ...]) -> dict[str, str]:
    """npuci's own variables that match, apart from credentials."""
    return excluding(matching(os.environ, patterns), _NEVER)


def version_in(text: str) -> str:
    """The version number in one of CANN's or the driver's version files."""
    found = re.search(r"(?i)version=\[?(?:[\w.]+:)?(\d[\w.-]*)", text)
    return found[1] if found else ""


def cann_version(variables: Mapping[str, str]) -> str:
    if not variables.get("ASCEND_HOME_PATH"):
        return ""
    home = Path(variables["ASCEND_HOME_PATH"])
    for path in (path for pattern in CANN_VERSION_FILES for path in sorted(home.glob(pattern))):
        with suppress(OSError):
            if version := version_in(path.read_text(errors="replace")):
                return version
    return home.resolve().name.removeprefix("cann-")


def _programs_on(search_path: str) -> dict[str, int]:
    """Name -> size, of the first program of each name."""
    programs: dict[str, int] = {}
    for folder in search_path.split(os.pathsep):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    programs.setdefault(entry.name, entry.stat().st_size)
    return programs
