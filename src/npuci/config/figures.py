"""The `precision` and `performance` sections."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from npuci.config.base import Name, Section
from npuci.config.known_failures import Text
from npuci.evidence.slowdown import Sensitivity

Dtype = Literal["float16", "bfloat16", "float32", "float64", "hifloat32", "float8_e4m3", "float8_e5m2"]
Limit = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Limits = dict[Dtype, Limit]
Tolerances = dict[Literal[Dtype, "int8", "uint8", "int16", "int32", "int64"], Limit]
MIXED_ONLY = ("rtol", "atol", "max_abs_error", "min_matched")


class Standard(Section):
    """How close an output must be to its golden value."""

    standard: Literal["mere-mare", "mixed-tolerance", "exact"] = "mere-mare"
    """Integers are compared exactly, unless `mixed-tolerance` gives their dtype a tolerance."""
    threshold: Limits = {}
    """For `mere-mare`: T by dtype. MERE must be below T, and MARE below 10 T."""
    small_values: bool = False
    """For `mere-mare`: judge a failing output again, with values near zero counted apart."""
    rtol: Tolerances = {}
    """For `mixed-tolerance`: the relative tolerance by dtype."""
    atol: Tolerances = {}
    """For `mixed-tolerance`: the absolute tolerance by dtype."""
    max_abs_error: Tolerances = {}
    """For `mixed-tolerance`: the cap on any element's absolute error, by dtype."""
    min_matched: float = Field(default=0.99, gt=0, le=1)
    """For `mixed-tolerance`: the share of elements that must be within the tolerance."""


class Precision(Standard):
    """The standard that `npu_precision` applies."""

    ops: dict[str, Standard] = {}
    """Ops that differ from the rest of the repo, each with only the keys that differ."""

    def for_op(self, op: str) -> dict[str, object]:
        """The settings that the pytest plugin receives, as JSON in NPUCI_PRECISION."""
        settings = {key: getattr(self, key) for key in sorted(self.model_fields_set - {"ops"})}
        if own := self.ops.get(op):
            for key in sorted(own.model_fields_set):
                value = getattr(own, key)
                settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
        return settings

    @model_validator(mode="after")
    def _tolerances_apply(self) -> Self:
        sections: dict[str, Standard] = {"": self, **{f" of op '{op}'": own for op, own in self.ops.items()}}
        for where, section in sections.items():
            standard = section.standard if "standard" in section.model_fields_set else self.standard
            for key in MIXED_ONLY:
                if key in section.model_fields_set and standard != "mixed-tolerance":
                    raise ValueError(f"'{key}'{where} has no effect under {standard}. Add 'standard: mixed-tolerance'")
        return self


class AcceptEntry(Section):
    """An intended slowdown. It counts only for the change that adds it, and may be deleted once that is merged."""

    op: Text
    """The op's name. `*` and `?` are wildcards."""
    test: Text
    """The test's name, or the timing's as the job's message gives it. `*` and `?` are wildcards."""
    up_to: float = Field(gt=0, lt=1000)
    """The largest slowdown that is accepted: 0.2 is 20%."""
    reason: Text
    """What it buys. Reports show it."""
    target: Name | None = None
    """The target, or the matrix of targets, on which it is accepted. Default: all."""


class Performance(Section):
    """When a slowdown counts as a regression."""

    min_slowdown: float = Field(default=Sensitivity().min_slowdown, gt=0, lt=5)
    """The smallest slowdown that counts: 0.03 is 3%."""
    rounds: int = Field(default=Sensitivity().rounds, ge=1, le=50)
    """How many processes may measure the base, and how many the head. They stop once the answer is clear."""
    gate: Literal["compare", "history", "never"] = "compare"
    """What fails a job: a regression beside the base (`compare`), also one against main's `history`, or `never`."""
    accept: list[AcceptEntry] = []
    """Intended slowdowns, which fail no job."""

    @property
    def sensitivity(self) -> Sensitivity:
        return Sensitivity(min_slowdown=self.min_slowdown, rounds=self.rounds)
