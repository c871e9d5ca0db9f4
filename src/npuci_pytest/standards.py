"""Holds the limits of the precision standards, and the settings that choose among them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

STANDARDS = ("mere-mare", "mixed-tolerance", "exact")
BELONGS_TO = {
    "threshold": "mere-mare",
    **dict.fromkeys(("rtol", "atol", "max_abs_error", "min_matched"), "mixed-tolerance"),
}


@dataclass(frozen=True)
class Limits:
    """Holds one dtype's limits under each standard."""

    threshold: float
    rtol: float
    atol: float
    max_abs_error: float
    small_bound: float
    small_error: float
    cancellation_bound: float
    mantissa_bits: int
    noise: float  # a golden value up to this may be only the rounding error of a true zero


LIMITS = {
    "float16": Limits(2**-10, 2**-9, 2**-9, 0.1, 2**-11, 2**-16, 2**-5, 10, 2**-16),
    "bfloat16": Limits(2**-7, 2**-6, 2**-6, 1.0, 2**-8, 2**-16, 2**-3, 7, 2**-22),
    "float32": Limits(2**-13, 2**-10, 2**-16, 0.01, 2**-14, 2**-30, 2**-8, 23, 2**-22),
    "hifloat32": Limits(2**-11, 2**-9, 2**-10, 0.1, 2**-12, 2**-28, 2**-8, 11, 2**-22),
    "float8_e4m3": Limits(2**-3, 2**-2, 2**-4, 1.0, 2**-4, 2**-6, 2**-1, 3, 2**-8),
    "float8_e5m2": Limits(2**-2, 2**-1, 2**-3, 0.1, 2**-3, 2**-5, 1.0, 2, 2**-16),
}
INTEGER_LIMITS = Limits(0, 0, 0, 0, 0, 0, 0, 0, 0)


def family(dtype: str) -> str | None:
    """Returns the row of LIMITS for a dtype's name. Variants such as float8_e4m3fn share a row."""
    return next((name for name in LIMITS if dtype.startswith(name)), None)


@dataclass(frozen=True)
class Settings:
    """Holds the repo's choices, then the op's, then the call's. A limit is one number, or one for each dtype."""

    standard: str = "mere-mare"
    small_values: bool = False
    min_matched: float = 0.99
    threshold: float | Mapping[str, float] | None = None
    rtol: float | Mapping[str, float] | None = None
    atol: float | Mapping[str, float] | None = None
    max_abs_error: float | Mapping[str, float] | None = None

    def updated(self, changes: Mapping[str, Any]) -> Settings:
        """Returns these settings with a call's own, which are checked."""
        known = [field.name for field in dataclasses.fields(self)]
        for key in changes:
            if key not in known:
                raise TypeError(f"npu_precision has no setting '{key}'. Choose from: {', '.join(known)}.")
        settings = dataclasses.replace(self, **changes)
        if settings.standard not in STANDARDS:
            raise ValueError(f"There is no standard '{settings.standard}'. Choose from: {', '.join(STANDARDS)}.")
        if not 0 < settings.min_matched <= 1:
            raise ValueError("min_matched is a share of the elements: above 0, and at most 1.")
        for key, standard in BELONGS_TO.items():
            if key in changes and settings.standard != standard:
                raise ValueError(f"'{key}' has no effect under {settings.standard}. Add standard='{standard}'.")
        return settings

    def limits(self, dtype: str, *, integers: bool = False) -> Limits:
        """Returns the dtype's limits, with those that were chosen. Integers have no tolerance unless one was."""
        row = dtype if integers else family(dtype) or "float32"
        chosen = {}
        for key in ("threshold", "rtol", "atol", "max_abs_error"):
            value = getattr(self, key)
            if isinstance(value, Mapping):
                value = value.get(dtype, value.get(row))
            if value is not None:
                if not value >= 0:
                    raise ValueError(f"'{key}' must be zero or more, not {value}.")
                chosen[key] = value
        return dataclasses.replace(INTEGER_LIMITS if integers else LIMITS[row], **chosen)
