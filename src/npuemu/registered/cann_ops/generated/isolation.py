"""Runs an op's own Python in a worker, since a case outside the op's domain may crash the libraries that it calls."""

import resource
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from npuemu.explore import search
from npuemu.explore.worker import Worker, WorkerEndedError, WorkerTooSlowError
from npuemu.registered.cann_ops.arrays import Array
from npuemu.registered.cann_ops.cases import MOST_CPU_SECONDS, Case, UnusableCaseError
from npuemu.registered.cann_ops.golden import Assets, Inputs
from npuemu.registered.definitions import Definition

_STUCK_SECONDS = 3  # for one call, once the golden has imported what it needs


class IsolatedAssets(Assets):
    """Makes inputs and golden outputs in a worker, within the time and the memory that a search allows."""

    def __init__(self, folder: Path, op: Definition, soc: str, first: Case | None) -> None:
        """Each new worker begins with the small case `first`, so that no limit applies to the golden's imports."""
        super().__init__(folder, op, soc)
        self._first, self._has_answered = first, False
        self._worker = Worker(self._warmed_up, {})

    def inputs(self, case: Case, seed: str) -> Inputs:
        arrays: Inputs = self._ask("inputs", case=case, seed=seed)
        return arrays

    def expected(self, case: Case, inputs: Inputs, *, promote: bool) -> list[Array | None]:
        arrays: list[Array | None] = self._ask("expected", case=case, inputs=inputs, promote=promote)
        return arrays

    def answer(self, method: str, arguments: dict[str, Any]) -> object:
        """Call a method of `Assets` in the worker. What it raises is returned, for the caller to raise."""
        # Python's handlers of signals wait for a library's call to end, so only the kernel can stop a long one.
        seconds = _STUCK_SECONDS if self._has_answered else 2 * search.CASE_SECONDS
        _, most = resource.getrlimit(resource.RLIMIT_CPU)
        if most == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + seconds, most))
        try:
            with search.bounded():
                answer = getattr(super(), method)(**arguments)
        except (UnusableCaseError, search.ReferenceTooSlow) as error:
            return error
        except (MemoryError, ValueError, OverflowError) as error:
            return UnusableCaseError(f"its data cannot be made ({error!r})")
        self._has_answered |= method == "expected"
        return answer

    def _warmed_up(self) -> "IsolatedAssets":
        if self._first:
            with suppress(UnusableCaseError, ValueError):
                super().expected(self._first, super().inputs(self._first, ""), promote=False)
                self._has_answered = True
        return self

    def _ask(self, method: str, **arguments: object) -> Any:
        try:
            answer = self._worker.call("answer", method, arguments, seconds=MOST_CPU_SECONDS)
        except WorkerTooSlowError:
            raise search.ReferenceTooSlow from None
        except WorkerEndedError:
            raise UnusableCaseError("the op's Python crashes") from None
        if isinstance(answer, BaseException):
            raise answer
        return answer
