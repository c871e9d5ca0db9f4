"""Defines the task `report`."""

from __future__ import annotations

import sys
from pathlib import Path

from invoke.context import Context

from npuci.errors import Exit, UsageError
from npuci.tasks.base import npuci_task


@npuci_task(
    iterable=["junit"],
    help={
        "junit": "A JUnit file, or a folder with JUnit and profiler files, to take in. May be given more than once.",
        "op": "Take all the files as this op's results. Default: each file is a row, named after it.",
        "target": "The column that the results go in. Default: imported.",
    },
)
def report(_: Context, junit: list[str] | None = None, op: str | None = None, target: str | None = None) -> Exit:
    """Redraw the dashboards in reports/, or take in JUnit that was made elsewhere. Needs no pipeline.yaml.

    Exit status with --junit: 0 passed, 1 a test failed or none ran, 2 a file is missing or unreadable.
    """
    from npuci.tasks import report_run

    # invoke drops a last `--junit` that has no value, and an unset variable would then pass as a plain redraw.
    if sys.argv[-1] == "--junit" or "" in (junit or ()):
        raise UsageError("--junit is empty. Give it a JUnit file or a folder of them.")
    if not junit:
        if op or target:
            raise UsageError("--op and --target say where imported results go. Add --junit FILE_OR_DIR.")
        return report_run.redraw()
    return report_run.take_in([Path(path) for path in junit], op or "", target or "imported")
