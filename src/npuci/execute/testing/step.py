"""Prepares and runs a job's tests, and measures them against the base's where that is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from npuci.evidence.sorts import Remains, read_all
from npuci.evidence.timings import pool_profiles, pool_rounds, timings
from npuci.execute.artifacts import laid_together
from npuci.execute.cache.footprint import Footprint
from npuci.execute.environments.base import Lease, read_plog
from npuci.execute.environments.emulator import warnings_of
from npuci.execute.lasting import keep_caches, lend_caches
from npuci.execute.local_pool import LocalPool
from npuci.execute.logs import Log
from npuci.execute.specs import Control, NotPreparedError, StepResult, TestSpec
from npuci.execute.testing.evidence import TestRunner
from npuci.execute.testing.generated import explore
from npuci.execute.testing.libraries import SHARED_LIBRARY, built_libraries, built_packages
from npuci.execute.testing.preparation import Logs, run_preparation
from npuci.execute.testing.verdict import judge
from npuci.execute.testing.withheld import Withheld
from npuci.execute.workspace import fresh_workspace
from npuci.results.events import Phase
from npuci.results.model import Outcome, Status


@dataclass(frozen=True)
class TestWork:
    """Runs a job's tests on whichever cards or slot are leased for them."""

    spec: TestSpec
    pool: LocalPool
    session: Path
    control: Control
    footprint: Footprint

    @contextmanager
    def prepare(self) -> Iterator[Callable[[Lease | None], StepResult]]:
        """Do all that needs no card, and yield what then runs the tests. Raises NotPreparedError."""
        with ExitStack() as workspaces:
            head, logs = workspaces.enter_context(self._runner(self.spec.files, self.spec.artifacts))
            base: TestRunner | StepResult | None = None
            if comparison := self.spec.comparison:
                try:
                    base, _ = workspaces.enter_context(self._runner(comparison.files, comparison.artifacts))
                except NotPreparedError as error:
                    base = error.result
            results: list[StepResult] = []

            def run(lease: Lease | None) -> StepResult:
                results.append(self._run(head, base, logs, lease))
                return results[-1]

            yield run
            if results and results[-1].status is Status.PASSED:  # only now, when the card is free again
                keep_caches(self.spec, self.pool.pool, self.pool.store, head.workspace)

    def _run(
        self, head: TestRunner, base: TestRunner | StepResult | None, logs: Logs, lease: Lease | None
    ) -> StepResult:
        """Runs the tests. `base` is the other side of a comparison, or the result of its failed preparation."""
        head = replace(head, lease=lease)
        if asked := self.spec.exploration:
            found = explore(head, base.workspace if isinstance(base, TestRunner) else None, asked, self.pool.store)
            return replace(found, place=lease.place if lease else found.place)
        result = self._test(head)
        if base and self.spec.comparison and result.status is Status.PASSED:
            if not _has_timings(result):
                result = _not_compared(result, "the job has no benchmark.")
            elif isinstance(base, StepResult):
                result = _unmeasured(result, base, "base")
            else:
                result = self._compare(head, replace(base, lease=lease), self.spec.comparison.rounds, result)
        return replace(result, place=lease.place if lease else result.place, logs=(*logs, *result.logs))

    @contextmanager
    def _runner(self, files: str, artifacts: tuple[str, ...]) -> Iterator[tuple[TestRunner, Logs]]:
        """Lays and prepares a workspace, and yields its runner with the log of that."""
        spec, store = self.spec, self.pool.store
        built = laid_together(artifacts, store)
        with fresh_workspace(self.session) as workspace:
            workspace.lay(store.manifest(files) | built, store)
            lend_caches(spec, self.pool.pool, store, workspace)
            logs = run_preparation(spec, self.pool, workspace, self.footprint, self.control)
            environment = self.pool.environment(spec)
            libraries, packages = built_libraries(built, store), built_packages(built)
            runner = TestRunner(spec, workspace, environment, None, libraries, packages, self.footprint, self.control)
            yield runner, logs

    def _test(self, runner: TestRunner, *, only_benchmarks: bool = False) -> StepResult:
        log = Log(None if only_benchmarks else lambda text: self.control.show(runner.workspace.tidy(text)))
        evidence = runner.gather(log, only_benchmarks=only_benchmarks)
        output = runner.workspace.tidy(log.text())
        withheld = Withheld(self.spec, self.pool, runner.workspace, evidence)
        result = judge(self.spec, evidence, output, bool(log.dropped), runner.libraries, withheld.remedies)
        texts = {"test": output, "plog": read_plog(runner.workspace)}
        logs = tuple((name, self.pool.store.put(text.encode())) for name, text in texts.items() if text)
        unloaded = evidence.by_pytest and not evidence.loaded and any(map(SHARED_LIBRARY.search, runner.libraries))
        notes: tuple[str, ...] = (_UNLOADED,) if unloaded and result.cases and result.status is Status.PASSED else ()
        notes += tuple(text for case in result.cases for name, text in case.properties if name == _NOTE)[:_MOST_NOTES]
        notes += warnings_of(runner.workspace)[:_MOST_NOTES]
        gathered = read_all(Remains(runner.workspace.left, output))
        return replace(result, profile=tuple(evidence.profile), logs=logs, notes=notes, evidence=gathered)

    def _compare(self, head: TestRunner, base: TestRunner, rounds: int, result: StepResult) -> StepResult:
        """Measure base and head in turn on the leased card. Each goes first as often, so that drift favours neither."""
        of_head = [result]
        of_base: list[StepResult] = []
        for number in range(rounds):
            self.control.say(Phase.TESTING, f"comparing with the base, round {number + 1} of {rounds}")
            for runner in (head, base) if number % 2 else (base, head):
                turn = self._test(runner, only_benchmarks=True)
                if turn.status in (Status.PASSED, Status.UNTESTED) and _has_timings(turn):
                    (of_head if runner is head else of_base).append(turn)
                elif runner is head and turn.status in (Status.FAILED, Status.ERROR):
                    return turn
                elif runner is base and not of_base and _has_no_benchmark(turn, result):
                    return _not_compared(result, "it has no benchmark yet.")
                else:
                    return _unmeasured(result, turn, "head" if runner is head else "base")
        return replace(
            result,
            cases=pool_rounds([turn.cases for turn in of_head]),
            base_cases=pool_rounds([turn.cases for turn in of_base]),
            profile=pool_profiles([turn.profile for turn in of_head]),
            base_profile=pool_profiles([turn.profile for turn in of_base]),
        )


