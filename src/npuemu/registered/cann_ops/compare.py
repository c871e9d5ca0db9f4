"""Judges an output against its golden by the standards of CANN's test kit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from npuemu.registered.cann_ops.arrays import Array, converted, is_complex, is_integer, parts

_MIXED = {
    "float16": (2**-9, 2**-9, 0.1),
    "bfloat16": (2**-6, 2**-6, 1.0),
    "float32": (2**-10, 2**-16, 0.01),
    "float8_e4m3fn": (2**-2, 2**-4, 1.0),
    "float8_e5m2": (2**-1, 2**-3, 0.1),
}
"""rtol, atol, and the error that no element may exceed unless it is within 32 units in the last place."""
_MATCHED_SHARE = 0.99
_LAST_PLACES = 32
_MEAN_RELATIVE = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-13, "float8_e4m3fn": 2**-3, "float8_e5m2": 2**-2}
_EXACT = ("float4_e1m2", "float4_e2m1", "float8_e8m0")
_REQUANT_SHARE = 0.001
_RELATIVE_FLOOR = 1e-7


@dataclass(frozen=True)
class Comparison:
    standard: str
    share: float
    """The error as a share of what the standard allows."""
    problem: str
    """Empty if it passes."""
    figures: Mapping[str, float]


class Errors:
    """How two arrays differ. NaN equals NaN, and any other difference with a NaN or an infinity is infinite."""

    def __init__(self, actual: Array, golden: Array) -> None:
        if is_complex(actual.dtype):
            actual, golden = parts(actual), parts(golden)
        self.dtype = actual.dtype
        self.is_float = not is_integer(actual.dtype)
        with np.errstate(all="ignore"):
            rounded = converted(golden.ravel(), actual.dtype)
            self.items = actual.ravel(), rounded
            self.actual = actual.ravel().astype(np.float64)
            self.golden = rounded.astype(np.float64)
            if self.is_float:  # a wider golden keeps its digits, but overflows as the output does
                self.golden = np.where(np.isfinite(self.golden), golden.ravel().astype(np.float64), self.golden)
            self.equal = (actual.ravel() == rounded) | (np.isnan(self.actual) & np.isnan(self.golden))
            difference = np.nan_to_num(np.abs(self.actual - self.golden), nan=np.inf, posinf=np.inf)
        self.finite = np.isfinite(self.actual) & np.isfinite(self.golden)
        self.absolute = np.where(self.equal & ~self.finite, 0, difference)
        self.magnitude = np.where(self.finite, np.abs(self.golden), 0)
        self.relative = self.absolute / (self.magnitude + _RELATIVE_FLOOR)

    def share_outside(self, rtol: float, atol: float) -> float:
        return float(np.mean(~self.equal & (self.absolute > atol + rtol * self.magnitude)))

    def share_codes_apart(self) -> float:
        """The share of one-byte elements whose codes differ by more than one."""
        actual, golden = (items.view(np.int8).astype(int) for items in self.items)
        return float(np.mean(np.abs(actual - golden) > 1))

    def figures(self) -> dict[str, float]:
        if not self.finite.any():
            return {}
        relative = self.relative[self.finite]
        return {"mere": relative.mean(), "mare": relative.max(), "max_abs_error": self.absolute[self.finite].max()}

    def worst(self) -> str:
        index = int(np.argmax(np.where(self.equal, -1, self.relative)))
        return f"element {index} is {self.actual[index]:.9g}, not {self.golden[index]:.9g}"


def compare(errors: Errors, tolerance: Mapping[str, Any], unit: Array | float = 1) -> Comparison:
    """Judge by `tolerance`, from the op's spec class. `cross_check` needs a GPU, so it gets the default.

    The absolute limits of the mixed tolerance count in multiples of `unit`.
    """
    standard = tolerance.get("standard")
    if standard == "quant":
        share = _ratio(errors.share_outside(0, 1), tolerance.get("ptol", 0))
    elif standard == "binary_equal" or not errors.is_float or errors.dtype.name in _EXACT:
        standard, share = "binary_equal", _ratio(float(np.mean(~errors.equal)), 0)
    elif errors.dtype.name == "hifloat8" or (standard == "requant" and errors.dtype.itemsize == 1):
        standard, share = "requant", _ratio(errors.share_codes_apart(), tolerance.get("ptol", _REQUANT_SHARE))
    elif standard == "stat_rel_err":
        threshold = tolerance.get("threshold", _MEAN_RELATIVE.get(errors.dtype.name, _MEAN_RELATIVE["float32"]))
        share = max(errors.relative.mean(), errors.relative.max() / 10) / threshold
    elif standard == "isclose":
        usual = 1e-3 if errors.dtype.itemsize == 2 else 1e-4
        outside = errors.share_outside(tolerance.get("rtol", usual), tolerance.get("atol", 1e-8))
        share = _ratio(outside, tolerance.get("ptol", usual))
    else:
        standard, share = "mix_tolerance", _mixed_share(errors, tolerance, unit)
    differing = int(np.sum(~errors.equal))
    problem = f"fails {standard}: {errors.worst()}; {differing} of {errors.equal.size} differ" if share > 1 else ""
    return Comparison(standard, float(share), problem, errors.figures())


def _mixed_share(errors: Errors, tolerance: Mapping[str, Any], unit: Array | float) -> float:
    rtol, atol, limit = _MIXED.get(errors.dtype.name, _MIXED["float32"])
    allowed = tolerance.get("atol", atol) * unit + tolerance.get("rtol", rtol) * errors.magnitude
    shares = np.divide(errors.absolute, allowed, out=np.where(errors.absolute > 0, np.inf, 0), where=allowed > 0)
    most = np.quantile(shares, tolerance.get("required_matched_ratio", _MATCHED_SHARE), method="inverted_cdf")
    last_place = float(ml_dtypes.finfo(errors.dtype).eps) * 2.0 ** (np.frexp(errors.magnitude)[1] - 1)
    limits = np.maximum(tolerance.get("max_abs_error_limit", limit) * unit, _LAST_PLACES * last_place)
    return float(max(most, np.max(errors.absolute / limits)))


def _ratio(used: float, allowed: float) -> float:
    return used / allowed if allowed > 0 else np.inf if used > 0 else 0
