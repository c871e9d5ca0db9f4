"""Follows one job's steps as they run: it passes on their events, and keeps their logs and times."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from npuci.analysis.status import EndedStep
from npuci.execute.cache.store import Store
from npuci.execute.specs import StepResult
from npuci.files import write_atomic
from npuci.results.events import Activity, LogChunk, Output, Progress, Reporter, StepEvent
from npuci.results.model import Span
from npuci.run.graph.step import Step, StepId
from npuci.run.logs import log_file


class StepFollower:
    """Writes the logs below `run_folder`, which lies in `reports`. What it has heard outlasts a cancelled step."""

    def __init__(self, reports: Path, run_folder: Path, store: Store, emit: Reporter) -> None:
        self._reports = reports
        self._run_folder = run_folder
        self._store = store
        self._emit = emit
        self._logs: dict[StepId, dict[str, Path]] = defaultdict(dict)
        self._spans: dict[StepId, dict[float, Span]] = defaultdict(dict)  # by start, since each may be reported twice

    def listener(self, step: Step) -> Callable[[StepEvent], None]:
        """Make the function that an engine calls with the step's events, from any thread."""
        loop = asyncio.get_running_loop()

        def listen(event: StepEvent) -> None:
            loop.call_soon_threadsafe(self._hear, step, event)

        return listen

    def keep(self, step: Step, result: StepResult) -> None:
        """Put a finished step's own record in place of what was heard of it, which may have gaps."""
        main_log = None if callable(step.work) else step.work.activity
        if not result.reused:
            self._spans[step.id].update({span.start: span for span in result.spans})
        for name, digest in result.logs:
            path = self._log(step, step.id.name if name == main_log else step.log_prefix + name)
            write_atomic(path, self._store.get(digest))

    def ended(self, step: Step, result: StepResult) -> EndedStep:
        """Put the step's result together with its spans in this run, and its logs' paths below the reports folder."""
        spans = tuple(self._spans[step.id].values())
        logs = tuple((name, path.relative_to(self._reports).as_posix()) for name, path in self._logs[step.id].items())
        return EndedStep(step.id.name, step.role, result, step.of_gate, step.optional, spans, logs)

    def _hear(self, step: Step, event: StepEvent) -> None:
        match event:
            case Activity(phase=phase, text=text):
                self._emit(Progress(step.id.job, phase, f"emulator gate: {text}" if step.of_gate else text))
            case Output(text=text):
                # The whole log is written when the step ends, which reports any fault.
                with suppress(OSError), self._log(step, step.id.name).open("ab") as stream:
                    stream.write(text.encode(errors="replace"))
                self._emit(LogChunk(step.id.job, step.id.name, text))
            case Span():
                self._spans[step.id].setdefault(event.start, event)

    def _log(self, step: Step, name: str) -> Path:
        logs = self._logs[step.id]
        if name not in logs:
            path = log_file(self._run_folder, step.id.job, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            logs[name] = path
        return logs[name]
