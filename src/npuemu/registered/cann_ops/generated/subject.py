"""A registered op as the subject of a search."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from random import Random

from npuemu import coverage
from npuemu.explore import search, sizes
from npuemu.explore.aim import Aim
from npuemu.explore.exchange import Example, Report, Request
from npuemu.explore.search import INVALID, Outcome
from npuemu.explore.worker import WorkerEndedError, WorkerTooSlowError
from npuemu.registered.cann_ops import cases
from npuemu.registered.cann_ops.cases import UnusableCaseError
from npuemu.registered.cann_ops.expectation import Judged
from npuemu.registered.cann_ops.generated.attributes import words_in
from npuemu.registered.cann_ops.generated.breeding import FEW_CORES, Breeder, Trial
from npuemu.registered.cann_ops.generated.expectations import Expectations
from npuemu.registered.cann_ops.generated.glances import Glances
from npuemu.registered.cann_ops.generated.inference import ShapeInference
from npuemu.registered.cann_ops.generated.isolation import IsolatedAssets
from npuemu.registered.cann_ops.generated.pool import Pool
from npuemu.registered.cann_ops.generated.rows import row_of
from npuemu.registered.cann_ops.generated.variations import Variations
from npuemu.registered.cann_ops.launch import BuiltOp
from npuemu.registered.cann_ops.layout import OpFolder
from npuemu.registered.definitions import Definition
from npuemu.registered.errors import OpError
from npuemu.registered.tools import Tools

_MORE_CORES = 16  # how many times as many a chip has, at most
_PROBES = 6  # small cases that show what the golden needs


def explore(tools: Tools, folder: OpFolder, third_party: Path, library: Path, request: Request) -> Report:
    os.environ.setdefault(coverage.ROOT_VARIABLE, str(folder.repo.absolute()))
    try:
        return search.Search(_RegisteredOp(tools, folder, third_party, library, request), request).run()
    except UnusableCaseError as reason:
        return Report(notes=[f"No cases were generated, because {reason}."])


class _RegisteredOp:
    def __init__(self, tools: Tools, folder: OpFolder, third_party: Path, library: Path, request: Request) -> None:
        self._tools, self._third_party, self._library, self._request = tools, third_party, library, request
        self._aim = Aim(tools.scratch / "probes", request.changed)
        self._head = BuiltOp(tools, folder, third_party, library, self._aim.variables)
        op = self._head.op
        self._seeds, _ = cases.read(cases.files_of(folder), op, folder.soc)
        if not self._seeds:
            raise UnusableCaseError("the op has no csv case to start from")
        data_seed = os.environ.get("NPUEMU_SEED", "")  # as for the op's tests, which a case may be added to
        random = Random(f"{request.seed} {data_seed}")
        self._vary = Variations(op, self._seeds, random, sizes.numbers_in(request.changed_text))
        tiny = (self._vary.tiny(seed)[0] for seed in self._seeds)
        small = sorted((case for case in tiny if case.size <= cases.SMALL), key=lambda case: case.size)[:_PROBES]
        assets = IsolatedAssets(folder.path / "tests/assets", op, folder.soc, next(iter(small), None))
        self._expectations = Expectations(op, assets, self._vary, data_seed)
        for case in small[:1]:
            self._expectations.of(case)  # so that the golden imports what it needs before the search begins
        with suppress(OpError):
            self._expectations.try_inference(ShapeInference(tools, folder, third_party, op), small)
        other_tiling = self._base if request.changed else None
        self._breeder = Breeder(self._head, other_tiling, self._vary, self._expectations, self._aim, random)
        glances = Glances(self._head, other_tiling, self._vary)
        self._pool = Pool(self._head, self._breeder, glances, self._vary, self._aim, random, request.changed_text)

    def cases(self) -> Iterator[Trial]:
        taken = {seed.name for seed in self._seeds}
        names = (name for number in range(1, 1 << 62) if (name := f"{cases.GENERATED}{number}") not in taken)
        sources = (file.read_text(encoding="utf-8", errors="replace") for file in self._head.folder.tiling_sources())
        seeds = self._breeder.start(self._seeds, words_in("".join(sources)))
        for trial, name in zip(self._pool.trials(seeds, self._request.seconds), names, strict=False):
            named = replace(trial, case=replace(trial.case, name=name))
            self._aim.take()
            self._is_candidate = True
            yield named

    def run(self, trial: Trial, *, on_base: bool, seconds: float = search.CASE_SECONDS) -> Outcome:
        outcome = self._run(trial, self._base if on_base else self._head, seconds)
        if not self._is_candidate:
            return outcome
        self._is_candidate, reached = False, self._aim.take()
        self._pool.report(outcome, reached)
        missed = outcome.verdict == "failed" and self._aim.changed and not reached & self._aim.changed
        if missed and outcome is search.TOO_SLOW:
            return INVALID  # it is not worth a compilation of the base's kernel
        return replace(outcome, missed_change=True) if missed and not outcome.may_be_emulator else outcome

    def smaller(self, trial: Trial) -> Iterator[Trial]:
        case = trial.case
        simpler = [
            *(replace(trial, variables=tuple(v for v in trial.variables if v != gone)) for gone in trial.variables),
            *(replace(trial, case=other) for other in self._vary.with_simpler_values(case)),
            *(
                replace(trial, case=self._vary.with_sizes(case, each))
                for each in sizes.smaller(self._vary.shapes(case))
            ),
        ]
        return (other for other in simpler if other != trial and other.size <= trial.size and self._is_cheap(other))

    def on_all_cores(self, trial: Trial) -> Iterator[Trial]:
        if FEW_CORES not in trial.variables:
            return
        variables, case = tuple(pair for pair in trial.variables if pair != FEW_CORES), trial.case
        yield Trial(case, variables)
        for factor in (_MORE_CORES, 12, 10, 2 * _MORE_CORES):
            for size in sizes.free_sizes(self._vary.shapes(case)):
                for larger in dict.fromkeys((size * factor, size + size // 64 * 64 * (factor - 1))):
                    other = Trial(self._vary.with_sizes(case, {size: larger}), variables)
                    if larger != size and other.size <= cases.LARGEST and self._is_cheap(other):
                        yield other

    def example(self, trial: Trial) -> Example:
        expected = self._expectations.of(trial.case)
        case = trial.case if isinstance(expected, Outcome) else expected.loaded.case
        tensors = (f"{tensor.type.numpy_name} {list(tensor.shape)}" for group in case.inputs for tensor in group)
        words = [*tensors, *(f"{name}={value}" for name, value in case.attributes.items())]
        return Example(case.name, ", ".join(words), str(case.file), row_of(case, self._head.op), dict(trial.variables))

    @cached_property
    def _base(self) -> BuiltOp | None:
        """None if there is none, or if its op takes other operands or attributes."""
        request, folder = self._request, self._head.folder
        if not request.base:
            return None
        tools = Tools(self._tools.root, self._tools.scratch / "base")
        tools.scratch.mkdir()
        place = OpFolder(request.on_base(folder.repo), request.on_base(folder.path), folder.soc)
        with suppress(OpError):
            base = BuiltOp(
                tools, place, self._third_party, request.on_base(self._library), {coverage.DATA_VARIABLE: ""}
            )
            base.lender = self._head
            return base if _takes_same_cases(base.op, self._head.op) else None
        return None

    def _run(self, trial: Trial, side: BuiltOp | None, seconds: float) -> Outcome:
        expected = self._expectations.of(trial.case)
        if isinstance(expected, Outcome):
            return expected
        if side is None or not any(expected.loaded.counts):
            return INVALID
        try:
            run = side.run(expected.loaded, trial.variables, seconds=seconds, may_refuse=True)
        except WorkerTooSlowError:
            return search.TOO_SLOW
        if run is None:
            return INVALID
        if run.outputs is None:
            return replace(search.stopped(run.log), may_be_emulator=not run.compiled)
        if expected.is_met_exactly(run.outputs):
            return Outcome("passed")
        try:
            outputs = expected.judge(run.outputs)
        except (UnusableCaseError, search.ReferenceTooSlow):
            return INVALID
        worst = max(outputs, key=lambda judged: judged.comparison.share)
        if worst.problem and not any(expected.fails_at_any_scale(each) for each in outputs if each.problem):
            return INVALID
        share = worst.comparison.share
        return (
            Outcome("failed", worst.problem, _cause(worst, run.key), share)
            if worst.problem
            else Outcome("passed", share=share)
        )

    def _is_cheap(self, trial: Trial) -> bool:
        """Whether it needs no kernel to be compiled."""
        try:
            tiling = self._head.try_tiling(trial.case, trial.variables)
        except WorkerEndedError:
            return True
        return tiling is not None and self._head.is_compiled((trial.case.combination, tiling.key))


def _takes_same_cases(before: Definition, after: Definition) -> bool:
    """An attribute may have been added, since the base simply is not given it."""
    operands = [[operand.name for operand in op.operands] for op in (before, after)]
    return operands[0] == operands[1] and {a.name for a in before.attributes} <= {a.name for a in after.attributes}


def _cause(worst: Judged, key: int | None) -> str:
    """Where only a few infinities or NaNs differ, that is one matter whatever the key."""
    errors = worst.errors
    special = not math.isfinite(worst.comparison.share) and bool(
        errors.equal[errors.finite].mean() > 0.5 if errors.finite.any() else 1
    )
    return f"{worst.operand} {'special values' if special and errors.is_float else key}"
