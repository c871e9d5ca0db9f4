"""Runs steps as processes of this host. They see only the variables that are passed on purpose."""

from __future__ import annotations

import glob
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from npuci.config.pool import Pool
from npuci.execute.cache.footprint import Footprint
from npuci.execute.cache.stamps import Stamps
from npuci.execute.cache.store import key_of
from npuci.execute.environments import third_party
from npuci.execute.environments.base import DEVICE_VARIABLES, DRIVERLESS, CommandRequest, Identity, excluding, matching
from npuci.execute.environments.marks import MARK, kill_marked
from npuci.execute.environments.process import Ending, RunProcess, run_process, start_supervisors
from npuci.execute.environments.python import HostPython, opened_from
from npuci.execute.environments.reach import SYSTEM, HostReach
from npuci.execute.environments.search_path import SearchPath
from npuci.execute.logs import Log
from npuci.execute.specs import Control
from npuci.execute.workspace import Workspace

EMULATOR_VARIABLES = tuple(f"NPUEMU_{name}" for name in ("WARN", "FAIL", "CASES", "SEED", "CORES", "DETERMINISTIC"))
# These can change a result, so they are part of the cache keys.
_TOOLCHAIN_VARIABLES = (
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH"),
    *("CMAKE_PREFIX_PATH", "PYTHONPATH", "ASC_DIR", "ASCEND_*", "ATB_*", "TOOLCHAIN_HOME"),
    *(*EMULATOR_VARIABLES, "PYENV_VERSION", "PATH", "LANG", "LC_*", "TZ"),
)
_OTHER_VARIABLES = ("HOME", "USER", "LOGNAME", "CCACHE_*", "SSL_CERT_*", "PYENV_*")
# Their folders change with every step.
_WRITTEN_TO = ("*CACHE*", "ASCEND_PROCESS_LOG_PATH", "ASCEND_WORK_PATH", "NPUEMU_COVERAGE_*", "NPUEMU_EXPLORE")
_NEVER = ("*TOKEN*", "*SECRET*", "*PASSWORD*", "NPUCI_HUB", "NPUCI_WEBHOOK*", *DEVICE_VARIABLES)
_VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"
_OWN_FOLDERS = ("ASCEND_CACHE_PATH", "ASCEND_WORK_PATH")  # CANN keeps compiled kernels there, if they are set
_VENV = "venv"  # in the workspace
_IDENTITY_LIFE = 60  # seconds; a runner outlives upgrades of its host
CANN_VERSION_FILES = ("version.cfg", "version.info", "*-linux/ascend_toolkit_install.info", "compiler/version.info")


