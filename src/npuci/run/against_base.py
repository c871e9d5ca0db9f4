"""Makes sure that a job which passed has not lost tests that ran on the base.

Only a run of the base can tell for certain, and it costs card time unless it is cached. So the base is run only where
something points to a loss that the change's edits of the tests do not explain.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from npuci.analysis.dropped import TestEdits, computes_parameters, function_of, not_run, steers_pytest
from npuci.execute.cache.store import Manifest, Store
from npuci.execute.specs import AnySpec, StepResult, TestSpec
from npuci.execute.testing.verdict import is_excused, listing
from npuci.plan.model import Job
from npuci.repo.patterns import is_within
from npuci.repo.references import scan_script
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
    manifests: Sequence[str]  # of the files of the job's own steps
    now: Sequence[Case]
    suspects: Sequence[Case]  # they may have run on the base, and did not here
    changed: Sequence[str]
    steering: Sequence[str]  # the changed files that may decide which tests run, where there is no history
    has_history: bool

    @classmethod
    def of(
        cls,
        steps: Sequence[Step],
        results: Mapping[StepId, StepResult],
        on_main: Sequence[Case],
        changed: Sequence[str],
    ) -> Suspicion | None:
        """Compares with main's last result. Without one, every skip is suspect, and there is more to look for."""
        tests = [step for step in steps if step.id.name in _OWN_TESTS]
        if not tests or any(results[step.id].status is not Status.PASSED for step in tests):
            return None
        now = [case for step in tests for case in results[step.id].cases]
        suspects = not_run(on_main, now) if on_main else [case for case in now if case.outcome is Outcome.SKIPPED]
        steering = [] if on_main else _steering(steps, changed)
        if not (suspects or steering) and (on_main or not any(map(_may_be_pytests, now))):
            return None
        own = (step.work for step in steps if step.role is Role.BUILD or isinstance(step.work, TestSpec))
        manifests = [spec.files for spec in own if not callable(spec)]
        return cls(tests, manifests, now, suspects, changed, steering, bool(on_main))

    def check(self, job: Job, reader: Reader) -> BaseCheck | None:
        """Returns the steps that settle it, unless the change's edits explain it all. This blocks."""
        placement = self.tests[0].placement
        assert placement
        head = _files_of(self.manifests, reader.store)
        own = (*job.op.tests, *job.op.builder.host_test.tests)  # an edit of a script there is an edit of the tests
        is_steered = any(path in head and (steers_pytest(path) or not is_within(path, own)) for path in self.steering)
        computed = [] if self.has_history else self._with_computed_parameters(job, head, reader.store)
        if not (self.suspects or is_steered or computed) or not (base := reader.stage_base(job, placement)):
            return None
        earlier = [spec.files for spec in (base.build, base.host_test, base.test) if spec]
        edits = _edits(job, _files_of(earlier, reader.store), head, self.changed, reader.store)
        # Where only some tests are in question, the base runs only those.
        in_question = (*self.suspects, *computed)
        is_narrow = not (self.has_history or is_steered) and all(map(_may_be_pytests, in_question))
        keyword = " or ".join(sorted(set(map(function_of, in_question)))) if is_narrow else ""
        allowed = (*base.test.allow_skipped, *job.op.builder.host_test.allow_skipped)
        check = BaseCheck(_steps_on_base(job, base, self.tests, keyword), edits, allowed)
        return check if is_steered or computed or check.unexplained(self.suspects, self.now) else None

    def _with_computed_parameters(self, job: Job, files: Manifest, store: Store) -> list[Case]:
        """Returns the cases with parameters, if the change could have left out some of those without a trace."""
        cases = [case for case in self.now if function_of(case) != case.name]
        modules = (
            path for path in files if path.endswith(".py") and (steers_pytest(path) or is_within(path, job.op.tests))
        )
        return cases if cases and any(computes_parameters(store.get(files[path].digest)) for path in modules) else []


def _may_be_pytests(case: Case) -> bool:
    return case.name.startswith("test")


def _steering(steps: Sequence[Step], changed: Sequence[str]) -> list[str]:
    """Returns the changed files that are pytest's settings, or that a test command names, as it does its script."""
    commands = "\n".join(step.work.command for step in steps if isinstance(step.work, TestSpec))
    named = {word[1:].removeprefix("./") for word in scan_script(commands.encode())}
    return [path for path in changed if steers_pytest(path) or path in named]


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


def _files_of(manifests: Sequence[str], store: Store) -> Manifest:
    return {path: entry for digest in manifests for path, entry in store.manifest(digest).items()}


def _edits(job: Job, before: Manifest, after: Manifest, changed: Collection[str], store: Store) -> TestEdits:
    def content(files: Manifest, path: str) -> bytes:
        return store.get(files[path].digest) if path in files else b""

    modules = [path for path in before if path.endswith(".py")]
    of_job = [path for path in changed if path in before or path in after]
    old, new = (cache(partial(content, files)) for files in (before, after))
    return TestEdits(modules, of_job, old, new, job.op.sources, job.op.tests)
