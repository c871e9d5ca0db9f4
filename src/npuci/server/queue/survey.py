"""Works out what a checkout requires: in this process, or in the sandbox if it holds a fork's files."""

from __future__ import annotations

import asyncio
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from subprocess import PIPE

from npuci.config.base import Trigger
from npuci.config.load import Config
from npuci.errors import NpuciError, UsageError
from npuci.plan.project import Project
from npuci.plan.requirement import Requirement, requirement_of
from npuci.run.stopping import to_the_end
from npuci.serialise import dump, load

_SECONDS = 600


@dataclass(frozen=True)
class Survey:
    """The question of what one checkout requires. Its fields are as for `requirement_of`."""

    config: Config
    event: Trigger
    since: str
    earlier: Sequence[Requirement]
    whole: bool
    project: Project | None = None  # the checkout, where this process may read it

    def answer(self) -> Requirement:
        return requirement_of(
            self.project or Project(self.config), self.event, self.since, self.earlier, whole=self.whole
        )

    async def carry_out(self, sandbox: Sequence[str]) -> Requirement:
        """Answer it, in another process if `sandbox` has the words that start one. That one's answer is only JSON."""
        if not sandbox:
            return await to_the_end(asyncio.to_thread(self.answer))
        command = *sandbox, sys.executable, "-P", "-c", f"from {__name__} import answer_input; answer_input()"
        process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env={})
        try:
            output, complaint = await asyncio.wait_for(process.communicate(pickle.dumps(self)), _SECONDS)
        except TimeoutError:
            raise UsageError(f"Planning took over {_SECONDS // 60} minutes. Try `npuci plan` in a checkout.") from None
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        try:
            return load(Requirement, output)
        except ValueError:
            raise UsageError(complaint.decode(errors="replace").strip()[-2000:] or "Planning was killed.") from None


def answer_input() -> None:
    """Answer the survey that is on the standard input. This is the sandbox's side."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr  # a kind from another package may print
    try:
        answers.write(dump(pickle.load(sys.stdin.buffer).answer()))
    except NpuciError as error:
        sys.exit(str(error))
