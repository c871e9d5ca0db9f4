"""Starts a test step's own command while its build runs, so that its imports are done when the tests begin.

The command starts in the step's workspace while that is still empty, and `preload` holds it there.
"""

from __future__ import annotations

import re
import shutil
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from npuci.errors import NpuciError
from npuci.execute.cache.footprint import Footprint
from npuci.execute.cache.store import Store
from npuci.execute.device import cpu_count
from npuci.execute.environments.base import CommandRequest, Identity
from npuci.execute.environments.host import Host
from npuci.execute.environments.process import Ending, Supervised, run_process
from npuci.execute.lasting import lend_caches
from npuci.execute.local_pool import LocalPool
from npuci.execute.logs import Log
from npuci.execute.specs import Control, TestSpec
from npuci.execute.testing import preload
from npuci.execute.testing.evidence import FIRST_OUTPUT, TestRunner
from npuci.execute.workspace import Workspace, fresh_workspace
from npuci.files import locked
from npuci.placeholders import OF_STEP, fill_command
from npuci.repo.patterns import is_within

_MODULE = "_npuci_preload"  # the name under which npuci's pytest plugin looks for it
# Its words mean the same to the shell in an empty folder as in a full one.
_PLAIN_PYTEST = re.compile(r"""(?:python3? +-m +)?pytest(?: +(?:[\w@%+=:,./-]|'[^']*'|"[^"$`\\]*")+)*\s*""")
_IMPORTS_TORCH = re.compile(rb"(?m)^(?:import(?: [\w. ]+,)*|from) torch")
_SPARE_CORES = threading.Semaphore(cpu_count() // 2)  # each head start goes with a build


class FalseStartError(Exception):
    """The process that started early could not stand in for a new one. No test has run in it."""


@dataclass(frozen=True)
class WaitingTests:
    """Stands in for the host in a test step, and answers its first request with the process that is waiting."""

    host: Host
    workspace: Workspace
    process: Supervised
    hold: ExitStack  # closing it lets the process go on

    def identity(self, control: Control) -> Identity:
        return self.host.identity(control)

    def interact(self, request: CommandRequest, control: Control) -> int:
        return self.host.interact(request, control)

    def run(self, request: CommandRequest, log: Log, control: Control) -> Ending:
        """Run the command. Raises FalseStartError, after which the workspace is of no more use."""
        return self.host.run(request, log, control, run_process if self.process.has_ended else self._go_on)

    def _go_on(
        self, command: str, _cwd: Path, env: Mapping[str, str], timeout: float, log: Log, control: Control
    ) -> Ending:
        if (command, env) != (self.process.command, self.process.env):
            raise FalseStartError
        control.check()
        self.hold.close()
        ending = self.process.finish(timeout, log, control)
        if not ending.timed_out and not (self.workspace.root / preload.ACCEPTED).exists():
            raise FalseStartError
        return ending


class HeadStart:
    """Joins a build to the tests that follow it. The build's step begins it, and the tests' step takes what it made."""

    def __init__(self, spec: TestSpec) -> None:
        self._spec = spec
        self._starting: threading.Thread | None = None
        self._waiting: WaitingTests | None = None
        self._held = ExitStack()

    @staticmethod
    def suits(spec: TestSpec) -> bool:
        """Tell whether the step is one plain call of pytest, for which all is known before it has a slot."""
        if spec.image or spec.device == "ascend" or spec.prepare or spec.comparison or spec.exploration:
            return False
        # Such a variable may name a file of the workspace, which Python or torch would read as they load.
        if any(name.startswith("LD_") or re.search(r"/|\{\w+\}", value) for name, value in spec.env.items()):
            return False
        command = fill_command(spec.command, spec.values | {name: [name] for name in OF_STEP})
        return bool(_PLAIN_PYTEST.fullmatch(command))

    @property
    def is_begun(self) -> bool:
        return self._starting is not None

    def begin(self, pool: LocalPool, session: Path, control: Control) -> None:
        """Start the tests' process in the background, unless this host has its share of such."""
        if not self.is_begun and _SPARE_CORES.acquire(blocking=False):
            self._held.callback(_SPARE_CORES.release)
            self._starting = threading.Thread(target=self._start, args=(pool, session, control))
            self._starting.start()

    def take(self) -> WaitingTests | None:
        """Return the tests' process, if it could be started. Only the first caller gets it."""
        if self._starting:
            self._starting.join()
        waiting, self._waiting = self._waiting, None
        return waiting

    def close(self) -> None:
        """End the process, if it is still there, and delete its workspace."""
        self.take()
        self._held.close()

    def _start(self, pool: LocalPool, session: Path, control: Control) -> None:
        with suppress(NpuciError, OSError):  # the step will meet the same fault, and report it
            host = pool.environment(self._spec)
            if isinstance(host, Host):
                self._waiting = self._start_on(host, pool, session, control)
        if not self._waiting:
            self._held.close()

    def _start_on(self, host: Host, pool: LocalPool, session: Path, control: Control) -> WaitingTests | None:
        workspace = self._held.enter_context(fresh_workspace(session))
        lend_caches(self._spec, pool.pool, pool.store, workspace)
        runner = TestRunner(self._spec, workspace, host, None, {}, (), Footprint(), control)
        request = runner.request_of_tests(workspace.root / FIRST_OUTPUT)
        host.identity(control)
        env = host.environ(request, control)
        program = shutil.which(request.command.split()[0], path=env["PATH"])
        if not program or not Path(program).is_relative_to(workspace.root):  # no Python of the step's own
            return None
        (packages,) = Path(program).parents[1].glob("lib/python*/site-packages")
        shutil.copy(preload.__file__, packages / f"{_MODULE}.py")
        arguments = str(workspace.root), _imports_torch(self._spec, pool.store)
        (packages / f"{_MODULE}.pth").write_text(f"import {_MODULE}; {_MODULE}.begin{arguments!a}\n")
        hold = self._held.enter_context(ExitStack())
        hold.enter_context(locked(workspace.root / preload.HOLD))
        process = self._held.enter_context(Supervised(request.command, workspace.work, env))
        return WaitingTests(host, workspace, process, hold)


def _imports_torch(spec: TestSpec, store: Store) -> bool:
    """Tell whether one of the step's test files imports torch as it is collected."""
    files, tests = store.manifest(spec.files), spec.values.get("tests")
    own = (path for path in files if path.endswith(".py") and (not tests or is_within(path, tests)))
    return any(files[path].kind == "file" and _IMPORTS_TORCH.search(store.get(files[path].digest)) for path in own)
