"""Reads cases from test programs that only print their verdicts. Many of them exit 0 whatever they found."""

from __future__ import annotations

import re
from collections.abc import Iterator

from npuci.kinds.base import Kind
from npuci.kinds.transcript import Transcript, cut_short, numbered, programs_in
from npuci.results.model import Case, Outcome

_PASS = r"[✓✔✅]|pass(?:ed)?|success|通过"
_FAIL = r"[✗✘❌]|fail(?:ed|ure)?|失败"
_VERDICT = rf"(?:(?P<passed>{_PASS})|{_FAIL})"
_CASES = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<name>.{{1,200}}?)\s*[:：]\s*\[?{_VERDICT}\]?[.!]?",  # basic: ✓
        r"(?P<name>.{1,200}?)\s*[:：]\s*(?:(?P<passed>[✓✔✅])|[✗✘❌]).*",  # basic: ✗ (3 mismatches)
        rf"\[\s*{_VERDICT}\s*\]\s*(?P<name>.{{0,200}}).*",  # [Success] Case accuracy is verification passed.
        r"(?:(?P<passed>[✓✔✅])|[✗✘❌])\s*(?P<name>.{0,200}).*",
        rf"(?P<name>test)\s+{_VERDICT}[.!]?",
    )
)
_COMPARE = re.compile(r"(?P<name>Compare) (?:(?P<passed>success)|failed)")
_TOTALS = re.compile(r"(?:通过|\bpassed)\s*[:：=]\s*(\d+)\W+(?:失败|failed)\s*[:：=]\s*(\d+)", re.IGNORECASE)
_WORKER_DIED = re.compile(r"(?:Process|Exception in thread) \S+(?: \(.*\))?:")
_UNHEEDED = re.compile(r"npuci: the assertion at .* failed in a worker")  # printed by npuci_pytest.script
_ACL_ERROR = re.compile(r"ACL (?:错误|[Ee]rror)|\baclError\s*:|\bfailed\. ERROR: |^\[ERROR\]")


class PrintingKind(Kind):
    """Judges a kind's test programs by the verdicts that they print."""

    def read_output(self, output: str, exit_status: int) -> list[Case]:
        runs = [(program, cases_of(program)) for program in programs_in(output, exit_status)]
        if not any(cases for _, cases in runs):
            return []  # `test.require` may still judge it
        return numbered(case for program, cases in runs for case in cases or [program.silent("It printed no verdict.")])


def cases_of(program: Transcript) -> list[Case]:
    """Returns the verdicts that one program printed, checked against its totals and its exit status."""
    cases = list(_verdicts(program))
    passed = sum(not case.bad for case in cases)
    totals = [match for line in program.lines if (match := _TOTALS.search(line))]
    if totals:
        line, counts = totals[-1].string, (int(totals[-1][1]), int(totals[-1][2]))
        if cases and counts != (passed, len(cases) - passed):
            message = f"It printed {passed} passes and {len(cases) - passed} failures, and then counted: {line}"
            cases.append(program.fault("totals", message))
        elif not cases and any(counts):
            cases.append(program.fault("totals", line) if counts[1] else Case(program.name, "totals", Outcome.PASSED))
    # The usual CHECK_ACL macro returns false, which in `main` is exit status 0.
    if error := next(filter(_ACL_ERROR.search, program.lines), "") or _unheeded_exception(program):
        cases = cut_short(cases) if any(case.bad for case in cases) else [*cases, program.fault("runtime", error[:400])]
    return program.checked(cases, _TOTALS)


def _unheeded_exception(program: Transcript) -> str:
    """Returns what ended a worker of a Python program that still exited 0, or an assertion that it only printed."""
    if program.status != 0:
        return ""
    for error in program.tracebacks:  # CANN's own workers often end in one as the program exits
        if error.text.startswith("AssertionError") or (error.is_of_repo and _WORKER_DIED.fullmatch(error.line_before)):
            return error.text
    return next(filter(_UNHEEDED.match, program.lines), "")


def _verdicts(program: Transcript) -> Iterator[Case]:
    previous = 0
    for number, line in enumerate(program.lines):
        match = _COMPARE.search(line) or next(filter(None, (pattern.fullmatch(line) for pattern in _CASES)), None)
        if not match or _TOTALS.search(line):
            continue
        name = match["name"] or "result"
        if match["passed"]:
            yield Case(program.name, name, Outcome.PASSED)
        else:
            detail = "\n".join(program.lines[max(previous, number - 20) : number + 1])
            yield Case(program.name, name, Outcome.FAILED, message=line[:400], detail=detail)
        previous = number + 1
