"""Reads what the pytest plugin wrote, test by test. The plugin's `journal` module describes the file."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from npuci.errors import ReportError
from npuci.evidence.properties import with_measurements
from npuci.results.model import Case, Outcome

MAX_PROGRESS_BYTES = 256 << 20
_SEVERITY = list(Outcome).index


@dataclass
class PytestSession:
    """Holds what one launch of pytest did. Tests are keyed by node id."""

    configured: bool = False  # it got past its conftests and options
    began: bool = False
    status: int | None = None  # the exit status, once it has finished
    poisoned: bool = False  # it stopped early, because a device fault spoils the rest of a process
    collected: dict[str, tuple[str, str]] = field(default_factory=dict)  # -> (classname, name)
    deselected: set[str] = field(default_factory=set)
    collections: set[str] = field(default_factory=set)  # of a shard: each process's digest of what it collected
    renamed: dict[str, str] = field(default_factory=dict)  # the id in an earlier process -> the id in this one
    running: dict[str, int] = field(default_factory=dict)  # -> the id of the process that runs it
    cases: dict[str, Case] = field(default_factory=dict)
    hiding: set[str] = field(default_factory=set)  # skips that stand for an unknown number of tests
    ending_fixtures: set[str] = field(default_factory=set)  # the tests in which a shared fixture was torn down


@dataclass
class PytestRecord:
    """Holds what pytest did in one run of the test command, which may launch it more than once."""

    sessions: dict[int, PytestSession] = field(default_factory=lambda: defaultdict(PytestSession))
    reports: set[str] = field(default_factory=set)  # the JUnit files that these sessions write
    loaded: dict[str, str] = field(default_factory=dict)  # path -> digest, of files named like an artifact
    packages: set[str] = field(default_factory=set)  # where the packages that hold artifacts were imported from
    variables: set[str] = field(default_factory=set)  # the names in its environment

    @classmethod
    def read(cls, path: Path) -> PytestRecord:
        if path.stat().st_size > MAX_PROGRESS_BYTES:
            raise ReportError(
                f"The tests' results exceed {MAX_PROGRESS_BYTES >> 20} MiB. Record less, or split the op."
            )
        record = cls()
        with path.open("rb") as lines:
            try:
                for line in lines:
                    if line.endswith(b"\n"):  # a kill may cut the last one short
                        record._apply(json.loads(line))
            except (ValueError, LookupError, TypeError):
                raise ReportError(
                    "The record of the tests' progress is damaged. Look for a test that writes to "
                    "files it did not open."
                ) from None
        return record

    @property
    def running(self) -> bool:
        """Tells whether a test began and never ended."""
        return any(session.running for session in self.sessions.values())

    @property
    def poisoned(self) -> bool:
        return any(session.poisoned for session in self.sessions.values())

    @property
    def failed(self) -> bool:
        return any(case.bad for session in self.sessions.values() for case in session.cases.values())

    def _apply(self, entry: dict[str, Any]) -> None:
        session = self.sessions[int(entry["session"])]
        match entry["event"]:
            case "configured":
                session.configured = True
                self.variables.update(map(str, entry["variables"]))
            case "session":
                session.began = True
                self.reports.add(entry["junit"])
            case "loaded":
                self.loaded |= entry["files"]
                self.packages.update(map(str, entry["packages"]))
            case "poisoned":
                session.poisoned = True
            case "finished":
                session.status = int(entry["status"])
            case _:
                _apply_to_tests(session, entry)


def worst(earlier: Case | None, later: Case) -> Case:
    """Returns which of two results of one test stands. A failure is never overwritten."""
    return earlier if earlier and _SEVERITY(earlier.outcome) > _SEVERITY(later.outcome) else later


def _apply_to_tests(session: PytestSession, entry: dict[str, Any]) -> None:
    match entry["event"]:
        case "collected":
            session.collected |= {node: (classname, name) for node, classname, name in entry["tests"]}
        case "deselected":
            session.deselected.update(entry["ids"])
        case "dealt":
            session.collections.add(str(entry["digest"]))
        case "renamed":
            session.renamed |= entry["ids"]
        case "empty":
            session.hiding.update(entry["ids"])
        case "started":
            session.running[entry["id"]] = int(entry["pid"])
        case "fixture ends":
            session.ending_fixtures.add(entry["id"])
        case "case":
            node = entry["id"]
            session.running.pop(node, None)
            case = with_measurements(_case(entry))
            if case.outcome is Outcome.ERROR and node in session.ending_fixtures:
                case = replace(case, hides_tests=True)  # the error may be the fixture's
            session.cases[node] = worst(session.cases.get(node), case)
            if entry["hides_tests"]:
                session.hiding.add(node)


def _case(entry: dict[str, Any]) -> Case:
    return Case(
        str(entry["classname"]),
        str(entry["name"]),
        Outcome(entry["outcome"]),
        float(entry["seconds"]),
        str(entry["message"]),
        str(entry["detail"]),
        bool(entry["flaky"]),
        tuple((str(name), str(value)) for name, value in entry["properties"]),
        output=str(entry["output"]),
    )
