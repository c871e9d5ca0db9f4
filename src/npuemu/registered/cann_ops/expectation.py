"""Makes a case's inputs and golden outputs, and judges a kernel's outputs against them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from npuemu.registered.cann_ops import cases
from npuemu.registered.cann_ops.arrays import Array
from npuemu.registered.cann_ops.cases import Case, Tensor, UnusableCaseError
from npuemu.registered.cann_ops.compare import Comparison, Errors, compare
from npuemu.registered.cann_ops.golden import Assets, TooSlowError
from npuemu.registered.cann_ops.launch import Loaded
from npuemu.registered.definitions import KERNEL_SHAPES_FLAG, Definition


@dataclass(frozen=True)
class Judged:
    """One output tensor against its golden."""

    place: int
    """Among all the case's output tensors."""
    name: str
    output: Array
    errors: Errors
    comparison: Comparison

    @property
    def operand(self) -> str:
        return self.name.partition("[")[0]

    @property
    def problem(self) -> str:
        return self.comparison.problem and f"{self.name} {self.comparison.problem}"


class Expectation:
    """What one case should give. Raises UnusableCaseError if the op's Python does not take the case."""

    def __init__(self, op: Definition, assets: Assets, case: Case, seed: str) -> None:
        self._op, self._assets, self._case = op, assets, case
        self._inputs = assets.inputs(case, seed)
        try:
            self._golden, self._promoted = assets.expected(case, self._inputs, promote=False), False
        except TooSlowError:
            raise
        except UnusableCaseError as first:
            try:
                self._golden, self._promoted = assets.expected(case, self._inputs, promote=True), True
            except UnusableCaseError:
                raise first from None
        self.loaded = self._load()

    def is_met_exactly(self, outputs: list[Array]) -> bool:
        """This is much quicker than `judge`."""
        pairs = [pair for pair in zip(outputs, self._golden, strict=False) if pair[1] is not None]
        return all(b is not None and a.dtype == b.dtype and a.tobytes() == b.tobytes() for a, b in pairs)

    def judge(self, outputs: list[Array]) -> list[Judged]:
        """If an output fails, the golden is asked again in a wider type, since its own rounding may be to blame."""
        judged = list(self._judge(outputs, self._golden))
        if not judged:
            raise UnusableCaseError("the golden gives nothing to compare")
        if any(each.problem for each in judged) and not self._promoted:
            with suppress(UnusableCaseError):
                wider = list(self._judge(outputs, self._assets.expected(self._case, self._inputs, promote=True)))
                if wider and not any(each.problem for each in wider):
                    return wider
        return judged

    def fails_at_any_scale(self, judged: Judged) -> bool:
        """Tell whether the output also fails if the absolute limits grow with each element, and with their usual size.

        They are meant for values near 1. With large ones, another order of a sum is enough to exceed them.
        """
        sizes = judged.errors.magnitude
        unit = np.maximum(sizes, max(1.0, float(np.median(sizes))))
        return bool(compare(judged.errors, self._assets.tolerance(self._case, judged.output.dtype.name), unit).problem)

    def _judge(self, outputs: list[Array], golden: list[Array | None]) -> Iterator[Judged]:
        names = [
            f"{operand.name}[{member}]" if operand.is_list else operand.name
            for operand, group in zip(self._op.outputs, self._case.outputs, strict=True)
            for member in range(len(group))
        ]
        for place, (name, actual, wanted) in enumerate(zip(names, outputs, golden, strict=False)):
            if wanted is not None and 0 < wanted.size <= actual.size:
                errors = Errors(actual[: wanted.size], wanted)
                comparison = compare(errors, self._assets.tolerance(self._case, actual.dtype.name))
                yield Judged(place, name, actual[: wanted.size].reshape(wanted.shape), errors, comparison)

    def _load(self) -> Loaded:
        """As in the test kit, the golden's shapes override the case's. A shape that the kernel reports is a bound."""
        arrays = iter(self._golden)
        groups: list[list[Tensor]] = []
        counts = []
        for operand, tensors in zip(self._op.outputs, self._case.outputs, strict=True):
            groups.append([])
            for tensor in tensors:
                array, size = next(arrays, None), math.prod(tensor.shape)
                fits = array is None or array.size == size or (operand.flags & KERNEL_SHAPES_FLAG and array.size < size)
                groups[-1].append(tensor if fits or array is None else replace(tensor, shape=array.shape))
                counts.append(0 if array is None else array.size)
        if max(math.prod(tensor.shape) for group in groups for tensor in group) > cases.LARGEST:
            raise UnusableCaseError("its outputs are too large for a CPU")
        return Loaded(replace(self._case, outputs=groups), self._inputs, counts)

    @property
    def shapes(self) -> list[tuple[int, ...] | None]:
        """Of the golden's outputs."""
        return [None if array is None else array.shape for array in self._golden]
