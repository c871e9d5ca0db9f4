"""Runs a test's `prepare` command, which installs packages and compiles test programs before any card is leased."""

from __future__ import annotations

from dataclasses import replace

from npuci.execute.cache.footprint import Footprint
from npuci.execute.command import DISK_FULL
from npuci.execute.environments.base import CommandRequest
from npuci.execute.environments.emulator import is_unsupported
from npuci.execute.local_pool import LocalPool
from npuci.execute.logs import Log, excerpt
from npuci.execute.specs import Control, NotPreparedError, StepResult, TestSpec
from npuci.execute.workspace import Workspace
from npuci.results.events import Phase
from npuci.results.model import Status

Logs = tuple[tuple[str, str], ...]  # as in a step's result


def run_preparation(
    spec: TestSpec, pool: LocalPool, workspace: Workspace, footprint: Footprint, control: Control
) -> Logs:
    """Run the command, if there is one, in the tests' own workspace. Returns its log."""
    if not spec.prepare:
        return ()
    control.say(Phase.PREPARING, "preparing the tests")
    log = Log(lambda text: control.show(workspace.tidy(text)))
    request = CommandRequest.of(replace(spec, command=spec.prepare), workspace, workspace.root, {})
    ending = pool.environment(spec).run(replace(request, footprint=footprint), log, control)
    output = workspace.tidy(log.text())
    logs = (("prepare", pool.store.put(output.encode())),) if output else ()
    if not ending.status and not ending.timed_out:
        return logs
    message = f"The command that prepares the tests {ending.describe(spec.timeout)}.\n{excerpt(output)}".strip()
    result = StepResult(status=Status.FAILED, message=message, logs=logs)
    if DISK_FULL in output:
        result = replace(result, status=Status.ERROR, message=f"The disk is full. Free some space.\n{message}")
    elif spec.device == "emulator" and is_unsupported(output):
        line = next(filter(is_unsupported, output.splitlines()))
        result = replace(result, status=Status.UNTESTED, message=line.strip(), unsupported=True)
    raise NotPreparedError(result)
