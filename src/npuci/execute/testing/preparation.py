"""Runs a test's `prepare` command, which installs packages and compiles test programs before any card is leased."""

from __future__ import annotations

from dataclasses import replace

from npuci.execute.cache.footprint import Footprint
from npuci.execute.command import not_its_fault, run_command
from npuci.execute.local_pool import LocalPool
from npuci.execute.logs import excerpt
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
    ending, output = run_command(replace(spec, command=spec.prepare), pool, workspace, footprint, control, None)
    logs = (("prepare", pool.store.put(output.encode())),) if output else ()
    if not ending.status and not ending.timed_out:
        return logs
    message = f"The command that prepares the tests {ending.describe(spec.timeout)}.\n{excerpt(output)}".strip()
    result = StepResult(status=Status.FAILED, message=message, logs=logs)
    raise NotPreparedError(not_its_fault(result, spec, output) or result)
