"""What `report` does once its flags are read: redraw the dashboards, or take in results from elsewhere."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from npuci.analysis.assessor import Assessor
from npuci.config.figures import Performance
from npuci.config.load import REPORTS, find_root, load_config
from npuci.config.pipeline import Pipeline
from npuci.errors import Exit, UsageError
from npuci.evidence.imports import import_results
from npuci.files import ignore_in_git, locked
from npuci.forge.context import Overrides, detect
from npuci.forge.links import links_of
from npuci.history.records import Lane, Series
from npuci.history.store import History
from npuci.repo.git import Git
from npuci.report.dashboard import draw
from npuci.report.files import Reports
from npuci.report.terminal import terminal
from npuci.results.events import RunFinished
from npuci.results.model import JobResult, RunInfo, Status
from npuci.run.reading.info import run_info
from npuci.run.request import HISTORY_FILE
from npuci.tasks.process import history_file


def redraw() -> Exit:
    root, pipeline = _surroundings()
    reports = root / REPORTS
    ignore_in_git(reports)
    with locked(reports / ".lock"), _history(reports) as history:
        draw(reports, history, sensitivity=_settings(pipeline).sensitivity)
    print(f"Report: {os.path.relpath(reports / 'index.html')}")
    return Exit.PASSED


def take_in(paths: Sequence[Path], op: str, target: str) -> Exit:
    root, pipeline = _surroundings()
    reports = root / REPORTS
    known = pipeline.targets.get(target) if pipeline else None
    info = _info(root, pipeline, own_column=known is None)
    arch = known.arch if known else ""
    try:
        with _history(reports) as history:
            last_result = functools.partial(_last_result, history)
            run = import_results(paths, reports, info, target=target, arch=arch, op=op, last_result=last_result)
    finally:
        own = Reports.begin(reports)  # only now, since latest/junit.xml may be what is read
    with _history(reports) as history:
        assessor = Assessor(history, _settings(pipeline), reports)
        run = assessor.record_run(run)
        own.write(run, assessor)
    with terminal(reports) as screen:
        screen(RunFinished(run))
    if unreadable := [job.message for job in run.jobs if job.status is Status.ERROR]:
        more = f" {len(unreadable) - 1} more are listed above." if unreadable[1:] else ""
        raise UsageError(unreadable[0].partition("\n")[0] + more)
    return run.exit_status


def _last_result(history: History, job: JobResult) -> JobResult | None:
    last = history.last_verdict(Series.of(job), Lane.ANY)
    return history.result(last.id, measurements=False).job if last else None


def _surroundings() -> tuple[Path, Pipeline | None]:
    try:
        root = find_root()
    except UsageError:
        return Path.cwd(), None
    return root, load_config(root).pipeline


def _history(reports: Path) -> AbstractContextManager[History]:
    return History.open(history_file() or reports / HISTORY_FILE)


def _settings(pipeline: Pipeline | None) -> Performance:
    """The settings for imported results, in which a slowdown is reported and fails nothing."""
    settings = pipeline.performance if pipeline else Performance()
    return settings.model_copy(update={"gate": "never"})


def _info(root: Path, pipeline: Pipeline | None, *, own_column: bool) -> RunInfo:
    """Describe the import as a run.

    Imports are the baseline of a column that only they fill, unless they come from a branch or pull request.
    They never move the baseline of a target that npuci tests itself. A dirty tree is no bar, as the files are new.
    """
    context = detect(os.environ, Overrides())
    main_branch = pipeline.main_branch if pipeline else None
    info = run_info(root, "import", main_branch=main_branch, branch=context.branch, pull_request=context.pull_request)
    on_main = not info.commit or info.branch == Git(root).main_branch(main_branch)
    return replace(info, baseline=own_column and on_main and not info.pull_request, links=links_of(context))