def _has_timings(result: StepResult) -> bool:
    return bool(timings(result.cases, result.profile))


def _has_no_benchmark(base: StepResult, head: StepResult) -> bool:
    """Tells whether the base's turn had nothing to measure. A skip may have been its benchmark."""
    if base.status not in (Status.PASSED, Status.UNTESTED) or base.unsupported:
        return False
    skipped_by_head = {case.id for case in head.cases if case.outcome is Outcome.SKIPPED}
    return all(case.id in skipped_by_head for case in base.cases if case.outcome is Outcome.SKIPPED)


def _not_compared(result: StepResult, why: str) -> StepResult:
    return replace(result, notes=(*result.notes, f"Not compared with the base: {why}"))


def _unmeasured(result: StepResult, turn: StepResult, side: str) -> StepResult:
    """Returns the result of tests that passed, where the comparison that was asked for could not be made."""
    message = (
        f"The tests passed, but their speed could not be compared, since the {side}'s benchmarks gave no timings. "
        f"Mend them, or run without --compare.\n{turn.message}"
    )
    return replace(
        result,
        status=Status.ERROR if turn.status is Status.ERROR else Status.FAILED,
        message=message.strip(),
        logs=(*result.logs, *((f"{side}-{name}", digest) for name, digest in turn.logs)),
    )


_NOTE = "npu.note"  # a JUnit property whose value becomes a note of the job
_MOST_NOTES = 10
_UNLOADED = "pytest's process loaded none of the built libraries. Check that the tests exercise the build."
