"""Runs generated cases until their time is up. It judges failures against the base, merges them and shrinks them."""

import itertools
import math
import re
import resource
import signal
import traceback
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType
from typing import Generic, Literal, Protocol, TypeVar

from npuemu import UNSUPPORTED
from npuemu.explore.exchange import Example, Fault, Novelty, Report, Request
from npuemu.explore.worker import Worker

CASE_SECONDS = 5
"""Of CPU time, for a case's kernel and for its reference."""

_FIRST_SECONDS = 1  # for a case's first run, since a slower one is rarely worth its time
_QUICK_SECONDS = CASE_SECONDS / 20  # the base must be this quick, for a change to be blamed for a hang
_CHECK = re.compile(r"(?P<place>\S+): error: .*\[(?P<check>[a-z-]+)\]")
_MARGIN = 4  # a change that only moves an error across the tolerance, by less than this factor, is not blamed
_SHRINKING_RUNS = {"regression": 150, "standing": 40, "new": 40, "bits": 20}
_SHRINKING_SHARE = 0.15  # of the time, for what does not fail the job
_MOST_DISPUTES, _DISPUTE_RUNS = 3, 12  # for each cause, and for each dispute
_MOST_FAULTS = 10
_REFERENCE_BYTES = 2 << 30


@dataclass(frozen=True)
class Outcome:
    """How one case ended on one side."""

    verdict: Literal["passed", "failed", "invalid"]
    """It is invalid if the op, its reference or the emulator does not take it."""
    message: str = ""
    cause: str = ""
    """Equal for failures that have one cause."""
    share: float = 0
    """The error, as a share of what is allowed."""
    bits: str = ""
    """A digest of the outputs, where there is no reference."""
    may_be_emulator: bool = False
    """Such a failure counts only if the base passes."""
    missed_change: bool = False
    """It is known that the case ran nothing that the change edits."""


INVALID = Outcome("invalid")
SLOW_REFERENCE = Outcome("invalid", "its reference takes too long")
TOO_SLOW = Outcome("failed", f"it takes over {CASE_SECONDS} CPU-seconds", "slow", math.inf, may_be_emulator=True)


def stopped(printed: str) -> Outcome:
    """The outcome of a case that the emulator stopped, or that crashed."""
    if UNSUPPORTED in printed:
        return INVALID
    lines = printed.splitlines() or ["it ended without a message"]
    message = next((line for line in lines if "error" in line), lines[-1]).partition(" (launched at ")[0]
    check = _CHECK.match(message)
    return Outcome("failed", message, f"{check['place']} {check['check']}" if check else message, math.inf)


def _without_place(outcome: Outcome) -> str:
    """Return its message without lines' numbers, which an edit moves, and without folders, as the base has its own."""
    return re.sub(r":\d+|\S*/", "", outcome.message)


def names_a_check(message: str) -> bool:
    return bool(_CHECK.search(message))


class Sized(Protocol):
    @property
    def size(self) -> int:
        """The elements of its largest operand."""


Case = TypeVar("Case", bound=Sized)


class Subject(Protocol[Case]):
    """An op that cases are generated for."""

    def cases(self) -> Iterator[Case]:
        """Each is run on the change before the next is asked for."""

    def run(self, case: Case, *, on_base: bool, seconds: float = CASE_SECONDS) -> Outcome: ...

    def smaller(self, case: Case) -> Iterator[Case]:
        """Simpler cases that are cheap to try."""

    def on_all_cores(self, case: Case) -> Iterator[Case]:
        """For a case that ran on fewer cores than the chip has, those that should show the same on all."""

    def example(self, case: Case) -> Example: ...


class ReferenceTooSlow(BaseException):
    """Stops a reference. It is no Exception, so that the reference's own handlers let it through."""


@contextmanager
def bounded() -> Iterator[None]:
    """Limits the time and the memory of a reference, since a generated attribute may ask for an enormous output."""

    def stop(_: int, frame: FrameType | None) -> None:
        if not any("importlib" in each.f_code.co_filename for each, _ in traceback.walk_stack(frame)):
            raise ReferenceTooSlow  # but not during an import, which would leave half a package behind

    limits = resource.getrlimit(resource.RLIMIT_AS)
    if limits[0] == resource.RLIM_INFINITY:
        used = int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + _REFERENCE_BYTES, limits[1]))
    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, CASE_SECONDS / 4, CASE_SECONDS / 4)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        resource.setrlimit(resource.RLIMIT_AS, limits)


@dataclass(frozen=True)
class _Failure(Generic[Case]):
    case: Case
    novelty: Novelty
    outcome: Outcome
    cases: int = 1
    is_disputed: bool = False
    """The base fails too, but in another way."""

    @property
    def cause(self) -> Hashable:
        return self.novelty, self.outcome.cause


