"""The reports folder: `latest/`, a folder for each recent run, the history and the dashboards."""

from __future__ import annotations

import json
import shutil
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from npuci.analysis.assessor import Assessor
from npuci.evidence.coverage import COVERAGE
from npuci.evidence.coverage_files import as_lcov
from npuci.evidence.junit_writer import write_junit
from npuci.files import ignore_in_git, locked, write_atomic
from npuci.report.summary import summary, unfinished_summary
from npuci.results.model import RunResult

KEPT_RUNS = 30
_KEPT_SECONDS = 24 * 3600  # younger folders stay, since their runs may still be going
_SUMMARY = "summary.json"
_JUNIT = "junit.xml"
_LCOV = "coverage.lcov"


def run_folder(reports: Path, run_id: str) -> Path:
    """Where one run's logs and summary are."""
    return reports / "runs" / run_id


def withdraw_latest(reports: Path) -> None:
    """Replace the latest verdict with `error`, so that it is not taken for that of a run which then fails to start."""
    _remove_latest(reports)
    if (reports / "latest").is_dir():
        with suppress(OSError):  # the old verdict is gone, and the run itself will report the fault
            write_atomic(reports / "latest" / _SUMMARY, json.dumps(unfinished_summary()))


def _remove_latest(reports: Path) -> None:
    """This needs no lock and no disk space."""
    for name in (_SUMMARY, _JUNIT, _LCOV):
        with suppress(FileNotFoundError, NotADirectoryError):
            (reports / "latest" / name).unlink()


@dataclass(frozen=True)
class Reports:
    """One run's right to write to a reports folder.

    `latest/` belongs to the run that began last. That run's mark is in `latest/summary.json` until it finishes.
    """

    folder: Path
    _unfinished: str
    _drop_old: bool

    @classmethod
    def begin(cls, folder: Path, *, drop_old: bool = True) -> Reports:
        """Take `latest/` over, and say there that the run has not finished."""
        withdraw_latest(folder)
        ignore_in_git(folder)
        unfinished = json.dumps(unfinished_summary() | {"mark": uuid.uuid4().hex})
        with locked(folder / ".lock"):
            _remove_latest(folder)  # an older run may have finished meanwhile
            write_atomic(folder / "latest" / _SUMMARY, unfinished)
        return cls(folder, unfinished, drop_old)

    @staticmethod
    def warm_up() -> None:
        """Load what `write` needs, which takes longer than writing a small run."""
        from npuci.report.dashboard.pages import templates

        import_module("junitparser")
        for name in templates().list_templates():
            templates().get_template(name)

    def write(self, run: RunResult, assessor: Assessor) -> None:
        """Write the files of a run that the assessor has recorded.

        The summary comes last: once it says `passed`, all the rest is there.
        """
        from npuci.report.dashboard import draw

        ignore_in_git(self.folder)
        with locked(self.folder / ".lock"):
            if self._drop_old:
                self._drop_old_runs()
            ops = {job.op for job in run.jobs} | set(run.removed)
            draw(self.folder, assessor.history, ops, sensitivity=assessor.settings.sensitivity)
            own, latest = run_folder(self.folder, run.info.id), self.folder / "latest"
            text = json.dumps(summary(run), ensure_ascii=False, indent=1) + "\n"
            write_junit(run, own / _JUNIT)
            if measured := [coverage for job in run.jobs if (coverage := COVERAGE.of(job.evidence))]:
                lcov = as_lcov(COVERAGE.merge(measured).files)
                for folder in (own, latest) if self._is_latest() else (own,):
                    write_atomic(folder / _LCOV, lcov)
            write_atomic(own / _SUMMARY, text)
            if self._is_latest():
                write_atomic(latest / _JUNIT, (own / _JUNIT).read_bytes())
                write_atomic(latest / _SUMMARY, text)

    def _is_latest(self) -> bool:
        try:
            return (self.folder / "latest" / _SUMMARY).read_bytes() == self._unfinished.encode()
        except FileNotFoundError:
            return False

    def _drop_old_runs(self) -> None:
        for folder in sorted(self.folder.glob("runs/*/"))[:-KEPT_RUNS]:
            if (folder / _SUMMARY).exists() or folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
