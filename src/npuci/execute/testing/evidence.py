"""Runs the test command and gathers what it proved: results, checked against what was collected and how it ended."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from npuci.errors import ReportError
from npuci.evidence.junit import read_junit
from npuci.evidence.profiler import read_profile
from npuci.execute.cache.footprint import Footprint
from npuci.execute.environments.base import CommandRequest, Environment, Lease
from npuci.execute.environments.process import Ending
from npuci.execute.logs import Log
from npuci.execute.specs import Control, TestSpec
from npuci.execute.testing.progress import PytestRecord, PytestSession
from npuci.execute.testing.tally import Tally
from npuci.execute.workspace import Workspace
from npuci.results.measurements import Timing
from npuci.results.model import Case, Outcome

PLUGIN = ".npuci-pytest.zip"  # in the workspace; one file is quicker to lay out and remove than a package
FIRST_OUTPUT = "out"  # in the workspace, for the first run of the command, which may be started ahead
MAX_PROCESSES = 100
MAX_FAILED_PROCESSES = 10
MAX_HANGS = 3  # each holds the card for a whole timeout
NO_TESTS_COLLECTED = 5  # pytest's exit status
_MAX_OUTPUT = 16_000  # bytes of each stream that a crashed test's result keeps


@dataclass
class Evidence:
    """Holds what a job's test command proved, and what speaks against it."""

    cases: list[Case] = field(default_factory=list)
    profile: list[Timing] = field(default_factory=list)  # timings only; never proof of a pass
    ending: Ending = field(default_factory=lambda: Ending(0))  # of the last process
    problems: list[str] = field(default_factory=list)  # faults that no case carries
    loaded: dict[str, str] = field(default_factory=dict)
    strangers: list[str] = field(default_factory=list)  # the build's packages, imported from outside the workspace
    structured: bool = False  # pytest or a JUnit file reported, so the output need not be read
    by_pytest: bool = False
    deselected: int = 0
    stopped_early: bool = False  # at a failure, as was asked
    collections: tuple[tuple[int, str], ...] = ()  # as in ShardReport
    hiding: dict[str, str] = field(default_factory=dict)  # node id -> case id, of skips that hide how many they skip
    skips: dict[str, Case] = field(default_factory=dict)  # pytest's, by node id
    variables: set[str] = field(default_factory=set)  # the names of those that pytest started with


