"""Reads cases from what a CANN repo's build.sh prints as it runs gtest and the examples, and from CANN's test kit."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from npuci.kinds.transcript import Transcript, numbered, programs_in
from npuci.results.model import Case, Outcome

UNIT_TESTS, EXAMPLES = "unit tests", "examples"  # as scripts/cann_ops*.sh name them

_GTEST = re.compile(r"\[ *(RUN|OK|FAILED|SKIPPED) *\] ([\w/]+)\.([\w/]+)(?:.*\((\d+) ms\))?")
_GTEST_TOTAL = re.compile(r"\[=+\] (\d+) tests? from \d+ test (?:suite|case)s? ran")
_OUTCOMES = {"OK": Outcome.PASSED, "FAILED": Outcome.FAILED, "SKIPPED": Outcome.SKIPPED}
_EXAMPLE_ENDS = re.compile(r"[Rr]un (test_\w+),? (?:execute samples )?(success|failed)")
_EXAMPLE_STARTS = re.compile(r"Start compile and run examples? file: \S*?(\w+)\.cpp")
_CALLS_NO_OP = re.compile(r"npuci: calls no op: \S*?(\w+)\.cpp")  # from scripts/cann_ops.sh
_COMPILER_SAYS = re.compile(r"\d* *\||\S+:\d+(?::\d+)?: (?:warning|note)|\S+: In ")  # it quotes the source
_FAILURE = re.compile(r"(?i:\bfail(?:ed|s|ures?)?\b|\bmismatch(?:es)?\b|\bacl ?error\b)|\bERROR\b|失败|[✗✘❌]")
_NO_FAILURES = re.compile(
    r"(?:^|(?<=[,:;(] )|(?<=\())0(?: ?/ ?\d+)? (?:tests? |cases? )?(?:fail|mismatch)\w*|\bno (?:fail|mismatch)\w*"
    r"|(?:fail\w*|mismatch\w*|失败)(?: \w+)? *[:：=] *0(?![\w.]*[1-9])",
    re.IGNORECASE,
)
_RESULT = re.compile(r"pass|result|output|通过|[✓✔✅]", re.IGNORECASE)
_SYSTEM_TEST = re.compile(r"npuci: case (.*) is (.+)")
_TIME_OF_LINE = re.compile(r"^\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\] ?", re.MULTILINE)  # which build.sh puts in front
_NO_KIT = (
    "CANN's test kit cannot start. Put it in the pool's 'third_party' folder as ops-test-kit, and install pandas, "
    "openpyxl and numpy<2."
)
_NONE_FOUND = re.compile(r"ERROR: .* (?:doesn't|does not|do not) have .*example")


def read_run(output: str, exit_status: int) -> list[Case]:
    """Returns the cases in all that the test command printed."""
    idle = set(_CALLS_NO_OP.findall(output))
    programs = programs_in(_TIME_OF_LINE.sub("", output), exit_status)
    return numbered(case for program in programs for case in program.checked(_cases(program, idle), _GTEST_TOTAL))


def _cases(program: Transcript, idle: Collection[str]) -> list[Case]:
    if program.name.endswith(".csv"):
        return _system_tests(program)
    cases = [*_gtests(program), *_examples(program, idle)]
    missing = next(filter(_NONE_FOUND.search, program.lines), "")
    if missing or (not cases and program.status == 0 and program.name in (UNIT_TESTS, EXAMPLES)):
        cases.append(program.fault("none ran", missing or f"The op has {program.name}, but build.sh ran none."))
    return cases


def _system_tests(program: Transcript) -> list[Case]:
    """Returns the cases of CANN's test kit. As in the repos' own CI, any status but PASS is a failure."""
    if "npuci: no test kit" in program.lines:
        return [replace(program.silent(_NO_KIT), hides_tests=True)]
    suite = PurePosixPath(program.name).stem
    cases = [
        Case(suite, match[1], Outcome.PASSED)
        if match[2] == "PASS"
        else Case(suite, match[1], Outcome.FAILED, message=f"The test kit gives it the status {match[2]}.")
        for match in filter(None, map(_SYSTEM_TEST.fullmatch, program.lines))
    ]
    if not cases and program.status == 0:
        return [program.fault("none ran", "The test kit reported none of this file's cases.")]
    return cases


def _gtests(program: Transcript) -> Iterator[Case]:
    running: dict[tuple[str, str], int] = {}
    ended = counted = 0
    for number, line in enumerate(program.lines):
        if total := _GTEST_TOTAL.search(line):
            counted += int(total[1])
        elif not (match := _GTEST.search(line)):
            continue
        elif match[1] == "RUN":
            running[match[2], match[3]] = number
        elif (start := running.pop((match[2], match[3]), None)) is not None:  # the summary names failures again
            ended += 1
            said = program.lines[start + 1 : number][:200] if match[1] != "OK" else []
            message = " ".join(said[:6])[:400]
            yield Case(match[2], match[3], _OUTCOMES[match[1]], int(match[4] or 0) / 1000, message, "\n".join(said))
    for suite, name in running:
        yield Case(suite, name, Outcome.ERROR, message="The test program ended during this test.")
    if counted != ended and not running:
        yield program.fault("totals", f"gtest reported {ended} results, and counted {counted} tests.", Outcome.ERROR)


def _examples(program: Transcript, idle: Collection[str]) -> Iterator[Case]:
    """Returns a case for each example. `idle` names those whose source calls no op."""
    since = 0  # the line after the last that build.sh printed about an example
    started = ""
    has_verdicts = any(map(_EXAMPLE_ENDS.search, program.lines))
    for number, line in enumerate(program.lines):
        if end := _EXAMPLE_ENDS.search(line):
            said = program.lines[since:number]
            yield _example(end[1], said, idle) if end[2] == "success" else program.fault(end[1], end[0])
            since = number + 1
        elif start := _EXAMPLE_STARTS.search(line):
            if started and not has_verdicts:  # ops-transformer prints none, and stops at the first failure
                yield _example(started, program.lines[since:number], idle)
            started, since = start[1], number + 1
    if started and not has_verdicts and program.status == 0:
        yield _example(started, program.lines[since:], idle)


def _example(name: str, lines: list[str], idle: Collection[str]) -> Case:
    """Returns the case of an example that exited 0, as many do whatever they found."""
    said = [line for line in lines if not _COMPILER_SAYS.match(line)]
    if failure := next(filter(_reports_failure, said), None):
        message = f"It exited 0, but printed: {failure[:400]}"
        return replace(Transcript(EXAMPLES, said, 0).fault(name, message), hides_tests=False)
    if name in idle and not any(map(_RESULT.search, said)):
        return Case(EXAMPLES, name, Outcome.SKIPPED, message="The example calls no op, and printed no result.")
    return Case(EXAMPLES, name, Outcome.PASSED)


def _reports_failure(line: str) -> bool:
    return bool(_FAILURE.search(_NO_FAILURES.sub("", line)))
