"""Writes a whole run as one JUnit file, in the form that Jenkins and GitLab read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from npuci.evidence.junit_xml import spell_out_forbidden
from npuci.evidence.properties import profile_rows, properties_of
from npuci.files import replacing
from npuci.results.model import Case, JobResult, Outcome, RunResult, Status

if TYPE_CHECKING:
    from junitparser import TestCase, xunit2


@dataclass(frozen=True, slots=True)
class _Suite:
    """What one `testsuite` element will hold."""

    name: str
    cases: Sequence[Case]
    class_prefix: str = ""
    properties: dict[str, str] = field(default_factory=dict)


def write_junit(run: RunResult, path: Path) -> None:
    """Writes a suite for each job. Whatever kept the run from passing is a failing test, so no viewer shows green."""
    suites = list(_suites(run))
    cases = [case for suite in suites for case in suite.cases]
    outcomes = Counter(case.outcome for case in cases)
    totals = (
        f'tests="{len(cases)}" failures="{outcomes[Outcome.FAILED]}" errors="{outcomes[Outcome.ERROR]}" '
        f'skipped="{outcomes[Outcome.SKIPPED]}" time="{sum(case.seconds for case in cases):.3f}"'
    )
    # One suite at a time: junitparser's root keeps them all in memory, and compares each new one with all the others.
    with replacing(path) as stream:
        stream.write(f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="npuci" {totals}>\n'.encode())
        for suite in suites:
            stream.write(_suite_element(suite).tostring() + b"\n")
        stream.write(b"</testsuites>\n")


def _suites(run: RunResult) -> Iterator[_Suite]:
    for job in run.jobs:
        properties = {
            "op": job.op,
            "arch": job.arch,
            "target": job.target,
            "status": job.status.value,
            "emulated": str(job.emulated).lower(),
            "reused": str(job.reused).lower(),
            "runner": job.place.runner,
            "chip": job.place.chip,
            "cann": job.place.cann,
            "commit": run.info.commit,
        }
        yield _Suite(
            name=f"{job.id} (emulated)" if job.emulated else str(job.id),
            cases=(*map(_skipped_if_known, job.cases), *profile_rows(job.profile), *_stand_in(job)),
            # Jenkins groups by class name, not by suite, and would mix one test's results on two targets.
            class_prefix="" if run.info.kind == "import" else f"{job.target}.{job.op}",
            properties={name: value for name, value in properties.items() if value},
        )
    faults = [*run.errors, "The run was interrupted."] if run.interrupted else run.errors
    cases = [Case("npuci", "run", Outcome.ERROR, message="\n".join(faults))] if faults else []
    if run.uncovered:
        cases.append(Case("npuci", "uncovered", Outcome.FAILED, message="\n".join(run.uncovered)))
    if cases:
        yield _Suite("npuci", cases)


def _skipped_if_known(case: Case) -> Case:
    """JUnit has no word for a failure that is excused. It becomes a skip, as pytest's expected failures do."""
    if not case.known:
        return case
    return replace(case, outcome=Outcome.SKIPPED, message=f"Known failure: {case.known}\n{case.message}")


def _stand_in(job: JobResult) -> Iterator[Case]:
    """A test that stands for the job, where its own tests do not show how it ended."""
    message = job.message or ("It was only built." if job.ok and job.build_only else f"The job is {job.status.value}.")
    if job.ok and not job.cases:
        yield Case("npuci", job.status.value, Outcome.SKIPPED, message=message)
    elif not job.ok and not any(case.bad for case in job.cases):
        outcome = Outcome.ERROR if job.status in (Status.ERROR, Status.CANCELLED) else Outcome.FAILED
        yield Case("npuci", job.status.value, outcome, message=message)


def _suite_element(suite: _Suite) -> xunit2.TestSuite:
    from junitparser import xunit2

    element = xunit2.TestSuite(spell_out_forbidden(suite.name))
    for name, value in suite.properties.items():
        element.add_property(name, spell_out_forbidden(value))
    tests: list[TestCase] = []
    seen: Counter[str] = Counter()
    for case in suite.cases:
        seen[case.id] += 1  # readers take a repeated name for a retry, or drop it
        name = case.name if seen[case.id] == 1 else f"{case.name} #{seen[case.id]}"
        classname = ".".join(part for part in (suite.class_prefix, case.classname) if part)
        tests.append(_test_element(case, classname, name))
    element.add_testcases(tests)
    return element


def _test_element(case: Case, classname: str, name: str) -> xunit2.TestCase:
    from junitparser import Error, Failure, Skipped, xunit2

    test = xunit2.TestCase(spell_out_forbidden(name), spell_out_forbidden(classname), round(case.seconds, 3))
    for key, value in properties_of(case):
        test.add_property(spell_out_forbidden(key), spell_out_forbidden(value))
    if case.outcome is not Outcome.PASSED:
        result_type = {Outcome.SKIPPED: Skipped, Outcome.FAILED: Failure, Outcome.ERROR: Error}[case.outcome]
        result = result_type(spell_out_forbidden(case.message))
        result.text = spell_out_forbidden(case.detail or case.message)  # GitLab shows the text and not the message
        test.append(result)
    elif case.flaky:
        test.add_interim_result(xunit2.FlakyFailure("Passed after a retry.", "retry"))
    if case.output:
        test.system_out = spell_out_forbidden(case.output)
    return test
