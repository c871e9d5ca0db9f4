"""Works out a job's result from those of its steps. Nothing else gives a job its status, apart from a slowdown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from npuci.evidence.sorts import merge_all
from npuci.evidence.timings import timings
from npuci.execute.specs import StepResult
from npuci.results.model import Built, JobResult, Place, Role, Span, Status, StepRecord

_WORST_FIRST = (Status.FAILED, Status.BLOCKED, Status.ERROR, Status.CANCELLED, Status.UNTESTED, Status.PASSED)
_NO_MATCH = "None of its tests matches -k."
_BASE_DOES_NOT_BUILD = (
    "Its tests passed, but its speed was not compared: the base does not build. "
    "Name another with --base, or leave out --compare."
)


@dataclass(frozen=True)
class EndedStep:
    """A step of a job with its result, and with what was heard of it in this run."""

    name: str
    role: Role
    result: StepResult
    of_gate: bool = False
    optional: bool = False  # the job may pass by its other tests if this step finds none to run
    spans: tuple[Span, ...] = ()
    logs: tuple[tuple[str, str], ...] = ()


def worst(results: Sequence[StepResult]) -> StepResult:
    """Return the first of the results that has the worst status."""
    return min(results, key=lambda result: _WORST_FIRST.index(result.status))


def conclude(blank: JobResult, steps: Sequence[EndedStep], *, by_keyword: bool, may_be_untested: bool) -> JobResult:
    """Complete `blank`, which holds what was known of the job before it ran. `by_keyword` says that -k was given."""
    gate = [step for step in steps if step.of_gate and not step.result.skipped]
    at_gate = _outcome(gate, by_keyword) if gate else None
    if at_gate and at_gate.status in (Status.FAILED, Status.BLOCKED):
        counted = [step for step in steps if step.of_gate or step.role is Role.REQUIREMENT]
        outcome = replace(at_gate, message=f"{at_gate.message}\nThe emulator gate stopped it; it took no card.")
    else:
        counted = [step for step in steps if not step.of_gate]
        outcome = _outcome(counted, by_keyword)
    notes = [note for step in counted if step.role is not Role.PART for note in step.result.notes]
    if at_gate and at_gate.status in (Status.UNTESTED, Status.ERROR):
        notes.append(f"The emulator gate had no verdict: {at_gate.message}")
    matches_none = by_keyword and _ran_none(outcome) and outcome.deselected > 0
    return replace(
        blank,
        status=outcome.status,
        message=_NO_MATCH if matches_none else outcome.message,
        excused=outcome.status is Status.UNTESTED and (may_be_untested or matches_none),
        gate=at_gate.status if at_gate and at_gate.status is not Status.CANCELLED else None,
        build=_built(counted),
        place=_place(counted),
        cases=outcome.cases,
        base_cases=outcome.base_cases,
        profile=outcome.profile,
        base_profile=outcome.base_profile,
        reused=outcome.reused,
        retried=outcome.retried,
        deselected=outcome.deselected,
        stopped_early=outcome.stopped_early,
        evidence=merge_all([step.result.evidence for step in steps if step.role not in (Role.PART, Role.BASE)]),
        notes=(*blank.notes, *notes),
        spans=tuple(span for step in steps for span in step.spans),
        logs=tuple(log for step in steps for log in step.logs),
        steps=tuple(map(_record, steps)),
    )


def _outcome(steps: Sequence[EndedStep], by_keyword: bool) -> StepResult:
    """Make one result of the steps that run at one placement."""
    for step in steps:
        if step.role in (Role.REQUIREMENT, Role.BUILD) and (status := step.result.status) is not Status.PASSED:
            return StepResult(status=Status.BLOCKED if status is Status.FAILED else status, message=step.result.message)
    tests = [step for step in steps if step.role is Role.TEST]
    if not tests:
        return StepResult(status=Status.PASSED)
    outcome = _of_tests(tests, by_keyword)
    checks = (step.result for step in steps if step.role is Role.CHECK and step.result.status is Status.FAILED)
    if messages := [result.message for result in checks]:
        return replace(outcome, status=Status.FAILED, message="\n".join(messages))
    unbuilt = [step.result for step in steps if step.role is Role.BASE and step.result.status is not Status.PASSED]
    if unbuilt and outcome.status is Status.PASSED and timings(outcome.cases, outcome.profile):
        return replace(outcome, status=Status.ERROR, message=f"{_BASE_DOES_NOT_BUILD}\n{unbuilt[0].message}")
    return outcome


def _of_tests(tests: Sequence[EndedStep], by_keyword: bool) -> StepResult:
    """Join the results of a job's test steps. All must pass, except those that were free to run nothing."""

    def is_excused(step: EndedStep) -> bool:
        return _ran_none(step.result) and (step.optional or (by_keyword and step.result.deselected > 0))

    ran = [step for step in tests if not step.result.skipped] or tests
    results = [step.result for step in ran]
    decides = worst([step.result for step in reversed(ran) if not is_excused(step)] or results)
    message = decides.message
    if message and decides is not results[-1]:
        message = f"Its step {next(step.name for step in ran if step.result is decides)}: {message}"
    return StepResult(
        status=decides.status,
        message=message,
        cases=tuple(case for result in results for case in result.cases),
        base_cases=tuple(case for result in results for case in result.base_cases),
        profile=tuple(timing for result in results for timing in result.profile),
        base_profile=tuple(timing for result in results for timing in result.base_profile),
        reused=results[-1].reused,  # the last are the tests on the device, which have the timings
        retried=any(result.retried for result in results),
        deselected=sum(result.deselected for result in results),
        stopped_early=len(ran) < len(tests) or any(result.stopped_early for result in results),
    )


def _ran_none(result: StepResult) -> bool:
    return result.status is Status.UNTESTED and not result.cases and not result.unsupported


def _built(steps: Sequence[EndedStep]) -> Built:
    builds = [step.result for step in steps if step.role is Role.BUILD]
    if not builds or any(build.status is not Status.PASSED for build in builds):
        return Built.FAILED
    return Built.CACHED if all(build.reused for build in builds) else Built.BUILT


def _place(steps: Sequence[EndedStep]) -> Place:
    """Find where the last step ran. One that was cut short has only its spans to tell."""
    for step in reversed([step for step in steps if step.role is not Role.BASE]):
        if step.result.place.runner:
            return step.result.place
        if step.spans:
            last = step.spans[-1]
            return Place(last.runner, host=last.runner.partition("/")[0], card=last.card)
    return Place()


def _record(step: EndedStep) -> StepRecord:
    """Sum a step up. Attempts that a faulty card spoiled are no part of its usual cost."""
    result, last = step.result, step.result.spans[-1] if step.result.spans else None
    return StepRecord(
        step.name,
        step.role,
        result.status,
        reused=result.reused,
        seconds=sum(span.seconds for span in step.spans),
        cost=last.seconds * len(last.card.split(",")) if last else 0.0,
        on_card=bool(last and last.on_card),
        of_gate=step.of_gate,
        logs=step.logs,
    )
