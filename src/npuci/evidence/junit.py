"""Reads JUnit XML as one result for each logical test, whichever program wrote the file.

junitparser says what each `testcase` element holds. This module adds the rules for counting: repeated elements are
one test, the totals in the file are not trusted, and outcomes that a writer hides in attributes are found.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from npuci.errors import ReportError
from npuci.evidence.junit_xml import MAX_TEXT, SUITE_TAGS, NotJUnitError, clip, parse_report
from npuci.evidence.properties import with_measurements
from npuci.results.model import Case, Outcome

__all__ = ["NotJUnitError", "read_junit"]

MAX_TESTS = 200_000
MAX_MESSAGE = 4_000  # characters; longer texts lose their middle

SEVERITY = list(Outcome)
# GoogleTest and CTest give some outcomes only as a `status` or `result` attribute.
STATED_OUTCOMES = {
    **dict.fromkeys(("notrun", "disabled", "skipped", "suppressed", "ignored"), Outcome.SKIPPED),
    **dict.fromkeys(("fail", "failed", "failure"), Outcome.FAILED),
    "error": Outcome.ERROR,
}
# CTest writes these as skips, though it counts them as failed.
COULD_NOT_START = ("Unable to find executable", "Required Files Missing", "Fixture dependency failed")
COLOUR_CODE = re.compile(r"#x1B\[[0-9;]*[mK]")


def read_junit(path: Path) -> list[Case]:
    """The file's tests, recounted from its elements. Tests of one name in different suites stay apart."""
    root = parse_report(path)
    cases: dict[tuple[Element, str, str], Case] = {}
    for suite, element in _test_elements(root, root):
        case = _read_case(element)
        if not case.name and case.outcome is Outcome.PASSED:
            continue  # pytest's trace of the test that it was interrupted in
        key = suite, case.classname, case.name
        cases[key] = _merge(cases[key], case) if key in cases else case
        if len(cases) > MAX_TESTS:
            raise ReportError(f"{path}: past the limit of {MAX_TESTS:,} tests. Split the report.")
    return list(map(with_measurements, cases.values()))


def _test_elements(parent: Element, suite: Element) -> Iterator[tuple[Element, Element]]:
    """Each `testcase` below `parent`, with its suite. A suite's own failure counts as a test.

    junitparser's own walk passes over such failures, and over tests directly below `testsuites`.
    """
    for child in parent:
        if child.tag == "testcase":
            yield suite, child
        elif child.tag in ("error", "failure"):
            stand_in = Element("testcase", classname=suite.get("name", ""), name="(suite)")
            stand_in.append(child)
            yield suite, stand_in
        else:
            yield from _test_elements(child, child if child.tag in SUITE_TAGS else suite)


def _read_case(element: Element) -> Case:
    from junitparser import Error, Failure, Property, Skipped, SystemErr, SystemOut, xunit2

    outcomes = {Skipped: Outcome.SKIPPED, Failure: Outcome.FAILED, Error: Outcome.ERROR}
    test = xunit2.TestCase.fromelem(element)
    results = test.result
    message = _join((result.message for result in results), MAX_MESSAGE)
    detail = _join((result.text for result in results), MAX_TEXT)
    outcome = _worst(Outcome.PASSED, *(outcomes[type(result)] for result in results))
    if outcome is Outcome.SKIPPED and "status" in element.attrib and message.startswith(COULD_NOT_START):
        outcome = Outcome.ERROR
    for stated in (element.get("status", ""), element.get("result", "")):
        if stated.lower() in STATED_OUTCOMES:
            message = stated if outcome is Outcome.PASSED else message
            outcome = _worst(outcome, STATED_OUTCOMES[stated.lower()])

    output = ""
    if outcome in (Outcome.FAILED, Outcome.ERROR):
        output = _join((entry.text for entry in test if isinstance(entry, SystemOut | SystemErr)), MAX_TEXT)
    retried = len(element) > 0 and (bool(test.interim_result) or element.find("rerun") is not None)
    properties = [Property.fromelem(child) for child in element.iter("property")]
    return Case(
        classname=clip(test.classname or "", MAX_MESSAGE),
        name=clip(test.name or "", MAX_MESSAGE),
        outcome=outcome,
        seconds=_seconds(element.get("time", "")),
        message=message,
        detail=detail or output,  # CTest gives nothing but the output
        flaky=retried and outcome is Outcome.PASSED,
        properties=tuple((each.name or "", each.value or "") for each in properties),
        output=output,
    )


def _merge(earlier: Case, later: Case) -> Case:
    """Joins two elements of one test, which appears again for its teardown and for each retry.

    pytest writes a failed attempt as if it had passed, so a test that passed twice is flaky.
    """
    outcome = _worst(earlier.outcome, later.outcome)
    return replace(
        later,
        outcome=outcome,
        seconds=earlier.seconds + later.seconds,
        message=_join((earlier.message, later.message), MAX_MESSAGE),
        detail=_join((earlier.detail, later.detail), MAX_TEXT),
        flaky=outcome is Outcome.PASSED,
        properties=later.properties or earlier.properties,
        output=_join((earlier.output, later.output), MAX_TEXT),
    )


def _worst(*outcomes: Outcome) -> Outcome:
    return max(outcomes, key=SEVERITY.index)


def _join(texts: Iterable[str | None], limit: int) -> str:
    """The distinct texts, one below the other, without terminal colours."""
    distinct = dict.fromkeys(text.strip() for text in texts if text)
    return clip(COLOUR_CODE.sub("", "\n".join(distinct)), limit)


def _seconds(text: str) -> float:
    """Reads a duration. A comma separates thousands, unless it can only be a decimal mark. Nonsense is zero."""
    thousands = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text.strip())
    try:
        seconds = float(text.replace(",", "" if thousands else "."))
    except ValueError:
        return 0.0
    return seconds if 0 <= seconds < math.inf else 0.0
