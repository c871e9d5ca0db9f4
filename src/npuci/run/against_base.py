"""Makes sure that a job which passed has not lost tests that ran on the base.

Only a run of the base can tell for certain, and it costs card time unless it is cached. So the base is run only where
something points to a loss that the change's edits of the tests do not explain.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from npuci.analysis.dropped import TestEdits, function_of, not_run, steers_pytest
from npuci.execute.cache.store import Manifest, Store
from npuci.execute.specs import AnySpec, StepResult
from npuci.execute.testing.verdict import is_excused, listing
from npuci.plan.model import Job
from npuci.results.model import INTERRUPTED, Case, Outcome, Role, Status
from npuci.run.graph.step import Need, Rule, Step, StepId, Use, known
from npuci.run.reading.reader import Reader
from npuci.run.reading.staging import Staged

_PREFIX = "earlier-"
_OWN_TESTS = ("host-test", "test")
_UNKNOWN = "Its tests passed, but some may have dropped out, and the base could not be run to tell."
_DROPPED = "These tests ran on the base and no longer do, though the change neither removes nor edits them:"


@dataclass(frozen=True)
class BaseCheck:
    """Holds the steps that run a job's tests on the base, and judges the job's own by their results."""

    steps: tuple[Step, ...]
    edits: TestEdits
    allow_skipped: tuple[str, ...]

    def amended(self, results: Mapping[StepId, StepResult]) -> dict[StepId, StepResult]:
        """Returns a result that is no pass for each of the job's test steps that has lost tests."""
        job = self.steps[0].id.job
        now = [case for name in _OWN_TESTS if (result := results.get(StepId(job, name))) for case in result.cases]
        amended = {}
        for step in self.steps[1:]:
            own = StepId(job, step.id.name.removeprefix(_PREFIX))
            on_base = results.get(step.id, StepResult(status=Status.CANCELLED, message=INTERRUPTED))
            if on_base.status in (Status.ERROR, Status.CANCELLED):
                amended[own] = replace(results[own], status=on_base.status, message=f"{_UNKNOWN}\n{on_base.message}")
            elif lost := self.unexplained(not_run(on_base.cases, now), now):
                amended[own] = replace(results[own], status=Status.UNTESTED, message=listing(_DROPPED, lost))
        return amended

    def unexplained(self, lost: Sequence[Case], now: Sequence[Case]) -> dict[str, str]:
        """Says, by name, what became of each lost test that neither the change nor `allow_skipped` accounts for."""
        skips = {case.id: f"skipped: {case.message[:200]}" for case in now}
        names = {self.edits.name_of(case): case for case in lost if not self.edits.explain(case, now)}
        kept = {name: case for name, case in names.items() if not is_excused(name, self.allow_skipped)}
        return {name: skips.get(case.id, "not collected") for name, case in kept.items()}


@dataclass(frozen=True)
class Suspicion:
    """Holds what points to a loss of tests in a job whose test steps passed."""

    tests: Sequence[Step]
    now: Sequence[Case]
    suspects: Sequence[Case]  # they may have run on the base, and did not here
    changed: Sequence[str]
    has_history: bool

    @classmethod
    def of(
        cls,
        steps: Sequence[Step],
        results: Mapping[StepId, StepResult],
        on_main: Sequence[Case],
        changed: Sequence[str],
    ) -> Suspicion | None:
        """Compares with main's last result. Without one, a skip is suspect, and so is an edit of pytest's settings."""
        tests = [step for step in steps if step.id.name in _OWN_TESTS]
        if not tests or any(results[step.id].status is not Status.PASSED for step in tests):
            return None
        now = [case for step in tests for case in results[step.id].cases]
        skipped = [case for case in now if case.outcome is Outcome.SKIPPED and case.name.startswith("test")]
        suspects = not_run(on_main, now) if on_main else skipped
        if suspects or (not on_main and any(map(steers_pytest, changed))):
            return cls(tests, now, suspects, changed, bool(on_main))
        return None

    def check(self, job: Job, reader: Reader) -> BaseCheck | None:
        """Returns the steps that settle it, unless the change's edits explain it all. This blocks."""
        placement = self.tests[0].placement
        if not (placement and (base := reader.stage_base(job, placement))):
            return None
        edits = _edits(job, base, reader.stage(job, placement), self.changed, reader.store)
        is_steered = not self.has_history and any(map(steers_pytest, edits.changed))
        # Where only skips are in question, the base runs only those tests.
        keyword = "" if self.has_history or is_steered else " or ".join(sorted(set(map(function_of, self.suspects))))
        allowed = (*base.test.allow_skipped, *job.op.builder.host_test.allow_skipped)
        check = BaseCheck(_steps_on_base(job, base, self.tests, keyword), edits, allowed)
        return check if is_steered or check.unexplained(self.suspects, self.now) else None


def _steps_on_base(job: Job, base: Staged, tests: Sequence[Step], keyword: str) -> tuple[Step, ...]:
    def step(name: str, work: AnySpec | Rule, *needs: Need) -> Step:
        return Step(StepId(job.id, _PREFIX + name), Role.PART, work, tests[0].placement, needs, _PREFIX)

    has_build = base.build.command or base.build.outputs
    build = replace(
        step("build", base.build if has_build else known(Status.PASSED)), shared=job.op.builder.build.shared
    )
    specs = {"host-test": base.host_test, "test": None if base.lacks else base.test}
    wanted = [(test.id.name, spec) for test in tests if (spec := specs[test.id.name])]
    built = Need(build.id, Use.ARTIFACTS)
    return build, *(step(name, replace(spec, keyword=keyword), built) for name, spec in wanted)


def _edits(job: Job, base: Staged, head: Staged, changed: Collection[str], store: Store) -> TestEdits:
    def files_of(staged: Staged) -> Manifest:
        specs = filter(None, (staged.build, staged.host_test, staged.test))
        return {path: entry for spec in specs for path, entry in store.manifest(spec.files).items()}

    def content(files: Manifest, path: str) -> bytes:
        return store.get(files[path].digest) if path in files else b""

    before, after = files_of(base), files_of(head)
    modules = [path for path in before if path.endswith(".py")]
    of_job = [path for path in changed if path in before or path in after]
    old, new = (cache(partial(content, files)) for files in (before, after))
    return TestEdits(modules, of_job, old, new, job.op.sources, job.op.tests)
