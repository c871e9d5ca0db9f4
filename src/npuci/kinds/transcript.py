"""Splits the output of a default test command, which marks where each program starts and how it ends."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from npuci.results.model import Case, Outcome

_START = re.compile(r"^npuci: start (.+)\n", re.MULTILINE)
_END = re.compile(r"^npuci: exit status (\d+)$", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_TRACEBACK = re.compile(
    r"^(?P<before>.*)\nTraceback \(most recent call last\):\n(?P<frames>(?:.*\n){1,400}?)"
    r"(?P<last>[A-Za-z_][\w.]*(?:Error|Exception|Exit|Interrupt)(?::.*)?)$",
    re.MULTILINE,
)
_OWN_FRAME = re.compile(r'^File "[^/<]', re.MULTILINE)  # the workspace's paths are relative in the output
_DETAIL_LINES = 30
_KILLED = 128  # and higher: the exit status after a signal


class PrintedException(NamedTuple):
    """Describes a traceback in a program's output."""

    line_before: str
    is_of_repo: bool  # whether it passed through the repo's own code
    text: str  # its last line


@dataclass(frozen=True)
class Transcript:
    """Holds what one test program printed, and how it ended."""

    name: str
    lines: list[str]
    status: int | None  # None if it never ended

    def fault(self, name: str, message: str, outcome: Outcome = Outcome.FAILED) -> Case:
        """Returns a case for a failure of the whole program, with the end of the output as its detail."""
        detail = "\n".join(self.lines[-_DETAIL_LINES:])
        return Case(self.name, name, outcome, message=message, detail=detail, hides_tests=True)

    @property
    def tracebacks(self) -> list[PrintedException]:
        """Lists the exceptions that Python printed."""
        found = _TRACEBACK.finditer("\n".join(["", *self.lines]))
        return [
            PrintedException(each["before"], bool(_OWN_FRAME.search(each["frames"])), each["last"]) for each in found
        ]

    def silent(self, message: str) -> Case:
        """Returns the skipped case that stands for a program which proved nothing."""
        return Case(self.name, "output", Outcome.SKIPPED, message=message)

    def checked(self, cases: list[Case], totals: re.Pattern[str]) -> list[Case]:
        """Returns the cases, and one more if the program ended badly though none of them failed.

        A program that fails without printing its `totals`, or is killed, may have stopped at that failure.
        """
        if self.status == 0:
            return cases
        if any(case.bad for case in cases):
            has_finished = self.status is not None and self.status < _KILLED and any(map(totals.search, self.lines))
            return cases if has_finished else cut_short(cases)
        how = "did not finish" if self.status is None else f"exited {self.status}"
        said = [*filter(None, self.lines), *(error.text for error in self.tracebacks)]
        last = said[-1] if said else "no output"
        return [*cases, self.fault("exit status", f"It {how}: {last[:400]}", Outcome.ERROR)]


def programs_in(output: str, exit_status: int) -> Iterator[Transcript]:
    """Split the output at the marks. That of a command of the user's own has none, and is one program's."""
    if not _START.search(plain := _COLOUR.sub("", output)) and plain.strip():
        yield Transcript("output", _lines(plain), exit_status)
    yield from marked_programs(output)


def marked_programs(output: str) -> Iterator[Transcript]:
    """Returns the programs whose start the output marks."""
    _, *marked = _START.split(_COLOUR.sub("", output))
    for name, text in zip(marked[::2], marked[1::2], strict=True):
        end = _END.search(text)
        yield Transcript(name, _lines(text[: end.start()] if end else text), int(end[1]) if end else None)


def is_marked(output: str) -> bool:
    """Tells whether this is a default test command's output. Such a command goes on after a program has failed."""
    return bool(_START.search(output))


def cut_short(cases: Iterable[Case]) -> list[Case]:
    """Returns the cases of a program that may not have reached its later tests."""
    return [replace(case, hides_tests=case.bad) for case in cases]


def numbered(cases: Iterable[Case]) -> list[Case]:
    """Returns the cases, with a number on each name that comes again, so that no case hides another."""
    seen: Counter[str] = Counter()
    result = []
    for case in cases:
        seen[case.id] += 1
        result.append(replace(case, name=f"{case.name} ({seen[case.id]})") if seen[case.id] > 1 else case)
    return result


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.strip().splitlines()]
