"""Records a pytest session's results as they come, so that a crash or a kill loses nothing."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import pytest

from .journal import Journal

WORKER_KEY = "npuci_journal"  # in an xdist worker's input
_MAX_MESSAGE, _MAX_DETAIL = 2_000, 16_000


class ProgressWriter:
    """Writes the results down, in the process that hears them all: pytest's own, or xdist's controller."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._reports: dict[str, list[pytest.TestReport]] = {}
        self._retried: set[str] = set()

    def pytest_configure(self) -> None:
        self.journal.write("configured", variables=list(os.environ))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[WORKER_KEY] = [str(self.journal.folder), self.journal.session]

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.journal.write("session", junit=str(getattr(session.config.option, "xmlpath", None) or ""))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._write_case(report.nodeid, [report], hides_tests=report.skipped)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._write_collected([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._write_collected(ids)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._reports[nodeid] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.setdefault(report.nodeid, []).append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        reports = self._reports.pop(nodeid, [])
        subtests = [report for report in reports if _is_subtest(report)]
        if any(map(is_rerun, reports)):
            self._retried.add(nodeid)
        elif any(report.when == "call" or not report.passed for report in reports):
            self._write_case(nodeid, reports, hides_tests=bool(subtests) and all(map(_never_ran, subtests)))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        narrowed = any(self.journal.orders[name] for name in ("earlier", "only_benchmarks", "keyword", "shard"))
        if narrowed and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK  # lets `pytest a && pytest b` go on to what remains
        self.journal.write("finished", status=int(session.exitstatus))

    def _write_collected(self, ids: Sequence[str]) -> None:
        self.journal.write("collected", tests=[[nodeid, *junit_names(nodeid)] for nodeid in ids])

    def _write_case(self, nodeid: str, reports: Sequence[Any], *, hides_tests: bool) -> None:
        """`hides_tests` says that its skip stands for an unknown number of tests."""
        failed = [report for report in reports if report.failed]
        skipped = [report for report in reports if report.skipped and (hides_tests or not _is_subtest(report))]
        outcome = "skipped" if skipped else "passed"
        if failed:
            outcome = "failed" if all(report.when == "call" for report in failed) else "error"
        classname, name = junit_names(nodeid)
        self.journal.write(
            "case",
            id=nodeid,
            classname=classname,
            name=name,
            outcome=outcome,
            seconds=sum(getattr(report, "duration", 0.0) for report in reports),
            message="\n".join(dict.fromkeys(map(_message, failed or skipped)))[:_MAX_MESSAGE],
            detail="\n".join(report.longreprtext for report in failed)[-_MAX_DETAIL:],
            output=_printed(reports)[-_MAX_DETAIL:] if outcome != "passed" else "",
            flaky=outcome == "passed" and nodeid in self._retried,
            hides_tests=hides_tests and not failed,
            properties=[[str(key), str(value)] for key, value in getattr(reports[-1], "user_properties", ())],
        )


def is_rerun(report: pytest.TestReport) -> bool:
    """Tells whether it is of a failed attempt that pytest-rerunfailures will repeat."""
    return str(report.outcome) == "rerun"


def error_of(report: Any) -> str:
    """Returns the message of the exception that ended the test, or the reason for its skip."""
    if isinstance(report.longrepr, (tuple, list)):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return str(crash.message)
    last_line = str(report.longreprtext).strip().rpartition("\n")[2]
    return last_line.removeprefix("E   ")


def _message(report: Any) -> str:
    return f"expected to fail: {report.wasxfail}" if hasattr(report, "wasxfail") else error_of(report)


def _is_subtest(report: Any) -> bool:
    return hasattr(report, "context")


def _never_ran(report: Any) -> bool:
    return bool(report.skipped) and not hasattr(report, "wasxfail")


def _printed(reports: Sequence[Any]) -> str:
    """Returns what pytest captured. Each phase's report repeats the sections of the phases before it."""
    sections = dict.fromkeys((title, text) for report in reports for title, text in report.sections)
    return "".join(text if text.endswith("\n") else f"{text}\n" for _, text in sections)


def junit_names(nodeid: str) -> tuple[str, str]:
    """Returns the class name and the name that pytest's JUnit report gives a test."""
    address, bracket, parameters = nodeid.partition("[")
    file, *names = address.split("::")
    *classname, name = [file.removesuffix(".py").replace("/", "."), *names]
    return ".".join(classname), name + bracket + parameters
