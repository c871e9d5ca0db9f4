"""Gives a job its status from the evidence of its tests. A pass needs tests that ran, and nothing that disagrees."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from npuci.execute.command import DISK_FULL
from npuci.execute.environments.emulator import gap_in, is_unsupported
from npuci.execute.logs import MAX_LOG_BYTES, excerpt
from npuci.execute.specs import ShardReport, StepResult, TestSpec
from npuci.execute.testing.evidence import NO_TESTS_COLLECTED, Evidence
from npuci.execute.testing.known_failures import excuse
from npuci.execute.testing.libraries import impostors
from npuci.kinds import KINDS
from npuci.results.model import Case, Outcome, Status

Remedies = Callable[[Mapping[str, Case]], Mapping[str, str]]  # as `Withheld.remedies`
_MAX_LISTED = 5
_NO_PYTEST = re.compile(r"No module named '?pytest\b|\b(?:python[\d.]*|pytest): (?:command )?not found")


def judge(
    spec: TestSpec,
    evidence: Evidence,
    output: str,
    cut: bool,
    libraries: Mapping[str, set[str]],
    remedies: Remedies = lambda _: {},
) -> StepResult:
    """Gives the job its status. `cut` says that part of the output was dropped."""
    kind = KINDS[spec.kind]
    cases = evidence.cases if evidence.structured else kind.read_output(output, evidence.ending.status)
    scripts = kind.read_scripts(output)
    if spec.require:  # it says what a pass prints, so a script that printed no verdict has proved something
        scripts = [
            replace(c, outcome=Outcome.PASSED, message="") if c.outcome is Outcome.SKIPPED else c for c in scripts
        ]
    cases = [*cases, *scripts]
    whole = {case.classname: case.id for case in cases if case.outcome is Outcome.SKIPPED and case.hides_tests}
    evidence = replace(evidence, hiding=evidence.hiding | whole)
    unmatched = tuple(pattern for pattern in spec.require if not re.search(pattern, output, re.MULTILINE))
    problems = [*evidence.problems, *_forbidden_output(spec, output)]
    # What is required may be printed by a test of another shard, or by one that -k leaves out.
    if not spec.shard and not (spec.keyword and evidence.by_pytest):
        problems += map(lacks_required, unmatched)
    if cut and (spec.forbid or scripts or not evidence.structured):
        problems.append(f"The verdict rests on the output, which exceeded {MAX_LOG_BYTES >> 20} MiB. Print less.")
    if spec.require and not cases and not evidence.structured and not problems and not evidence.ending.status:
        cases = [Case(spec.op, "output", Outcome.PASSED)]
    cases, not_excused = excuse(spec, cases, evidence.ending, output, by_pytest=evidence.by_pytest)
    problems += filter(None, [not_excused])
    bad = [case for case in cases if case.bad]
    if fault := _infrastructure_fault(evidence, output, cases, libraries):
        status, message = Status.ERROR, fault
    elif spec.device == "emulator" and (unsupported := _unsupported(bad, output, evidence)):
        kept = tuple(Case(c.classname, c.name, Outcome.SKIPPED, c.seconds, c.message) if c.bad else c for c in cases)
        return StepResult(status=Status.UNTESTED, message=unsupported, unsupported=True, cases=kept)
    elif bad:
        if evidence.ending.timed_out and "timeout" not in bad[0].message:
            problems.append(f"The test command {evidence.ending.describe(spec.timeout)}.")
        status, message = Status.FAILED, "\n".join([f"{bad[0].id}: {bad[0].message}", *problems])
    elif problems or _ended_badly(evidence, cases):
        ending = f"The test command {evidence.ending.describe(spec.timeout)}"
        problems = problems or [f"{ending}, {'though no test failed' if cases else 'and reported no test'}."]
        status, message = Status.FAILED, "\n".join([*problems, excerpt(output)]).strip()
    else:
        message = _caused_by_npuci(cases, evidence, spec, remedies) or _hidden_tests(cases, evidence.hiding, spec)
        if not message and not spec.shard:
            message = too_few_ran(cases, set(evidence.hiding.values()), spec.max_skipped)
        status = Status.UNTESTED if message else Status.PASSED
    return StepResult(
        status=status,
        message=message,
        cases=tuple(cases),
        deselected=evidence.deselected,
        stopped_early=evidence.stopped_early,
        shard=ShardReport(evidence.collections, tuple(evidence.hiding.values()), unmatched) if spec.shard else None,
    )


def lacks_required(pattern: str) -> str:
    """Returns the message for output that does not match a pattern of `require`."""
    return f"The output lacks '{pattern}', which a pass requires."


def _forbidden_output(spec: TestSpec, output: str) -> Iterator[str]:
    for pattern in spec.forbid:
        if found := re.search(pattern, output, re.MULTILINE):
            line = output[output.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
            yield f"The output reports a failure: {line[:400]}"


def _infrastructure_fault(
    evidence: Evidence, output: str, cases: Sequence[Case], libraries: Mapping[str, set[str]]
) -> str:
    wrong = impostors(evidence.loaded, libraries) if evidence.loaded else evidence.strangers
    if wrong:
        return (
            f"The tests loaded {wrong[0]}, which is not this run's build, so they prove nothing about it. "
            "Remove that copy from the image, site-packages or the repo."
        )
    if evidence.ending.status and DISK_FULL in output:
        return "The disk filled up during the tests. Free some space."
    if not cases and "No module named 'npuci_pytest'" in output:
        return "pytest lost npuci's plugin, because the test command replaced PYTHONPATH. Add to it: DIR:$PYTHONPATH."
    if not cases and not evidence.by_pytest and (found := _NO_PYTEST.search(output)):
        return f"The tests could not start ({found[0]}). Install Python and pytest in the image, or on the host."
    return ""


def _unsupported(bad: Sequence[Case], output: str, evidence: Evidence) -> str:
    """Returns what the emulator lacks, if that is the only reason why the tests did not pass."""
    if not (bad or evidence.ending.status):
        return ""
    if not bad:
        return gap_in(output)
    if not evidence.by_pytest:
        return gap_in(output) if is_unsupported(output) else ""
    # What a failed test printed may mention a missing file in passing, so there only the emulator's words count.
    texts = [(case.message, f"{case.message}\n{case.detail}\n{case.output}") for case in bad]
    gaps = [gap_in(whole if is_unsupported(whole) else message) for message, whole in texts]
    return gaps[0] if all(gaps) else ""


def _ended_badly(evidence: Evidence, cases: Sequence[Case]) -> bool:
    if any(case.known for case in cases):
        return False  # they are excused only where they account for the ending
    ending = evidence.ending
    none_collected = evidence.by_pytest and ending.status == NO_TESTS_COLLECTED
    if none_collected and not any(case.outcome is Outcome.PASSED for case in cases):
        return False
    return bool(ending.status or ending.timed_out)


def _hidden_tests(cases: Sequence[Case], hiding: Mapping[str, str], spec: TestSpec) -> str:
    """Returns the message for skips that hide an unknown number of tests and are not excused, or ""."""
    reasons = {case.id: case.message for case in cases}
    unexcused = {node: reasons[test][:200] for node, test in hiding.items() if not is_excused(node, spec.allow_skipped)}
    return listing("These were skipped whole, which hides an unknown number of tests:", unexcused)


def _caused_by_npuci(cases: Sequence[Case], evidence: Evidence, spec: TestSpec, remedies: Remedies) -> str:
    """Returns the message for skips that would not have happened by hand and are not excused, or ""."""
    of_pytest = {case.id for case in evidence.skips.values()}
    others = {case.id: case for case in cases if case.outcome is Outcome.SKIPPED and case.id not in of_pytest}
    skips = {node: case for node, case in (evidence.skips | others).items() if not is_excused(node, spec.allow_skipped)}
    found = {node: f"{skips[node].message[:200].rstrip('.')}. {remedy}" for node, remedy in remedies(skips).items()}
    return listing("These tests skipped for want of something that this host has, and the job did not get:", found)


def listing(heading: str, reasons: Mapping[str, str]) -> str:
    """Returns a message that names tests which did not run, each with its reason. It is empty if there are none."""
    listed = [f"  {node}: {reason}" for node, reason in reasons.items()]
    if len(listed) > _MAX_LISTED:
        listed[_MAX_LISTED:] = [f"  and {len(listed) - _MAX_LISTED} more"]
    remedy = "Make them run, or name them in the builder's 'test.allow_skipped'."
    return "\n".join([heading, *listed, remedy]) if listed else ""


def too_few_ran(cases: Sequence[Case], excused: Collection[str], max_skipped: float) -> str:
    """Says why tests of which none failed are no pass, or "". The `excused` skips and known failures do not count."""
    if not cases:
        return "No test ran: none was collected or reported. Check the op's tests and the builder's test command."
    counted = [case for case in cases if case.id not in excused and not case.known] or cases
    skipped = Counter(case.message or "no reason given" for case in counted if case.outcome is Outcome.SKIPPED)
    if skipped.total() < len(counted) and skipped.total() <= max_skipped * len(counted):
        return ""
    commonest = "; ".join(f"{reason[:200]} ({count})" for reason, count in skipped.most_common(3))
    return f"{skipped.total()} of {len(counted)} tests were skipped: {commonest}"


def is_excused(node: str, patterns: Sequence[str]) -> bool:
    """Tells whether a pattern matches the test's id, or the function, class, file or folder that holds it."""
    names = [node, *(node[: boundary.start()] for boundary in re.finditer(r"/|::|\[", node))]
    patterns = [pattern.removeprefix("./").rstrip("/") for pattern in patterns]
    return any(name == pattern or fnmatchcase(name, pattern) for name in names for pattern in patterns)
