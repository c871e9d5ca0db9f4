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
from typing import IO, TypeVar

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
from npuci.serialise import build, dump, load, plain

T = TypeVar("T")
S = TypeVar("S", bound=StepSpec)
_SECONDS_FOR_AN_ANSWER = 600
_LONGEST_ANSWER = 256 << 20  # bytes


@dataclass(frozen=True)
class _Answer:
    """One line from the other process: what a method of its reader returned, or else the error that it raised."""

    value: object = None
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
        planned = self._ask(Planned, "plan", without_credentials)
        jobs = tuple(replace(job, target=targets[job.target_name]) for job in planned.plan.jobs)
        own_steps = step_jobs(request.config.pipeline)
        steps = tuple(replace(own_steps[step.id], reasons=step.reasons) for step in planned.plan.steps)
        info = replace(planned.info, id=new_run_id(), pull_request=request.origin.pull_request, baseline=False)
        return replace(planned, plan=replace(planned.plan, jobs=jobs, steps=steps), info=info)

    def lint(self, job: Job) -> Linted:
        return self._ask(Linted, "lint", job.id)

    def stage(self, job: Job, placement: Placement) -> Staged:
        return _as_placed(self._ask(Staged, "stage", job.id, placement), placement)

    def stage_base(self, job: Job, placement: Placement) -> Staged | None:
        staged: Staged | None = self._ask(Staged | None, "stage_base", job.id, placement)  # type: ignore[arg-type]
        return staged and _as_placed(staged, placement)

    def stage_step(self, job: StepJob, placement: Placement) -> CommandSpec:
        spec = self._ask(CommandSpec, "stage_step", job.id, placement)
        return replace(_placed(spec, placement), cards=job.settings.cards, secrets=job.settings.secrets)

    def files_among(self, names: Collection[str]) -> list[str]:
        return self._ask(list[str], "files_among", names)

    def save(self) -> None:
        """Nothing that was read there is kept for another run."""

    def _ask(self, kind: type[T], *question: object) -> T:
        """Send a method's name with its arguments, and check that the answer is a `kind`."""
        try:
            answer = load(_Answer, self._exchange(pickle.dumps(question)))
            if answer.error:
                raise (UsageError if answer.exit_status is Exit.USAGE else InfrastructureError)(answer.error)
            return build(kind, answer.value)
        except (ValueError, OSError):
            raise CancelledError() if self._stop.is_set() else self._breakdown() from None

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
    return replace(spec, image=placement.image, device=placement.device, secrets=())


def _answer_until_closed() -> None:
    """Be the other process. The first question is `plan`, and later ones name its jobs by their ids."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr  # a kind from another package may print
    with suppress(EOFError):
        while True:
            method, *arguments = pickle.load(sys.stdin.buffer)
            try:
                if method == "plan":
                    reader = DirectReader(*arguments)
                    value = reader.plan()
                    jobs = {job.id: job for job in value.plan.all_jobs}
                else:
                    value = getattr(reader, method)(*(jobs[a] if isinstance(a, JobId) else a for a in arguments))
                answer = _Answer(plain(value))
            except (NpuciError, OSError) as error:
                answer = _Answer(error=describe(error), exit_status=getattr(error, "exit_status", Exit.INFRASTRUCTURE))
            answers.write(dump(answer) + b"\n")
            answers.flush()


if __name__ == "__main__":
    _answer_until_closed()
