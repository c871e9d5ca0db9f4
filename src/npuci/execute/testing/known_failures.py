"""Excuses the failures that `known_failures` lists, as long as they kept no other test from running."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from npuci.execute.environments.process import Ending
from npuci.execute.specs import TestSpec
from npuci.kinds.transcript import is_marked
from npuci.results.model import Case, Outcome

_BETWEEN_COMMANDS = re.compile(r"\n|&&|;")
_FAILURE_STATUSES = range(1, 126)  # higher ones are the shell's, for a missing program or a signal
_HIDES_TESTS = (
    "known_failures does not apply, since some tests may not have run, or a fixture that tests share failed at its end."
)
_CUT_SHORT = (
    "known_failures does not apply, since the test command did not run to its end, or failed after the tests. "
    "If a command follows the one with the known failure, end that one with `|| true`: its report still counts."
)


def excuse(
    spec: TestSpec, cases: Sequence[Case], ending: Ending, output: str, *, by_pytest: bool
) -> tuple[list[Case], str]:
    """Marks the known failures among the cases. If they are not excused, it marks none and says why."""
    marked = [replace(case, known=reason) if (reason := _excuse_for(case, spec)) else case for case in cases]
    if not any(case.known for case in marked):
        return list(cases), ""
    # Other programs report an error where a test could not start or did not finish, and it may stand for many.
    if any((case.hides_tests and case.failed) or (case.outcome is Outcome.ERROR and not by_pytest) for case in cases):
        return list(cases), _HIDES_TESTS
    if any(case.bad for case in marked) or _ran_to_end(spec.command, ending, output, by_pytest=by_pytest):
        return marked, ""
    return list(cases), _CUT_SHORT


def _excuse_for(case: Case, spec: TestSpec) -> str:
    """Returns the reason of the entry that lists this failure, or ""."""
    entries = spec.known_failures if case.failed else ()
    return next((entry.excuse for entry in entries if entry.names(case.classname, case.name)), "")


def _ran_to_end(command: str, ending: Ending, output: str, *, by_pytest: bool) -> bool:
    """Tells whether the known failures alone account for how the command ended.

    Where there are entries, the plugin keeps failing tests out of pytest's exit status. So that must be 0.
    """
    if not (ending.status or ending.timed_out):
        return True
    if by_pytest or ending.timed_out or ending.status not in _FAILURE_STATUSES:
        return False
    pieces = (piece.strip() for piece in _BETWEEN_COMMANDS.split(command.replace("\\\n", " ")))
    commands = [piece for piece in pieces if piece and not piece.startswith("#")] or [""]
    reporting = next((each for each in commands if "{junit}" in each), commands[0])
    return is_marked(output) or reporting.startswith("exec ") or commands.index(reporting) == len(commands) - 1
