"""The nodes and edges of the graph that a run carries out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from npuci.analysis.status import worst
from npuci.engine.base import Placement, StandIn
from npuci.errors import some
from npuci.execute.specs import AnySpec, StepResult, TestSpec
from npuci.results.model import JobId, JobResult, Role, Status

ALL_BUT_A_PASS = frozenset(Status) - {Status.PASSED}
A_FAILURE = frozenset({Status.FAILED, Status.BLOCKED})
Rule = Callable[[Sequence[StepResult]], StepResult]  # works out a result from others, with nothing to run


class StepId(NamedTuple):
    """Names a step of a job. Without a name it stands for the whole job, which another job may need."""

    job: JobId
    name: str = ""

    def __str__(self) -> str:
        return self.name or str(self.job)


class Use(Enum):
    """What a step takes from one that it needs."""

    NOTHING = auto()
    ARTIFACTS = auto()  # they are laid in its workspace
    BASE = auto()  # its artifacts are the base's side of a comparison
    RESULT = auto()  # it goes to the step's rule


@dataclass(frozen=True)
class Need:
    """An edge of the graph: a step waits for another, and does not run if that ends in one of `stops_at`."""

    step: StepId
    use: Use = Use.NOTHING
    stops_at: frozenset[Status] = ALL_BUT_A_PASS


@dataclass(frozen=True)
class Step:
    """A node of the graph."""

    id: StepId
    role: Role
    work: AnySpec | Rule
    placement: Placement | None = None  # a rule needs none
    needs: tuple[Need, ...] = ()
    log_prefix: str = ""  # for all but its main log, which has the step's own name
    shared: bool = False  # other jobs have a step with the same spec, and one run of it serves them all
    on_start: Callable[[], None] = lambda: None  # called before its spec goes to an engine; may raise to refuse
    optional: bool = False  # of tests: the job may pass by its other tests if this step finds none to run

    @property
    def of_gate(self) -> bool:
        return self.placement is not None and self.placement.stand_in is StandIn.GATE

    def given(self, results: Sequence[StepResult]) -> AnySpec | StepResult:
        """Return what an engine is to run, or else the step's result. `results` are those of its needs, in order."""
        ended = list(zip(self.needs, results, strict=True))
        if unmet := [(need, result) for need, result in ended if result.status in need.stops_at]:
            return _skipped(unmet)
        if not callable(self.work) and self.work.secrets and (weak := [n for n, result in ended if result.unproven]):
            names = some(str(need.step) for need in weak)
            message = f"It did not run. A step with secrets needs passes on real cards, and {names} had none."
            return StepResult(status=Status.UNTESTED, message=message, skipped=True)
        taken = {use: [result for need, result in ended if need.use is use] for use in Use}
        if callable(self.work):
            return self.work(taken[Use.RESULT])
        spec = replace(self.work, artifacts=_artifacts(taken[Use.ARTIFACTS]))
        if isinstance(spec, TestSpec) and spec.comparison:
            is_built = all(base.status is Status.PASSED for base in taken[Use.BASE])
            comparison = replace(spec.comparison, artifacts=_artifacts(taken[Use.BASE])) if is_built else None
            return replace(spec, comparison=comparison)
        return spec


@dataclass(frozen=True)
class JobGraph:
    """A job's steps, each after those that it needs."""

    blank: JobResult  # holds what is known of the job before any step has run
    steps: tuple[Step, ...]
    may_be_untested: bool = False
    complete: Callable[[JobResult], JobResult] = lambda result: result  # adds what needs the job's files


def known(status: Status, message: str = "") -> Rule:
    """Make the rule of a step whose result is known before the run."""
    return lambda _: StepResult(status=status, message=message)


def _artifacts(results: Sequence[StepResult]) -> tuple[str, ...]:
    return tuple(result.artifacts for result in results if result.artifacts)


def _skipped(unmet: Sequence[tuple[Need, StepResult]]) -> StepResult:
    """Give the result of a step that does not run. It is blocked only where the change is at fault."""
    status = worst([result for _, result in unmet]).status
    names = some(f"{need.step} ({result.status})" for need, result in unmet)
    message = f"It did not run, because it needs {names}."
    return StepResult(status=Status.BLOCKED if status in A_FAILURE else status, message=message, skipped=True)
