"""Watches the process that runs the tests: which test it is in, what it has loaded, and whether its device is sound."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from .journal import Journal
from .progress import error_of, is_rerun

# After one of the runtime's 507xxx errors or a task timeout, every later launch in the process fails too.
_CODE = r"(?<![\w.])(?:507\d{3}|107020)(?!\w|\.\d)"
_PHRASE = r"(?:vector core|aicore) (?:exception|timeout)"
_DEVICE_FAULT = re.compile(f"{_CODE}|{_PHRASE}")
_NAMED_DEVICE_FAULT = re.compile(rf"(?i:code|error|ret|result)(?: is)?\W{{1,4}}{_CODE}|{_PHRASE}")


class RunWatcher:
    """Watches each process that may run tests. It is idle in xdist's controller, which only hears of them."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._session: pytest.Session | None = None
        self._digests: dict[str, str] = {}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._session = session
        self._write_loaded()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if self._session:
            self._journal.write("started", id=nodeid, pid=os.getpid())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._session and _met_device_fault(report):
            if is_rerun(report):
                report.outcome = "failed"  # a kernel's fault is never retried into a pass
            self._session.shouldstop = "a device fault spoils the rest of this process"
            self._journal.write("poisoned")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._write_loaded()

    def _write_loaded(self) -> None:
        watched = set(self._journal.orders["libraries"])
        for path in set(_loaded_files()) if watched else ():
            if path.rpartition("/")[2] in watched and path not in self._digests and Path(path).is_file():
                self._digests[path] = _digest(Path(path))
        packages = (getattr(sys.modules.get(name), "__file__", None) for name in self._journal.orders["packages"])
        self._journal.write("loaded", files=self._digests, packages=[os.path.realpath(f) for f in packages if f])


def _met_device_fault(report: Any) -> bool:
    """Tells whether the test met a device fault, even if it expected to fail, skipped, or passed and printed it."""
    printed = f"{report.capstderr}\n{report.capstdout}"
    if report.failed or is_rerun(report):
        return bool(_DEVICE_FAULT.search(f"{error_of(report)}\n{printed}"))
    if report.skipped and report.when == "call" and _DEVICE_FAULT.search(error_of(report)):
        return True
    # In what a sound test prints, a bare number is more likely data.
    return report.when == "teardown" and bool(_NAMED_DEVICE_FAULT.search(printed))


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while piece := stream.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest()


def _loaded_files() -> Iterator[str]:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        yield os.fsdecode(line.split(None, 5)[-1])
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if "." not in name and isinstance(file, str) and file.endswith(f"/{name}.py"):
            yield file
