"""Runs cases through an op's tiling and kernel. A failed check ends its process, so they run in workers."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from npuemu import UNSUPPORTED
from npuemu.explore.worker import Worker, WorkerEndedError, WorkerTooSlowError
from npuemu.registered.cann_ops.arrays import Array
from npuemu.registered.cann_ops.calls import Calls, Tiling
from npuemu.registered.cann_ops.cases import MOST_CPU_SECONDS, Case
from npuemu.registered.cann_ops.golden import Inputs
from npuemu.registered.cann_ops.layout import OpFolder
from npuemu.registered.definitions import Combination, Definition, Registry
from npuemu.registered.errors import GapError, OpError
from npuemu.registered.kernels import Kernel
from npuemu.registered.tools import Tools

Variables = tuple[tuple[str, str], ...]
"""Those of the emulator's that a case runs under."""
Variant = tuple[Combination, int]
"""The data types and the tiling key that a kernel is compiled for."""

_TILING_SECONDS = 1
_GLANCE, _GLANCE_SECONDS = ("NPUEMU_GLANCE", "1"), 0.2


@dataclass(frozen=True)
class Loaded:
    """A case with its data, ready to run."""

    case: Case
    """Its outputs have the shapes to allocate."""
    inputs: Inputs
    counts: list[int]
    """How many elements of each output to read back. The kernel need not write the others."""


@dataclass(frozen=True)
class Run:
    outputs: list[Array] | None
    """None if it failed."""
    log: str
    key: int | None = None
    compiled: bool = True


class BuiltOp:
    """An op whose host library is built. Its kernels are compiled as cases ask for them."""

    def __init__(
        self, tools: Tools, folder: OpFolder, third_party: Path, library: Path, variables: Mapping[str, str]
    ) -> None:
        self._tools, self._third_party, self._library, self._variables = tools, third_party, library, variables
        self._workers: dict[Variables, Worker] = {}
        self._kernels: dict[Variant, Path | OpError] = {}
        self.folder = folder
        self.lender: BuiltOp | None = None
        """Another version of the op, whose kernels serve this one where they do not differ."""
        worker = Worker(partial(Calls, library, None), variables)
        try:
            self._registry: Registry = worker.call("registry", seconds=MOST_CPU_SECONDS)
        except WorkerEndedError as error:
            raise OpError(str(error)) from None
        worker.stop()
        self.op = _definition(self._registry, folder)

    def is_compiled(self, variant: Variant) -> bool:
        return variant in self._kernels

    def failed_to_compile(self, variant: Variant) -> bool:
        return isinstance(self._kernels.get(variant), OpError)

    def holds(self, variant: Variant, lines: Mapping[str, Sequence[int]]) -> bool:
        """Whether the variant's kernel has a statement on one of these lines, as far as can be told."""
        try:
            return self._kernel.holds(*variant, lines)
        except OpError:
            return True

    def glance(self, case: Case, key: int, variables: Variables) -> str:
        """Starts the kernel, on zeros, and stops it where it would move data. Returns what it printed if it failed."""
        kernel = self._compiled((case.combination, key))
        try:
            if not isinstance(kernel, OpError):
                self._worker((*variables, _GLANCE)).call("glance", case, key, kernel, seconds=_GLANCE_SECONDS)
        except WorkerTooSlowError:
            pass
        except WorkerEndedError as error:
            return _tidied(str(error))
        return ""

    def try_tiling(self, case: Case, variables: Variables) -> Tiling | None:
        """None if it refuses the case. Raises WorkerEndedError if it crashes."""
        tiling: Tiling | None = self._worker(variables).call("try_tiling", case, seconds=_TILING_SECONDS)
        return tiling

    def run(self, loaded: Loaded, variables: Variables, *, seconds: float, may_refuse: bool = False) -> Run | None:
        """None if the tiling `may_refuse` the case, and does. Raises WorkerTooSlowError."""
        worker, log, key = self._worker(variables), "", None
        try:
            key = worker.call("tile", loaded.case, loaded.inputs, may_refuse, seconds=seconds)
            if key is None:
                return None
            log, kernel = worker.printed, self._compiled((loaded.case.combination, key))
            if isinstance(kernel, OpError):
                return Run(None, _tidied(f"{log}{kernel}\n"), key, compiled=False)
            outputs = worker.call("launch", kernel, loaded.counts, seconds=seconds)
            return Run(outputs, _tidied(log + worker.printed), key)
        except WorkerTooSlowError:
            raise
        except WorkerEndedError as error:
            return Run(None, _tidied(f"{log}{error}"), key)

    def _worker(self, variables: Variables) -> Worker:
        if variables not in self._workers:
            make = partial(Calls, self._library, self.op)
            self._workers[variables] = Worker(make, {**self._variables, **dict(variables)})
        return self._workers[variables]

    def _compiled(self, variant: Variant) -> Path | OpError:
        if variant not in self._kernels:
            try:
                lender = self.lender
                if lender and lender.is_compiled(variant) and self._kernel.is_same_as(lender._kernel, *variant):
                    self._kernels[variant] = lender._kernels[variant]
                else:
                    self._kernels[variant] = self._kernel.build(*variant, self._tools.scratch)
            except OpError as error:
                self._kernels[variant] = error
        return self._kernels[variant]

    @cached_property
    def _kernel(self) -> Kernel:
        folder, op = self.folder, self.op
        options = folder.kernel_options(op, self._third_party, self._tools.scratch)
        return Kernel(self._tools, self._registry, op, folder.kernel_source(op), folder.architecture, options)


def _definition(registry: Registry, folder: OpFolder) -> Definition:
    ops = [registry.definition(name, folder.soc) for name in registry.ops if folder.soc in registry.socs(name)]
    if not ops:
        raise GapError(f"an op that is not defined for {folder.soc}")
    op = next((op for op in ops if op.kernel_name == folder.path.name), ops[0])
    if op.type not in registry.tiled:
        raise GapError(f"an op whose tiling is not in its folder or its dependencies' ({op.type})")
    if not folder.kernel_source(op).is_file():
        raise GapError(f"an op whose kernel is not in its folder ({folder.kernel_source(op)})")
    return op


def _tidied(log: str) -> str:
    """Names a header of another op by its place in the repo, and not by the link that found it."""
    if "symbol lookup error" in log:
        log += f"npuemu: error: calling host code outside the op's dependencies is {UNSUPPORTED}\n"
    return re.sub(r"/\S*/kernels/[^\s:]+", lambda path: os.path.relpath(os.path.realpath(path[0])), log)
