"""Provides the `npu_precision` fixture."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

import pytest

from .record import Recorder

if TYPE_CHECKING:
    from .compare import Comparison


class PrecisionCheck:
    """Compares one test's outputs with their golden values."""

    def __init__(self, item: pytest.Item) -> None:
        from .standards import Settings

        self._record = Recorder(item, "precision")
        self._settings = Settings(**json.loads(os.environ.get("NPUCI_PRECISION") or "{}"))

    def __call__(
        self, actual: Any, golden: Any, *, name: str = "", dtype: Any = None, cpu_result: Any = None, **settings: Any
    ) -> Comparison:
        """Record how far `actual` is from `golden`, and fail the test if the standard does not allow that much.

        `name` tells a test's outputs apart. `dtype` picks the limits where the array's own dtype does not, as for
        hifloat32. `cpu_result` is the CPU's result at the output's precision, and turns on the small-value rule.
        """
        __tracebackhide__ = True
        from .arrays import is_integer, on_host
        from .compare import compare

        actual = on_host(actual)
        if is_integer(actual) and settings.keys() & {"atol", "rtol", "max_abs_error"}:
            settings.setdefault("standard", "mixed-tolerance")  # the only one that gives integers any room
        if cpu_result is not None:
            settings.setdefault("small_values", True)
        found = compare(actual, golden, self._settings.updated(settings), dtype=dtype, cpu_result=cpu_result)
        self._record(
            name,
            {
                "mere": found.mere,
                "mare": found.mare,
                "max_abs_error": found.max_abs_error,
                "share": found.share,
                "threshold": found.threshold,
                "standard": found.standard,
                "dtype": found.dtype,
                "shape": "x".join(map(str, found.shape)) or "scalar",
            },
        )
        if found.problem:
            raise AssertionError(f"{name}: {found.problem}" if name else found.problem)
        return found


@pytest.fixture
def npu_precision(request: pytest.FixtureRequest) -> PrecisionCheck:
    """`npu_precision(actual, golden)` records the error of a tensor or array, and asserts that it is small enough."""
    return PrecisionCheck(request.node)
