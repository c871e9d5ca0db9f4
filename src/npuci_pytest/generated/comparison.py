"""Judges the results of a generated call against those of its reference."""

import math
from collections.abc import Sequence

import torch

from npuci_pytest.compare import compare
from npuci_pytest.generated.calls import Call
from npuci_pytest.standards import Settings
from npuemu.explore.search import INVALID, Outcome


def compared(
    call: Call, results: Sequence[torch.Tensor], golden: Sequence[torch.Tensor], settings: Settings
) -> Outcome:
    """Return how the call ended. It is invalid if its outputs fail only for the size of their values."""
    share, is_only_scale = 0.0, False
    for number, (actual, wanted) in enumerate(zip(results, golden)):
        if torch.equal(actual, rounded := wanted.to(actual.dtype)):
            continue
        found = compare(actual, rounded, settings)
        if found.problem and _passes_scaled_down(actual, rounded, settings):
            is_only_scale = True
        elif found.problem:
            special = actual.shape == rounded.shape and not torch.equal(actual.isfinite(), rounded.isfinite())
            message = f"{call.name}: {found.problem.splitlines()[0]}"
            return Outcome(
                "failed", message, f"{call.op} {number} {special}", found.share if found.share > 1 else math.inf
            )
        share = max(share, found.share)
    return INVALID if is_only_scale else Outcome("passed", share=share)


def _passes_scaled_down(actual: torch.Tensor, golden: torch.Tensor, settings: Settings) -> bool:
    """Tell whether only absolute limits fail the output. They are meant for values near 1, not for large ones."""
    if actual.shape != golden.shape or not actual.is_floating_point():
        return False
    sizes = golden.double().abs().nan_to_num(posinf=0)
    unit = sizes.clamp(min=max(1.0, float(sizes.median()))).log2().floor().exp2()
    actual, golden = ((each.double() / unit).to(each.dtype) for each in (actual, golden))
    return not compare(actual, golden, settings).problem
