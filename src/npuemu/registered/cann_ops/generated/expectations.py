"""Asks an op's golden and its InferShape what its generated cases should give."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from npuemu.explore.search import INVALID, SLOW_REFERENCE, Outcome, ReferenceTooSlow
from npuemu.registered.cann_ops.cases import LARGEST, SMALL, Case, UnusableCaseError
from npuemu.registered.cann_ops.expectation import Expectation
from npuemu.registered.cann_ops.generated.inference import ShapeInference
from npuemu.registered.cann_ops.generated.variations import Variations
from npuemu.registered.cann_ops.golden import Assets
from npuemu.registered.definitions import Definition

QUICK = SMALL // 16
"""So many elements take a golden next to no time."""
FEW_ELEMENTS = 4096
"""A case of this size is slow only for an attribute's sake, so no limit on sizes falls below it."""


class Expectations:
    """Answers for the generated cases of one op."""

    def __init__(self, op: Definition, assets: Assets, variations: Variations, seed: str) -> None:
        self._op, self._assets, self._vary, self._seed = op, assets, variations, seed
        self._inference: ShapeInference | None = None
        self._last: tuple[Case, Expectation | Outcome] | None = None
        self.most_elements = SMALL
        """For later cases. It falls when the golden takes too long."""

    def try_inference(self, inference: ShapeInference, small: Sequence[Case]) -> None:
        """Use the op's inference if it gives these cases the golden's shapes. It is far quicker than the golden."""
        agreed = []
        for case in small:
            shaped = inference.shaped(case)
            with suppress(UnusableCaseError, ReferenceTooSlow):
                agreed.append(self._from_golden(shaped or case).loaded.case == shaped)
        if agreed and all(agreed):
            self._inference = inference

    @property
    def has_inference(self) -> bool:
        return self._inference is not None

    def of(self, case: Case) -> Expectation | Outcome:
        """Return what the case should give, or how it ends if there is no telling. The base is asked the same next."""
        if self._last is None or self._last[0] is not case:
            self._last = case, self._ask(case)
        return self._last[1]

    def with_inferred_shapes(self, case: Case) -> Case | None:
        """Return None if the inference refuses the case. Without one, the outputs keep the shapes that were guessed."""
        return self._inference.shaped(case) if self._inference else case

    def with_golden_shapes(self, case: Case) -> Case | None:
        """Return the case with the shapes that the golden gives its outputs, or None if the golden refuses it."""
        if self._inference and (shaped := self._inference.shaped(case)) and shaped.size > QUICK:
            return shaped  # an attribute has made the outputs large
        expected = self.of(case)
        if isinstance(expected, Outcome):
            return None
        shapes = iter(expected.shapes)
        outputs = [
            [
                tensor
                if (shape := next(shapes, None)) is None or (operand.facts.get("kernel_shapes") or shape == ())
                else replace(tensor, shape=shape)
                for tensor in group
            ]
            for operand, group in zip(self._op.outputs, expected.loaded.case.outputs, strict=True)
        ]
        return replace(case, outputs=outputs)

    def _ask(self, case: Case) -> Expectation | Outcome:
        """Ask the golden. If it refuses, that may be only for indices that no longer fit the sizes."""
        shaped = self.with_inferred_shapes(case)
        if shaped is None or shaped.size > LARGEST:
            return INVALID
        safe = self._vary.with_safe_indices(shaped)
        try:
            for version in (shaped,) if safe == shaped else (shaped, safe):
                with suppress(UnusableCaseError):
                    return self._from_golden(version)
        except ReferenceTooSlow:
            most = self.most_elements  # it falls by steps, since an attribute may be to blame
            self.most_elements = max(FEW_ELEMENTS, most // 8, min(most, case.size // 4))
            return SLOW_REFERENCE
        return INVALID

    def _from_golden(self, case: Case) -> Expectation:
        return Expectation(self._op, self._assets, case, self._seed)
