"""`shell`: one job's own workspace, environment and card, for a person."""

from __future__ import annotations

import platform
import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from npuci.config.load import cache_folder, load_config
from npuci.engine.base import Route
from npuci.errors import UsageError
from npuci.execute.cache.footprint import Footprint
from npuci.execute.cache.session import cache_cap, session
from npuci.execute.cache.store import Manifest, Store
from npuci.execute.environments.base import CommandRequest, Lease
from npuci.execute.local_pool import LocalPool, effective_pool
from npuci.execute.specs import Control, NotPreparedError, StepSpec
from npuci.execute.step import run_step
from npuci.execute.testing.evidence import PLUGIN
from npuci.execute.testing.preparation import run_preparation
from npuci.execute.workspace import Workspace, fresh_workspace
from npuci.plan.model import Job
from npuci.plan.project import Project
from npuci.plan.select import Selection, make_plan
from npuci.report.text import printable
from npuci.results.events import Activity, StepEvent
from npuci.results.model import Status
from npuci.run.graph.placement import place
from npuci.run.reading.staging import Stager

# Start-up files would change the environment that the person came to see.
_INTERACTIVE = "if command -v bash >/dev/null; then exec bash --norc; else exec sh; fi"


def shell(op: str, target: str, command: Sequence[str], *, build: bool) -> int:
    """Open the shell, or run `command` in its place, and return its exit status."""
    config = load_config()
    project = Project(config)
    job = _job(project, op, target)
    configured = config.pools[job.target.pool]
    if configured.kubernetes:
        raise UsageError(f"Pool '{job.target.pool}' is on a cluster, where npuci opens no shell. Use another target.")
    local_pool = LocalPool(job.target.pool, effective_pool(configured), Store(cache_folder()))
    placement = place(job, configured, Route(local_pool.pool.device, platform.machine()))
    if placement.stand_in:
        _say("This host has no card, so this is the emulator.")
    control = Control(_listen)
    with session(local_pool.store, cache_cap()) as folder:
        staged = Stager(project, local_pool.store).stage(job, placement)
        if build:
            with _workspace(staged.build, {}, local_pool, folder) as workspace:
                return _enter(staged.build, workspace, local_pool, None, command)
        artifacts: Manifest = {}
        if staged.build.command or staged.build.outputs:
            built = run_step(staged.build, local_pool, folder, control)
            if built.status is not Status.PASSED:
                _say(f"{built.message}\nThere is nothing to test. Add --build for the build's own environment.")
                return 1
            artifacts = local_pool.store.manifest(built.artifacts)
        with _workspace(staged.test, artifacts, local_pool, folder) as workspace:
            try:
                run_preparation(staged.test, local_pool, workspace, Footprint(), control)
            except NotPreparedError as error:
                _say(str(error))  # which may be what the person came to look into
            with local_pool.device.lease(staged.test, control) as lease:
                return _enter(staged.test, workspace, local_pool, lease, command)


def _job(project: Project, op: str, target: str) -> Job:
    jobs = make_plan(project, Selection(ops=(op,), targets=(target,) if target else ())).jobs
    if len(jobs) > 1:
        raise UsageError(
            f"{op} has several targets. Add --target with one of: {', '.join(j.target_name for j in jobs)}."
        )
    return jobs[0]


@contextmanager
def _workspace(spec: StepSpec, artifacts: Manifest, local_pool: LocalPool, folder: Path) -> Iterator[Workspace]:
    local_pool.environment(spec).identity(Control(_listen))
    with fresh_workspace(folder) as workspace:
        workspace.lay({**local_pool.store.manifest(spec.files), **artifacts}, local_pool.store)
        yield workspace


def _enter(
    spec: StepSpec, workspace: Workspace, local_pool: LocalPool, lease: Lease | None, command: Sequence[str]
) -> int:
    control, environment = Control(_listen), local_pool.environment(spec)
    request = CommandRequest.of(spec, workspace, workspace.root, {})
    env = {**request.env, "NPUCI_COMMAND": request.command}
    if lease:
        env["PYTEST_PLUGINS"] = ",".join(filter(None, ["npuci_pytest", env.get("PYTEST_PLUGINS")]))
        wheels = workspace.scratch / "site"  # where the default commands install those that the build made
        request = replace(request, lease=lease, python_path=(wheels, workspace.work / PLUGIN))
    if not command:
        card = f" Card {lease.place.card} is yours until you leave." if lease and lease.card else ""
        _say(f"These files are copies, and go when you leave.{card}")
        _say(f'sh -c "$NPUCI_COMMAND" runs the step: {request.command}')
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the shell
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    return environment.interact(replace(request, command=shlex.join(command) or _INTERACTIVE, env=env), control)


def _listen(event: StepEvent) -> None:
    if isinstance(event, Activity):
        _say(event.text)


def _say(text: str) -> None:
    print(*map(printable, text.splitlines()), sep="\n", file=sys.stderr, flush=True)