class Host:
    """Runs the steps that have no image."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.toolchain_folders: tuple[Path, ...] = ()  # those that the identity covers
        self._python: HostPython | None = None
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

    def environ(self, request: CommandRequest, control: Control) -> dict[str, str]:
        building = self.pool.device == "ascend" and not request.lease
        base = self.with_toolchain(self.variables | self._own_folders(request.workspace), request, control)
        env = {**(DRIVERLESS if building else {}), **request.ports, **base, **request.variables()}
        env |= matching(os.environ, (_VISIBLE,))  # a step without a lease keeps to npuci's share too
        if request.card:
            env[_VISIBLE] = ",".join(map(str, request.card.logical_ids))
        if request.python_path:
            own = [env["PYTHONPATH"]] if env.get("PYTHONPATH") else []
            env["PYTHONPATH"] = os.pathsep.join([*map(str, request.python_path), *own])
        return env | {MARK: request.workspace.mark}

    def with_toolchain(self, variables: dict[str, str], request: CommandRequest, control: Control) -> dict[str, str]:
        return variables

    def run(self, request: CommandRequest, log: Log, control: Control, by: RunProcess = run_process) -> Ending:
        env = self.environ(request, control)
        if request.footprint:
            self._record_reach(request, request.footprint, env.get("HOME", ""))
        if request.card:
            request.card.occupy(request.workspace.mark, "")
        began = time.time_ns()
        ending = by(request.command, request.workspace.work, env, request.timeout, log, control)
        if request.footprint:
            self._record_opened(request.workspace, request.footprint, env, began)
        return ending

    def interact(self, request: CommandRequest, control: Control) -> int:
        workspace = request.workspace
        env = passable(("TERM",)) | self.environ(request, control)
        if request.card:
            request.card.occupy(workspace.mark, "")
        try:
            status = subprocess.call(["/bin/sh", "-c", request.command], cwd=workspace.work, env=env)
        finally:
            kill_marked(f"{workspace.mark}\0")
        return status if status >= 0 else 128 - status

    def _own_folders(self, workspace: Workspace) -> dict[str, str]:
        """Make the step's home and Python environment, and return their variables. The pool may share the host's."""
        env = self.variables
        own = {name: str(workspace.home) for name in _OWN_FOLDERS if name in env and not self._shares(name)}
        if not self._shares("HOME"):
            own["HOME"] = str(workspace.home)
            cann = Path(env.get("HOME", "/"), "Ascend")  # where CANN installs itself for any user but root
            if not (self._python and self._python.has_user_site):  # programs of other Pythons keep their packages
                own["PYTHONUSERBASE"] = env.get("PYTHONUSERBASE", str(cann.with_name(".local")))
            with suppress(OSError):
                (workspace.home / cann.name).symlink_to(cann.resolve(strict=True))
        if self._python and not self._shares("VIRTUAL_ENV"):
            self._python.extend(folder := workspace.root / _VENV)
            own |= {"VIRTUAL_ENV": str(folder), "PATH": f"{folder}/bin{os.pathsep}{env['PATH']}"}
        return own

    def _shares(self, variable: str) -> bool:
        return variable in self.pool.env or variable in self.pool.pass_env

    def _record_reach(self, request: CommandRequest, footprint: Footprint, home: str) -> None:
        """Add to the footprint all that the command could use outside its workspace."""
        workspace = request.workspace
        if not (reach := footprint.reaches.get(workspace.root)):
            variables = self._settings | dict(request.env) | {"HOME": home}
            in_key = (workspace.session.parents[1], *self.toolchain_folders)  # artifacts name where they were built
            reach = footprint.reaches[workspace.root] = HostReach(
                excluding(variables, _WRITTEN_TO), workspace.root, in_key
            )
            reach.search_files(workspace.work)
        reach.search_command(request.command)
        python_path = map(glob.escape, self._python.path if self._python else ())
        footprint.add([*SYSTEM, *python_path, *reach.patterns], Stamps.of_session(workspace.session))

    def _record_opened(self, workspace: Workspace, footprint: Footprint, env: Mapping[str, str], began: int) -> None:
        """Add what the command's Python has read by a path that no text shows, apart from its caches."""
        caches = tuple(f"{folder.rstrip('/')}/" for folder in matching(env, _WRITTEN_TO).values() if folder)
        paths = (path for path in opened_from(workspace.root / _VENV) if not path.startswith(caches))
        outside = filter(footprint.reaches[workspace.root].is_outside, paths)
        footprint.add(map(glob.escape, outside), Stamps.of_session(workspace.session), began)

    @property
    def _settings(self) -> dict[str, str]:
        """Return the variables that can change a result."""
        names = (*_TOOLCHAIN_VARIABLES, *self.pool.pass_env, third_party.VARIABLE)
        return matching(self.variables, names) | self.pool.env

    @property
    def _identity(self) -> Identity:
        if not self._known or time.monotonic() - self._known[0] > _IDENTITY_LIFE:
            start_supervisors()  # a step's command comes next, so the two get ready side by side
            self._known = time.monotonic(), self._identify()
        return self._known[1]

    def _identify(self) -> Identity:
        """Identify the host by its settings. Its programs and libraries are in each step's footprint."""
        cann = cann_version(self.variables)
        key = key_of(platform.machine(), cann, self._settings, self.pool.pass_env)
        search_path = SearchPath(self.variables["PATH"])
        with ThreadPoolExecutor(1) as pool:  # the programs are listed while Python starts
            finding = pool.submit(HostPython.find, search_path, self.variables)
            sizes = {name: program.size for name, program in search_path.programs.items()}
        self._python = python = finding.result()
        packages = sorted(path.name for site in (python.sites if python else ()) for path in Path(site).glob("*-info"))
        return Identity(key, key_of(key, packages, sizes), cann)


def passable(patterns: tuple[str, ...]) -> dict[str, str]:
    """Return npuci's own variables that match, apart from credentials."""
    return excluding(matching(os.environ, patterns), _NEVER)


def version_in(text: str) -> str:
    """Return the version number in one of CANN's or the driver's version files."""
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
