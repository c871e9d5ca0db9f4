"""The terminal's reporter: a live view where there is a person, plain lines where output is piped."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from npuci.report.step_output import StepOutput
from npuci.report.text import Line, job_line, plural, printable, result_lines
from npuci.results.events import (
    Event,
    JobFinished,
    LogChunk,
    Notice,
    Progress,
    Reporter,
    RunFinished,
    RunJudged,
    RunStarted,
)

if TYPE_CHECKING:
    from rich.console import RenderableType

_RUNNING_SHOWN = 16


@contextmanager
def terminal(reports: Path, *, verbose: bool = False) -> Iterator[Reporter]:
    """A reporter that prints. With `verbose` it also prints the steps' output."""
    with ExitStack() as stack:
        live = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        yield _Live(reports, verbose, stack) if live else _Plain(reports, verbose)


class _Plain:
    def __init__(self, reports: Path, verbose: bool) -> None:
        self.reports = reports
        self.verbose = verbose
        self.output = StepOutput()
        self.total = 0
        self.done = 0
        self.told: set[str] = set()

    def __call__(self, event: Event, /) -> None:
        match event:
            case RunStarted(jobs=jobs):
                self.total, self.done = len(jobs), 0
                if jobs:
                    self.write(f"Running {plural(len(jobs), 'job')}.")
            case Progress(job=job, text=activity):
                self.activity(str(job), activity)
            case LogChunk() if self.verbose:
                self.write_all(self.output.lines(event))
            case Notice(text=text):
                self.told.add(f"Note: {text}")
                self.write(text, "yellow")
            case JobFinished(result=result):
                self.write_all(self.output.last_lines(result.id))
                self.done += 1
                self.activity(str(result.id), None)
                text, style = job_line(result)
                self.write(f"[{self.done}/{self.total}] {text}", style)
            case RunJudged(result=run):
                self.write_untold([*result_lines(run, self.reports)][:-1])  # the last names the pages
            case RunFinished(result=run):
                self.write_untold([*result_lines(run, self.reports)])

    def write_untold(self, lines: list[Line]) -> None:
        for text, style in lines:
            if text not in self.told:
                self.write(text, style)
        self.told.update(text for text, _ in lines)

    def activity(self, job: str, activity: str | None) -> None:
        if activity:
            self.write(f"{job}: {activity}")

    def write_all(self, lines: list[str]) -> None:
        for line in lines:
            self.write(line)

    def write(self, text: str, style: str = "") -> None:
        try:
            self.show(printable(text), style)
        except OSError:  # a closed pipe or terminal must not cost the run its results
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def show(self, text: str, style: str) -> None:
        print(text, flush=True)


class _Live(_Plain):
    def __init__(self, reports: Path, verbose: bool, stack: ExitStack) -> None:
        from rich.live import Live

        super().__init__(reports, verbose)
        self._running: dict[str, tuple[str, float]] = {}
        self._live = stack.enter_context(Live(get_renderable=self._view, transient=True, redirect_stderr=True))

    def activity(self, job: str, activity: str | None) -> None:
        if activity:
            self._running[job] = activity, time.monotonic()
        else:
            self._running.pop(job, None)

    def show(self, text: str, style: str) -> None:
        self._live.console.print(text, style=style, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def _view(self) -> RenderableType:
        from rich.text import Text

        if self.done == self.total:
            return Text()
        latest = sorted(self._running.copy().items(), key=lambda item: item[1][1])[-_RUNNING_SHOWN:]
        lines = [f"  {job}: {activity} ({time.monotonic() - since:.0f} s)" for job, (activity, since) in latest]
        lines.append(f"{self.done} of {plural(self.total, 'job')} done")
        return Text("\n".join(map(printable, lines)), style="cyan", no_wrap=True, overflow="ellipsis")