class Search(Generic[Case]):
    """The cases come in the same order each time. Only how far it gets depends on the clock."""

    def __init__(self, subject: Subject[Case], request: Request) -> None:
        self._subject = subject
        self._request = request
        self._failures: dict[Hashable, _Failure[Case]] = {}
        self._disputes = Counter[Hashable]()
        self._started = Worker.cpu_seconds()
        self._cases = 0

    def run(self) -> Report:
        """It ends at the first regression, since that settles the job."""
        try:
            regression = self._explore()
            faults = [self._fault(regression, deadline=math.inf)] if regression else []
            others = sorted(self._failures.values(), key=lambda failure: failure.outcome.share < math.inf)
            for left, failure in zip(range(min(len(others), _MOST_FAULTS), 0, -1), others, strict=False):
                spare = min(self._request.seconds - self._spent(), self._request.seconds * _SHRINKING_SHARE)
                faults.append(self._fault(failure, deadline=self._spent() + spare / left))
        finally:
            Worker.stop_all()
        notes = [f"Only {_MOST_FAULTS} of {len(others)} causes are shown."] if len(others) > _MOST_FAULTS else []
        return Report(self._cases, round(self._spent(), 2), faults, notes)

    def _spent(self) -> float:
        return Worker.cpu_seconds() - self._started

    def _explore(self) -> _Failure[Case] | None:
        for case in self._subject.cases():
            outcome = self._subject.run(case, on_base=False, seconds=_FIRST_SECONDS)
            self._cases += outcome.verdict != "invalid"
            if outcome.missed_change and ("standing", outcome.cause) in self._failures:
                self._merge(_Failure(case, "standing", outcome))  # the base's kernel need not be compiled for it
            elif failure := self._judge(case, outcome):
                failure = self._regression_within(failure) or failure
                if failure.novelty != "regression":
                    self._merge(failure)
                elif self._repeats(failure):
                    return failure
            if self._spent() > self._request.seconds * (1 - _SHRINKING_SHARE * bool(self._failures)):
                break
        return None

    def _judge(self, case: Case, outcome: Outcome) -> _Failure[Case] | None:
        if outcome.verdict != "failed" and not outcome.bits:
            return None
        seconds = _QUICK_SECONDS if outcome is TOO_SLOW else CASE_SECONDS
        base = self._subject.run(case, on_base=True, seconds=seconds) if self._request.base else INVALID
        if outcome.verdict == "passed":
            differs = base.verdict == "passed" and base.bits != outcome.bits
            changed = replace(outcome, message="its output differs from the base's, and there is no reference")
            return _Failure(case, "bits", changed) if differs else None
        if base.verdict == "passed" and outcome.share >= _MARGIN * base.share:
            return _Failure(case, "regression", outcome)
        if outcome.may_be_emulator:
            return None
        if base.verdict == "invalid":
            return _Failure(case, "new", outcome)
        return _Failure(case, "standing", outcome, is_disputed=_without_place(base) != _without_place(outcome))

    def _regression_within(self, failure: _Failure[Case]) -> _Failure[Case] | None:
        """A simpler case may escape the base's fault, and keep the change's."""
        if not failure.is_disputed or self._disputes[failure.cause] == _MOST_DISPUTES:
            return None
        self._disputes[failure.cause] += 1
        for case in itertools.islice(self._subject.smaller(failure.case), _DISPUTE_RUNS):
            if self._spent() > self._request.seconds:
                break
            found = self._judge(case, self._subject.run(case, on_base=False, seconds=_FIRST_SECONDS))
            if found and found.novelty == "regression":
                return found
        return None

    def _repeats(self, failure: _Failure[Case]) -> bool:
        """Whether it also fails in fresh processes, where no earlier case has left anything behind."""
        Worker.stop_all()
        return self._alike(failure, failure.case) is not None

    def _merge(self, failure: _Failure[Case]) -> None:
        earlier = self._failures.get(failure.cause)
        smallest = earlier if earlier and earlier.case.size <= failure.case.size else failure
        self._failures[failure.cause] = replace(smallest, cases=earlier.cases + 1 if earlier else 1)

    def _alike(self, failure: _Failure[Case], case: Case) -> _Failure[Case] | None:
        """The failure with another case, if that fails in the same way."""
        outcome = self._subject.run(case, on_base=False)
        found = self._judge(case, outcome) if outcome.cause == failure.outcome.cause else None
        return replace(found, cases=failure.cases) if found and found.cause == failure.cause else None

    def _fault(self, failure: _Failure[Case], deadline: float) -> Fault:
        if failure.outcome is not TOO_SLOW:  # each try would take as long again
            confirmed = self._confirmed(failure, deadline)
            failure = self._shrunk(confirmed or failure, deadline)
            failure = failure if confirmed else self._confirmed(failure, deadline) or failure
        return Fault(failure.novelty, failure.outcome.message, failure.cases, self._subject.example(failure.case))

    def _confirmed(self, failure: _Failure[Case], deadline: float) -> _Failure[Case] | None:
        for case in self._subject.on_all_cores(failure.case):
            if found := self._alike(failure, case):
                return found
            if self._spent() > deadline:
                break
        return None

    def _shrunk(self, failure: _Failure[Case], deadline: float) -> _Failure[Case]:
        deadline = min(deadline, self._spent() + max(self._request.seconds, CASE_SECONDS))
        waiting = self._subject.smaller(failure.case)
        for _ in range(_SHRINKING_RUNS[failure.novelty]):
            if self._spent() > deadline or (case := next(waiting, None)) is None:
                break
            if found := self._alike(failure, case):
                failure, waiting = found, self._subject.smaller(case)
        return failure
