"""Times the base and the head in turn on one card, for as long as the answer is open."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from npuci.evidence.slowdown import is_settled, side_by_side
from npuci.evidence.timings import kernels_with_rounds, timings, valid_timings, with_rounds
from npuci.execute.specs import Control, StepResult, TestSpec
from npuci.results.events import Phase
from npuci.results.model import Outcome, Status

Turn = Callable[[], StepResult]  # runs one side's benchmarks in a new process


def in_turns(spec: TestSpec, result: StepResult, head: Turn, base: Turn | StepResult, control: Control) -> StepResult:
    """Add both sides' timings to the result of tests that passed. `base` may be the result of its failed preparation.

    Each side goes first as often, so that drift favours neither.
    """
    assert spec.comparison
    if not (spec.retiming or _has_timings(result)):
        return not_compared(result, "the job has no benchmark.")
    if isinstance(base, StepResult):
        return _unmeasured(spec, result, base, "base")
    sensitivity, suspects = spec.comparison.sensitivity, spec.retiming.suspects if spec.retiming else ()
    of_head: list[StepResult] = []
    of_base: list[StepResult] = []
    for number in range(1, sensitivity.rounds + 1):
        control.say(Phase.TESTING, f"comparing with the base, round {number} of at most {sensitivity.rounds}")
        for side in (base, head) if number % 2 else (head, base):
            turn = side()
            if turn.status in (Status.PASSED, Status.UNTESTED) and _has_timings(turn):
                (of_head if side is head else of_base).append(turn)
            elif side is head and turn.status in (Status.FAILED, Status.ERROR):
                return turn
            elif side is base and not of_base and _has_no_benchmark(turn, result):
                return not_compared(result, "it has no benchmark yet.")
            else:
                return _unmeasured(spec, result, turn, "head" if side is head else "base")
        now, before = retimed(of_head[0], of_head), retimed(of_base[0], of_base)
        measured = valid_timings(before.cases, before.profile), timings(now.cases, now.profile)
        if is_settled(side_by_side(*measured, sensitivity), number, suspects):
            break
    whole = retimed(of_head[0] if spec.retiming else result, of_head)
    return replace(whole, base_cases=before.cases, base_profile=before.profile)


def retimed(result: StepResult, turns: Sequence[StepResult]) -> StepResult:
    """Return the result with the turns' samples in place of its own."""
    cases = with_rounds(result.cases, [turn.cases for turn in turns])
    return replace(result, cases=cases, profile=kernels_with_rounds(result.profile, [turn.profile for turn in turns]))


def not_compared(result: StepResult, why: str) -> StepResult:
    return replace(result, notes=(*result.notes, f"Not compared with the base: {why}"))


def _has_timings(result: StepResult) -> bool:
    return bool(timings(result.cases, result.profile))


def _has_no_benchmark(base: StepResult, head: StepResult) -> bool:
    """Tells whether the base's turn had nothing to measure. A skip may have been its benchmark."""
    if base.status not in (Status.PASSED, Status.UNTESTED) or base.unsupported:
        return False
    skipped_by_head = {case.id for case in head.cases if case.outcome is Outcome.SKIPPED}
    return all(case.id in skipped_by_head for case in base.cases if case.outcome is Outcome.SKIPPED)


def _unmeasured(spec: TestSpec, result: StepResult, turn: StepResult, side: str) -> StepResult:
    """Returns the result of tests that passed, where the comparison could not be made.

    Unless the comparison was asked for, a base that is broken fails nothing: the change may be what mends it.
    """
    result = replace(result, logs=(*result.logs, *((f"{side}-{name}", digest) for name, digest in turn.logs)))
    if spec.retiming and side == "base" and turn.status is not Status.ERROR:
        return not_compared(result, "its benchmarks gave no timings.")
    remedy = "Mend them." if spec.retiming else "Mend them, or run without --compare."
    message = (
        f"The tests passed, but their speed could not be compared, since the {side}'s benchmarks gave no timings. "
        f"{remedy}\n{turn.message}"
    )
    status = Status.ERROR if turn.status is Status.ERROR else Status.FAILED
    return replace(result, status=status, message=message.strip())
