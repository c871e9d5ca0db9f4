"""Runs a job's test command as a search: the emulator then generates cases, and replays those that fail on the base."""

from __future__ import annotations

import shlex
from dataclasses import replace

from npuci.evidence.generated import GENERATED, GeneratedCases, GeneratedFailure
from npuci.execute.cache.store import Store
from npuci.execute.logs import Log
from npuci.execute.specs import Exploration, StepResult
from npuci.execute.testing.evidence import TestRunner
from npuci.execute.workspace import Workspace
from npuci.results.events import Phase
from npuci.results.model import Status
from npuci.serialise import load
from npuemu.explore import exchange

_PLUGINS = "npuci_pytest.generated.plugin"
_WALL_PER_CPU_SECOND = 20  # on a busy host
_NO_BASE = "The base could not be built or prepared, so no generated case could fail the job."


def explore(head: TestRunner, base: Workspace | None, asked: Exploration, store: Store) -> StepResult:
    """Only a regression fails. A search that could not be done in full is `untested`, and so is never reused."""
    head.control.say(Phase.TESTING, "generating cases")
    workspace, log = head.workspace, Log(lambda text: head.control.show(head.workspace.tidy(text)))
    report_file = workspace.root / "generated.json"
    places = {"report": str(report_file), "root": str(workspace.root), "base": str(base.root) if base else ""}
    request = exchange.Request(
        seconds=asked.seconds, seed=asked.seed, changed=asked.lines, changed_text=asked.text, **places
    )
    (workspace.root / "pytest.ini").touch()  # ends pytest's search for settings above the workspace
    request.write(request_file := workspace.root / "search.json")
    env = {exchange.VARIABLE: str(request_file), "PYTEST_PLUGINS": _PLUGINS, "OMP_NUM_THREADS": "1"}
    timeout = head.spec.timeout + _WALL_PER_CPU_SECOND * asked.seconds
    command = head.request(workspace.root, env)
    ending = head.environment.run(replace(command, timeout=timeout), log, head.control)
    try:
        report = load(exchange.Report, report_file.read_bytes() if workspace.holds(report_file) else b"")
    except ValueError:
        report = exchange.Report(notes=[f"No cases were generated: the test command {ending.describe(timeout)}."])
    failures = tuple(_failure(fault, asked, workspace) for fault in report.faults)
    found = GeneratedCases(report.cases, report.seconds, failures)
    told = [GENERATED.describe(found), *(f"\n{each}\n{each.advice}\n{each.text}" for each in failures)]
    output = "\n".join([workspace.tidy(log.text()), *told, ""])
    lacks_base = bool(asked.base and not base)
    notes = (*report.notes, *([_NO_BASE] if lacks_base else []))
    result = StepResult(
        status=Status.PASSED if report.cases and not lacks_base else Status.UNTESTED,
        logs=(("test", store.put(output.encode())),),
        notes=notes if report.cases else notes or ("No generated case was valid.",),
        evidence=GENERATED.gathered(found) if report.cases else {},
    )
    if found.regressions:
        return replace(result, status=Status.FAILED, message=f"A generated case fails: {found.regressions[0]}")
    return result if result.status is Status.PASSED else replace(result, message=result.notes[-1])


def _failure(fault: exchange.Fault, asked: Exploration, workspace: Workspace) -> GeneratedFailure:
    example = fault.example
    variables = [f"{name}={value}" for name, value in example.variables.items()]
    only_it = ["-k", example.name] if example.file.endswith(".py") else []
    rerun = " ".join([*map(shlex.quote, variables), asked.rerun, *map(shlex.quote, only_it)])
    message, cores = workspace.tidy(fault.message), example.variables.get("NPUEMU_CORES", "")
    return GeneratedFailure(
        fault.novelty, message, fault.cases, example.inputs, example.file, example.text, rerun, cores
    )
