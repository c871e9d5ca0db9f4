"""Prepares and runs a job's tests, and measures them against the base's where that is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from npuci.evidence.sorts import Remains, read_all
from npuci.execute.artifacts import laid_together
from npuci.execute.cache.footprint import Footprint
from npuci.execute.command import lay_files
from npuci.execute.environments.base import Lease, read_plog
from npuci.execute.environments.emulator import warnings_of
from npuci.execute.lasting import keep_caches, lend_caches
from npuci.execute.local_pool import LocalPool
from npuci.execute.logs import Log
from npuci.execute.specs import Control, NotPreparedError, StepResult, TestSpec
from npuci.execute.testing.evidence import PLUGIN, TestRunner
from npuci.execute.testing.generated import explore
from npuci.execute.testing.head_start import FalseStartError, HeadStart, WaitingTests
from npuci.execute.testing.libraries import SHARED_LIBRARY, built_libraries, built_packages
from npuci.execute.testing.preparation import Logs, run_preparation
from npuci.execute.testing.turns import in_turns
from npuci.execute.testing.verdict import judge
from npuci.execute.testing.withheld import Withheld
from npuci.execute.workspace import fresh_workspace
from npuci.results.model import Status


@dataclass(frozen=True)
class TestWork:
    """Runs a job's tests on whichever cards or slot are leased for them."""

    spec: TestSpec
    pool: LocalPool
    session: Path
    control: Control
    footprint: Footprint
    head_start: HeadStart | None = None

    @contextmanager
    def prepare(self) -> Iterator[Callable[[Lease | None], StepResult]]:
        """Do all that needs no card, and yield what then runs the tests. Raises NotPreparedError."""
        with ExitStack() as workspaces:
            own = partial(self._runner, self.spec.files, self.spec.artifacts)
            waiting = workspaces.enter_context(closing(self.head_start)).take() if self.head_start else None
            head, logs = workspaces.enter_context(own(waiting))
            base: TestRunner | StepResult | None = None
            if comparison := self.spec.comparison:
                try:
                    base, _ = workspaces.enter_context(self._runner(comparison.files, comparison.artifacts))
                except NotPreparedError as error:
                    base = error.result
            results: list[StepResult] = []

            def run(lease: Lease | None) -> StepResult:
                nonlocal head
                try:
                    results.append(self._run(head, base, logs, lease))
                except FalseStartError:
                    head, _ = workspaces.enter_context(own())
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
        result = StepResult(status=Status.PASSED) if self.spec.retiming else self._test(head)
        if base and result.status is Status.PASSED:
            other = base if isinstance(base, StepResult) else partial(self._turn, replace(base, lease=lease))
            result = in_turns(self.spec, result, partial(self._turn, head), other, self.control)
        return replace(result, place=lease.place if lease else result.place, logs=(*logs, *result.logs))

    @contextmanager
    def _runner(
        self, files: str, artifacts: tuple[str, ...], waiting: WaitingTests | None = None
    ) -> Iterator[tuple[TestRunner, Logs]]:
        """Lays and prepares a workspace, and yields its runner with the log of that."""
        spec, store = self.spec, self.pool.store
        built, tracked = laid_together(artifacts, store), dict(store.manifest(files))
        plugin = {PLUGIN: tracked.pop(PLUGIN)} if PLUGIN in tracked else {}
        with nullcontext(waiting.workspace) if waiting else fresh_workspace(self.session) as workspace:
            lay_files(workspace, tracked, plugin | built, store, with_git=spec.with_git)
            if not waiting:
                lend_caches(spec, self.pool.pool, store, workspace)
            logs = run_preparation(spec, self.pool, workspace, self.footprint, self.control)
            environment = waiting or self.pool.environment(spec)
            libraries, packages = built_libraries(built, store), built_packages(built)
            runner = TestRunner(spec, workspace, environment, None, libraries, packages, self.footprint, self.control)
            yield runner, logs

    def _turn(self, runner: TestRunner) -> StepResult:
        """Runs one side's benchmarks. What a pass must print may come from the other tests."""
        only_benchmarks = not (self.spec.retiming and self.spec.retiming.profiled)
        return replace(self, spec=replace(self.spec, require=()))._test(runner, only_benchmarks=only_benchmarks)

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


_NOTE = "npu.note"  # a JUnit property whose value becomes a note of the job
_MOST_NOTES = 10
_UNLOADED = "pytest's process loaded none of the built libraries. Check that the tests exercise the build."
