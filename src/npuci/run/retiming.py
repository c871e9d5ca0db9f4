"""Times a job again beside the base, where its card's timings look slower than main's.

Timings of different days and cards prove little, and a comparison costs card time. So the first only raise the
suspicion, and the second settles it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from npuci.evidence.slowdown import Sensitivity
from npuci.evidence.timings import on_clocks, timings
from npuci.execute.specs import Comparison, Retiming, StepResult, TestSpec
from npuci.execute.testing.turns import not_compared, retimed
from npuci.plan.model import Job
from npuci.results.measurements import CARD_CLOCKS
from npuci.results.model import INTERRUPTED, JobResult, Role, Status
from npuci.run.graph.step import Need, Step, StepId, Use, known
from npuci.run.reading.reader import Reader

_UNKNOWN = "Its tests passed, but it may be slower, and it could not be timed beside the base to tell."
_FAILED = "Its tests passed, but not when they ran again to be timed beside the base."


@dataclass(frozen=True)
class SpeedCheck:
    """Holds the steps that build the base and time both sides, and gives their timings to the job's own tests."""

    steps: tuple[Step, Step]

    @classmethod
    def of(
        cls,
        job: Job,
        result: JobResult,
        steps: Sequence[Step],
        suspects: Sequence[str],
        sensitivity: Sensitivity,
        reader: Reader,
    ) -> SpeedCheck | None:
        """Lay out the steps, unless the base lacks the job or has the same files for it. This blocks."""
        own = [step for step in steps if not step.of_gate]
        # The tests on the device, or one of their shards. Those on several hosts cannot take turns.
        specs = ((step, step.work) for step in own if isinstance(step.work, TestSpec))
        tests = [(step, spec) for step, spec in specs if spec.cards and spec.hosts == 1 and not spec.exploration]
        if not tests:
            return None
        test, spec = tests[0]
        assert test.placement
        base = reader.stage_base(job, test.placement)
        if not base or base.lacks or base.inputs == result.inputs:
            return None
        work = base.build if base.build.command or base.build.outputs else known(Status.PASSED)
        shared = any(step.shared for step in own if step.role is Role.BUILD)
        build = Step(StepId(job.id, "compare-build"), Role.PART, work, test.placement, (), "compare-", shared)
        retiming = Retiming(tuple(suspects), profiled=not timings((), result.profile).keys().isdisjoint(suspects))
        spec = replace(spec, shard=None, comparison=Comparison(base.test.files, (), sensitivity), retiming=retiming)
        needs = (*(need for need in test.needs if need.use is Use.ARTIFACTS), Need(build.id, Use.BASE))
        return cls((build, Step(StepId(job.id, "compare"), Role.PART, spec, test.placement, needs, "compare-")))

    def amended(self, results: Mapping[StepId, StepResult]) -> dict[StepId, StepResult]:
        """Return the result of the job's tests with both sides' timings, or with the reason why there are none."""
        test = StepId(self.steps[0].id.job, "test")
        interrupted = StepResult(status=Status.CANCELLED, message=INTERRUPTED)
        own, (build, again) = results[test], (results.get(step.id, interrupted) for step in self.steps)
        if build.status in (Status.FAILED, Status.UNTESTED):  # the change may be what mends it
            return {test: not_compared(own, "it does not build.")}
        if again.status not in (Status.PASSED, Status.UNTESTED):
            cause = again if build.status is Status.PASSED else build
            what = _FAILED if cause.status is Status.FAILED else _UNKNOWN
            failed = {case.id: case for case in again.cases if case.bad}
            cases = tuple(failed.get(case.id, case) for case in own.cases)
            return {test: replace(own, status=cause.status, message=f"{what}\n{cause.message}", cases=cases)}
        timed = replace(retimed(own, [again]), notes=tuple(dict.fromkeys((*own.notes, *again.notes))))
        return {
            test: replace(timed, base_cases=on_clocks(again.base_cases, CARD_CLOCKS), base_profile=again.base_profile)
        }