@dataclass(frozen=True)
class TestRunner:
    """Runs the test command in a workspace that is ready, on a leased device."""

    spec: TestSpec
    workspace: Workspace
    environment: Environment
    lease: Lease | None  # None for a host test
    libraries: Mapping[str, set[str]]  # file name -> this build's digests
    packages: Sequence[str]
    footprint: Footprint
    control: Control

    def gather(self, log: Log, *, only_benchmarks: bool = False) -> Evidence:
        """Run the tests. After a crash, a hang or a device fault, those that remain run in a new process."""
        if not os.path.lexists(barrier := self.workspace.root / "pytest.ini"):
            barrier.touch()  # ends pytest's search for settings above the workspace
        evidence, tally = Evidence(), Tally()
        hangs = failures = 0
        for number in range(1, MAX_PROCESSES + 1):
            folder = self._write_orders(tally, only_benchmarks)
            evidence.ending = self.environment.run(self.request_of_tests(folder), log, self.control)
            record = self._read(folder, evidence)
            how = evidence.ending.describe(self.spec.timeout)
            unreported = self._unreported_output(folder, log)
            tally.add(record)
            for session_number, session in record.sessions.items():
                for node, pid in sorted(session.running.items()):
                    message = f"The test process {how} during this test."
                    output = unreported.get(pid, "")
                    tally.blame(session_number, node, message, output, hides_tests=node in session.ending_fixtures)
                if problem := _session_problem(session, how, excuses=bool(self.spec.known_failures)):
                    evidence.problems.append(problem)
            if self.spec.stop_at_failure and tally.failed:
                evidence.stopped_early = True
                break
            hangs += evidence.ending.timed_out
            failures += record.running or record.failed
            remaining = len(tally.remaining)
            # A fault has cut the command short. If the job may yet pass, its later lines must still run.
            may_pass = bool(self.spec.known_failures) or not (record.running or record.failed)
            goes_on = (record.running or record.poisoned) and (remaining or may_pass)
            goes_on = goes_on and self.spec.hosts == 1  # a new process would find no peers
            if not goes_on or hangs == MAX_HANGS or failures == MAX_FAILED_PROCESSES or number == MAX_PROCESSES:
                break
            why = "met a device fault" if record.poisoned else how
            rest = f"The remaining {remaining} tests run" if remaining else "The rest of the command runs"
            log.note(f"The test process {why}. {rest} in a new one.")
        of_pytest = tally.cases(stopped_early=evidence.stopped_early)
        evidence.cases = [self._tidy(case) for case in (*of_pytest, *evidence.cases)]
        evidence.collections = tuple(sorted(tally.collections))
        evidence.deselected, evidence.hiding, evidence.skips = tally.deselected, tally.hiding, tally.skips
        return evidence

    def _write_orders(self, tally: Tally, only_benchmarks: bool) -> Path:
        """Make the folder for one run of the command, with the plugin's orders in it."""
        if os.path.lexists(folder := self.workspace.root / FIRST_OUTPUT):
            folder = self.workspace.root / f"out-{uuid.uuid4().hex[:6]}"
        folder.mkdir()
        orders = {
            "earlier": tally.lists,
            "libraries": [*self.libraries],
            "packages": self.packages,
            "only_benchmarks": only_benchmarks,
            "keyword": self.spec.keyword,
            "stop_at_failure": self.spec.stop_at_failure,
            "has_known_failures": bool(self.spec.known_failures),
            "shard": self.spec.shard and self.spec.shard._asdict(),
        }
        (folder / "orders.json").write_text(json.dumps(orders))
        return folder

    def request(self, folder: Path, env: Mapping[str, str]) -> CommandRequest:
        """Describe a run of the test command with the plugin. `folder` is for the files that it writes."""
        work, own = self.workspace.work, self.spec.env
        plugins = ["npuci_pytest", env.get("PYTEST_PLUGINS"), own.get("PYTEST_PLUGINS")]
        for_pytest = {
            "PYTEST_ADDOPTS": f"--rootdir={shlex.quote(str(work))} {own.get('PYTEST_ADDOPTS', '')}",
            "PYTEST_PLUGINS": ",".join(filter(None, plugins)),
            "PYTHONFAULTHANDLER": "1",
        }
        request = CommandRequest.of(self.spec, self.workspace, folder, {**env, **for_pytest})
        return replace(request, lease=self.lease, python_path=(work / PLUGIN,), footprint=self.footprint)

    def request_of_tests(self, folder: Path) -> CommandRequest:
        """Describe a run in which the plugin records the tests' progress and output."""
        return self.request(folder, {"NPUCI_PROGRESS": str(folder), "NPUCI_CAPTURE": str(folder)})

    def _read(self, folder: Path, evidence: Evidence) -> PytestRecord:
        """Add the run's JUnit and profiler files to the evidence, and return what the plugin recorded."""
        record = PytestRecord()
        try:
            if self.workspace.holds(folder / "progress.jsonl"):
                record = PytestRecord.read(folder / "progress.jsonl")
                evidence.loaded |= record.loaded
                evidence.variables |= record.variables
                evidence.strangers += [p for p in record.packages if not p.startswith(f"{self.workspace.root}/")]
                evidence.by_pytest = evidence.structured = True
            for report in self.workspace.find(folder, "*.xml") + self.workspace.find(folder, "junit.xml/**/*.xml"):
                evidence.structured = True
                cases = read_junit(report)
                if str(report) not in record.reports:
                    evidence.cases += cases
                elif not record.running and not record.failed:
                    evidence.cases += [case for case in cases if case.bad]  # pytest's two accounts must agree
            if (folder / "profile").is_dir() and not (folder / "profile").is_symlink():
                evidence.profile += read_profile(folder / "profile")
        except ReportError as error:
            evidence.problems.append(str(error).replace(f"{folder}/", ""))
        return record

    def _unreported_output(self, folder: Path, log: Log) -> dict[int, str]:
        """Add to the log what pytest had captured when it died. Returns the end of that, by process id."""
        ends: dict[int, str] = defaultdict(str)
        for path in self.workspace.find(folder, "captured-*-*"):
            pid, size = path.name.split("-")[1], path.stat().st_size
            if size and pid.isdecimal():
                log.note("pytest had captured this when its process ended:")
                with path.open("rb") as stream:
                    shutil.copyfileobj(stream, log)
                    stream.seek(max(0, size - _MAX_OUTPUT))
                    ends[int(pid)] += stream.read().decode(errors="replace")
        return ends

    def _tidy(self, case: Case) -> Case:
        if case.outcome is Outcome.PASSED:
            return case
        tidy = self.workspace.tidy
        return replace(case, message=tidy(case.message), detail=tidy(case.detail), output=tidy(case.output))


def _session_problem(session: PytestSession, how: str, *, excuses: bool) -> str:
    """Says what went wrong in a launch of pytest that no test accounts for. The command's exit status may hide it."""
    if not session.configured:
        return "pytest ended before it collected any test, as it does on a wrong option or a broken conftest."
    if session.running or session.poisoned or not session.began:
        return ""
    if session.status is None:
        return f"The test process {how} before pytest finished, outside any test."
    if session.status in (0, NO_TESTS_COLLECTED):
        return ""
    if not any(case.bad for case in session.cases.values()):
        return f"pytest exited with status {session.status}, though none of its tests failed."
    return f"pytest exited with status {session.status}, and not only for its failing tests." if excuses else ""
