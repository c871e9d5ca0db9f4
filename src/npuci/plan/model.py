"""Describes the jobs that a run is to do, as plain data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from npuci.config.load import PIPELINE, RUNNERS
from npuci.config.pipeline import Target
from npuci.config.steps import RepoStep
from npuci.config.variants import SEPARATOR, Variant
from npuci.kinds.base import Op
from npuci.placeholders import Values, fill
from npuci.repo.patterns import matcher
from npuci.results.model import NO_TARGET, Cell, JobId

CONFIGURATION = matcher((PIPELINE, f"{RUNNERS}/*.yaml"))
SHARED_BUILD = "all"  # the op that a shared build is said to be of


@dataclass(frozen=True)
class Job:
    """One op on one target."""

    op: Op
    target_name: str
    target: Target
    reasons: tuple[str, ...] = ()
    host_only: bool = False  # the change reaches only its host tests, so it takes no card
    variant_name: str = ""
    variant: Variant = field(default_factory=Variant)

    @property
    def id(self) -> JobId:
        name = f"{self.op.name}{SEPARATOR}{self.variant_name}" if self.variant_name else self.op.name
        return JobId(name, self.target_name)

    @property
    def cards(self) -> int:
        """How many cards its tests need at once."""
        return self.variant.cards or self.op.builder.test.cards

    @property
    def hosts(self) -> int:
        """On how many hosts its tests run at once."""
        return self.variant.hosts or self.op.builder.test.hosts

    @property
    def arch(self) -> str:
        if not self.op.archs:
            return self.target.arch
        return next(filter(self.op.archs.__contains__, self.target.archs), self.target.arch)

    @property
    def cell(self) -> Cell:
        return Cell(self.id.op, self.arch, self.target_name)

    def of_shared_build(self) -> Job:
        """The job as a shared build sees it, which is the same for all of the builder's ops."""
        return replace(self, op=Op(SHARED_BUILD, "", self.op.builder, sources=(), tests=()))


@dataclass(frozen=True)
class StepJob:
    """One of the repo's own steps, on one of its targets or on none. It is run and reported as a job."""

    name: str
    settings: RepoStep
    target_name: str = NO_TARGET
    target: Target | None = None
    needs: tuple[JobId, ...] = ()  # those of other steps; `settings.needs` may name the ops' jobs too
    reasons: tuple[str, ...] = ()

    @property
    def id(self) -> JobId:
        return JobId(self.name, self.target_name)

    @property
    def cell(self) -> Cell:
        return Cell(self.name, self.target.arch if self.target else "", self.target_name)

    @property
    def values(self) -> Values:
        """What its placeholders stand for."""
        if not (target := self.target):
            return {}
        of_chip = {"arch": [target.arch], "soc": [target.soc], "npu_arch": [target.compiler_arch]}
        return {**of_chip, "target": [self.target_name], **target.matrix}

    @property
    def pool(self) -> str:
        """The name of its pool, or "" if it runs on the host that makes the run."""
        return self.settings.pool or (self.target.pool if self.target else "")

    @property
    def image(self) -> str:
        return fill(self.settings.image or (self.target and self.target.image) or "", self.values)


AnyJob = Job | StepJob


@dataclass(frozen=True)
class Plan:
    """The jobs that a run is to do."""

    jobs: tuple[Job, ...]
    removed: tuple[str, ...] = ()
    base: str = ""  # the merge base
    partial: bool = False  # narrowed by hand, so it proves less than the whole change
    notes: tuple[str, ...] = ()
    uncovered: tuple[str, ...] = ()  # what changed and no job covers, each with its remedy
    steps: tuple[StepJob, ...] = ()  # each after those that it needs

    @property
    def all_jobs(self) -> tuple[AnyJob, ...]:
        """The jobs of the ops, and then those of the repo's own steps."""
        return *self.jobs, *self.steps

    def as_json(self, tests_of: Callable[[Job], Sequence[str]]) -> dict[str, object]:
        jobs = [
            {
                "op": job.id.op,
                "arch": job.arch,
                "target": job.target_name,
                "reasons": job.reasons,
                "host_only": job.host_only,
                "tests": tests_of(job),
            }
            for job in self.jobs
        ]
        steps = [
            {"name": s.name, "target": s.target and s.target_name, "needs": s.settings.needs, "reasons": s.reasons}
            for s in self.steps
        ]
        return {
            "format": 1,
            "jobs": jobs,
            "steps": steps,
            "removed": self.removed,
            "base": self.base or None,
            "notes": self.notes,
            "uncovered": self.uncovered,
        }
