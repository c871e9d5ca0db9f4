"""Reads a checkout that nobody trusts in another process, which `Request.sandbox` confines.

Questions go there as pickles. Answers come back as JSON of a known type, since that process has read hostile files.
Whatever it answers, this side decides where each step runs and whether the run is a baseline.
"""

from __future__ import annotations

import asyncio
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO, Any, TypeVar

from npuci.engine.base import Placement
from npuci.engine.resources import Resources
from npuci.errors import CancelledError, Exit, InfrastructureError, NpuciError, UsageError, describe
from npuci.execute.cache.store import Store
from npuci.execute.specs import CommandSpec, StepSpec
from npuci.plan.model import Job, StepJob
from npuci.plan.steps import step_jobs
from npuci.results.model import JobId
from npuci.run.reading.info import new_run_id
from npuci.run.reading.reader import DirectReader, Linted, Planned
from npuci.run.reading.staging import Staged
from npuci.run.request import Request
from npuci.serialise import dump, load

S = TypeVar("S", bound=StepSpec)
_SECONDS_FOR_AN_ANSWER = 600
_LONGEST_ANSWER = 256 << 20  # bytes


@dataclass(frozen=True)
class _Answer:
    """One line from the other process. Only the field that was asked for is set, or else `error`."""

    planned: Planned | None = None
    linted: Linted | None = None
    staged: Staged | None = None
    command: CommandSpec | None = None
    files: tuple[str, ...] = ()
    error: str = ""
    exit_status: Exit = Exit.INFRASTRUCTURE  # of the error


@asynccontextmanager
async def sandboxed_reader(request: Request, stop: asyncio.Event) -> AsyncIterator[SandboxedReader]:
    """Start the other process. Setting `stop` ends it, and with it any wait for an answer."""
    command = [*request.sandbox, sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as complaints,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=complaints, env={}) as process,
    ):
        stopping = asyncio.create_task(stop.wait())
        stopping.add_done_callback(lambda _: process.kill())
        try:
            yield SandboxedReader(request, process, complaints, stop)
        finally:
            stopping.cancel()
            process.kill()


class SandboxedReader:
    """A `Reader` that passes each question on to a `DirectReader` in the other process."""

    def __init__(
        self, request: Request, process: subprocess.Popen[bytes], complaints: IO[bytes], stop: asyncio.Event
    ) -> None:
        self.store = Store(request.resources.cache)
        self._request = request
        self._process = process
        self._complaints = complaints
        self._stop = stop
        self._turn = threading.Lock()  # the thread of a cancelled job may still be waiting for its answer

    def plan(self) -> Planned:
        request, targets = self._request, self._request.config.pipeline.targets
        without_credentials = replace(request, resources=Resources(request.resources.cache))
        planned = self._ask("plan", without_credentials).planned
        assert planned
        jobs = tuple(replace(job, target=targets[job.target_name]) for job in planned.plan.jobs)
        own_steps = step_jobs(request.config.pipeline)
        steps = tuple(replace(own_steps[step.id], reasons=step.reasons) for step in planned.plan.steps)
        info = replace(planned.info, id=new_run_id(), pull_request=request.origin.pull_request, baseline=False)
        return replace(planned, plan=replace(planned.plan, jobs=jobs, steps=steps), info=info)

    def lint(self, job: Job) -> Linted:
        linted = self._ask("lint", job.id).linted
        assert linted
        return linted

    def stage(self, job: Job, placement: Placement) -> Staged:
        staged = self._ask("stage", job.id, placement).staged
        assert staged
        return _as_placed(staged, placement)

    def stage_base(self, job: Job, placement: Placement) -> Staged | None:
        staged = self._ask("stage_base", job.id, placement).staged
        return staged and _as_placed(staged, placement)

    def stage_step(self, job: StepJob, placement: Placement) -> CommandSpec:
        command = self._ask("stage_step", job, placement).command
        assert command
        return replace(_placed(command, placement), cards=job.settings.cards)

    def files_among(self, names: Collection[str]) -> list[str]:
        return list(self._ask("files_among", names).files)

    def save(self) -> None:
        """Nothing that was read there is kept for another run."""

    def _ask(self, *question: object) -> _Answer:
        try:
            answer = load(_Answer, self._exchange(pickle.dumps(question)))
        except (ValueError, OSError):
            raise CancelledError() if self._stop.is_set() else self._breakdown() from None
        if answer.error:
            raise (UsageError if answer.exit_status is Exit.USAGE else InfrastructureError)(answer.error)
        return answer

    def _exchange(self, question: bytes) -> bytes:
        process, deadline = self._process, threading.Timer(_SECONDS_FOR_AN_ANSWER, self._process.kill)
        assert process.stdin and process.stdout  # noqa: PT018
        with self._turn:
            deadline.start()
            try:
                process.stdin.write(question)
                process.stdin.flush()
                return process.stdout.readline(_LONGEST_ANSWER)
            finally:
                deadline.cancel()

    def _breakdown(self) -> InfrastructureError:
        self._process.kill()
        self._complaints.seek(0)
        said = self._complaints.read(1 << 20).decode(errors="replace").strip().rpartition("\n")[2][:400]
        why = said or f"It was killed, or took over {_SECONDS_FOR_AN_ANSWER // 60} minutes"
        return InfrastructureError(
            f"The process that reads this commit's files has ended: {why.rstrip('.')}. "
            "`npuci plan` in a checkout shows whether they are at fault, and `npuci server.check` whether the host is."
        )


def _as_placed(staged: Staged, placement: Placement) -> Staged:
    return replace(
        staged,
        build=_placed(staged.build, placement),
        host_test=staged.host_test and _placed(staged.host_test, placement),
        test=_placed(staged.test, placement),
        base=staged.base and _as_placed(staged.base, placement),
    )


def _placed(spec: S, placement: Placement) -> S:
    """Give a step the image and the device that this side chose."""
    return replace(spec, image=placement.image, device=placement.device)


class _Answerer:
    """The other process's side: a method for each question."""

    def plan(self, request: Request) -> _Answer:
        self._reader = DirectReader(request)
        planned = self._reader.plan()
        self._jobs = {job.id: job for job in planned.plan.jobs}
        return _Answer(planned=planned)

    def lint(self, job: JobId) -> _Answer:
        return _Answer(linted=self._reader.lint(self._jobs[job]))

    def stage(self, job: JobId, placement: Placement) -> _Answer:
        return _Answer(staged=self._reader.stage(self._jobs[job], placement))

    def stage_base(self, job: JobId, placement: Placement) -> _Answer:
        return _Answer(staged=self._reader.stage_base(self._jobs[job], placement))

    def stage_step(self, job: StepJob, placement: Placement) -> _Answer:
        return _Answer(command=self._reader.stage_step(job, placement))

    def files_among(self, names: Collection[str]) -> _Answer:
        return _Answer(files=tuple(self._reader.files_among(names)))

    def answer(self, question: str, *arguments: Any) -> _Answer:
        try:
            answer: _Answer = getattr(self, question)(*arguments)
        except NpuciError as error:
            return _Answer(error=str(error), exit_status=error.exit_status)
        except OSError as error:
            return _Answer(error=describe(error))
        return answer


def _answer_until_closed() -> None:
    answerer, answers = _Answerer(), sys.stdout.buffer
    sys.stdout = sys.stderr  # a kind from another package may print
    with suppress(EOFError):
        while True:
            answers.write(dump(answerer.answer(*pickle.load(sys.stdin.buffer))) + b"\n")
            answers.flush()


if __name__ == "__main__":
    _answer_until_closed()
