"""Judges an output against its golden value."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .arrays import Array, dtype_name, is_integer, on_host, round_like, widen
from .clusters import describe_cluster
from .standards import LIMITS, Limits, Settings, family

EPSILON = 1e-7  # the standard's guard against a golden value of zero
MARE_FACTOR = 10
CAP_ULPS = 32
UNWRITTEN_RUN = 4  # this many zeros in a row, where sizeable values belong, are no accident of rounding


@dataclass(frozen=True)
class Comparison:
    """Holds what `npu_precision` found."""

    dtype: str
    shape: tuple[int, ...]
    standard: str
    share: float  # the error as a share of what the standard allows; the limit is 1
    mere: float | None = None
    mare: float | None = None
    max_abs_error: float | None = None
    threshold: float | None = None
    problem: str = ""  # empty when it passed


@dataclass(frozen=True)
class _Errors:
    """Holds flat arrays. Where either side is NaN or infinite, the error is zero and `finite` is false."""

    actual: Array
    golden: Array
    finite: Array
    absolute: Array
    relative: Array

    @classmethod
    def between(cls, actual: Array, golden: Array) -> _Errors:
        actual, golden = actual.reshape(-1), golden.reshape(-1)
        finite = np.isfinite(actual) & np.isfinite(golden)
        absolute = np.where(finite, np.abs(actual * 1.0 - golden * 1.0), 0.0)
        relative = np.where(finite, absolute / (np.abs(golden * 1.0) + EPSILON), 0.0)
        return cls(actual, golden, finite, absolute, relative)

    def mere(self, among: Array) -> float:
        return float(self.relative[among].mean()) if among.any() else 0.0

    @property
    def mare(self) -> float:
        return float(self.relative.max(initial=0.0))

    @property
    def differing(self) -> Array:
        both_nan = np.isnan(self.actual) & np.isnan(self.golden)
        return np.asarray((self.actual != self.golden) & ~both_nan)


@dataclass(frozen=True)
class _Ruling:
    """Holds what one rule found. It passed if there is no complaint."""

    share: float
    complaint: str = ""
    badness: Array = field(default_factory=lambda: np.zeros(0))  # above zero for each element at fault
    advice: str = ""


def compare(actual: Any, golden: Any, settings: Settings, *, dtype: Any = None, cpu_result: Any = None) -> Comparison:
    """Apply the settings' standard to an output."""
    output, wanted = on_host(actual), on_host(golden)
    name, shape = dtype_name(output.dtype if dtype is None else dtype), tuple(output.shape)
    if dtype is not None and name != dtype_name(output.dtype) and family(name) is None:
        raise ValueError(f"There are no limits for dtype '{name}'. Choose from: {', '.join(LIMITS)}.")
    integers = is_integer(output) or is_integer(wanted)
    limits = settings.limits(name, integers=integers)
    standard = _standard_for(settings, limits, integers)
    if shape != tuple(wanted.shape):
        problem = f"shapes differ: actual {shape}, golden {tuple(wanted.shape)}"
        return Comparison(name, shape, standard, math.inf, problem=problem)

    with np.errstate(all="ignore"):
        errors = _Errors.between(widen(output), widen(wanted) if integers else round_like(widen(wanted), output))
        if (misplaced := errors.differing & ~errors.finite).any():
            ruling = _Ruling(math.inf, "NaN or infinity where the other side has none", misplaced)
        elif standard == "exact":
            ruling = _exact(errors)
        elif integers:
            ruling = _integer_tolerance(errors, limits, settings.min_matched)
        elif standard == "mixed-tolerance":
            ruling = _mixed_tolerance(errors, limits, settings.min_matched)
        else:
            ruling = _mere_mare(errors, limits.threshold)
            if ruling.complaint and settings.small_values:
                standard += "+small-values"
                ruling = _small_values(errors, _cpu_errors(cpu_result, errors, shape), limits)
            if ruling.complaint and cpu_result is None:
                ruling = replace(ruling, advice=_advice_near_zero(errors, limits, settings.small_values))
        if not ruling.complaint and standard != "exact":
            cpu = _cpu_errors(cpu_result, errors, shape)
            ruling = _unwritten(errors, cpu, limits, settings.min_matched) or ruling
        return Comparison(
            name,
            shape,
            standard,
            ruling.share,
            mere=errors.mere(errors.finite),
            mare=errors.mare,
            max_abs_error=float(errors.absolute.max(initial=0.0)),
            threshold=limits.threshold if standard.startswith("mere-mare") else None,
            problem=_explain(ruling, errors, name, shape) if ruling.complaint else "",
        )


def _standard_for(settings: Settings, limits: Limits, integers: bool) -> str:
    if not integers:
        return "exact" if limits.threshold == 0 else settings.standard
    has_tolerance = limits.atol or limits.rtol or limits.max_abs_error
    return "mixed-tolerance" if settings.standard == "mixed-tolerance" and has_tolerance else "exact"


def _exact(errors: _Errors) -> _Ruling:
    bad = errors.differing
    if errors.actual.dtype.kind == errors.golden.dtype.kind == "f":
        bad = bad | (errors.finite & (np.signbit(errors.actual) != np.signbit(errors.golden)))
    if not bad.any():
        return _Ruling(0.0)
    return _Ruling(math.inf, "values must be equal", np.where(bad, 1 + errors.absolute, 0))


def _mere_mare(errors: _Errors, threshold: float) -> _Ruling:
    mere, mare, most = errors.mere(errors.finite), errors.mare, MARE_FACTOR * threshold
    share = max(mere / threshold, mare / most)
    if mere < threshold and mare < most:
        return _Ruling(share)
    complaint = (
        f"MERE {mere:.3g} {'<' if mere < threshold else '>='} {threshold:.3g}, "
        f"MARE {mare:.3g} {'<' if mare < most else '>='} {most:.3g}"
    )
    bad = errors.relative >= min(mare, most if mare >= most else threshold)
    return _Ruling(share, complaint, np.where(bad, errors.relative, 0))


def _mixed_tolerance(errors: _Errors, limits: Limits, min_matched: float) -> _Ruling:
    size = np.where(errors.finite, np.abs(errors.golden), 0.0)
    ulp = np.exp2(np.floor(np.log2(size)) - limits.mantissa_bits)
    of_cap = _share(errors.absolute, np.maximum(limits.max_abs_error, CAP_ULPS * ulp))
    of_tolerance = _share(errors.absolute, limits.atol + limits.rtol * size)
    cap = f"both the cap of {limits.max_abs_error:.3g} and {CAP_ULPS} ULP"
    return _most_within(errors, limits, min_matched, of_tolerance, of_cap, cap)


def _integer_tolerance(errors: _Errors, limits: Limits, min_matched: float) -> _Ruling:
    """Applies mixed tolerance to integers. No element may be outside it, unless `max_abs_error` is wider."""
    distance = np.abs(errors.actual.astype(np.longdouble) - errors.golden)  # float64 cannot hold every int64
    tolerance = limits.atol + limits.rtol * np.abs(errors.golden * 1.0)
    of_cap = _share(distance, np.maximum(tolerance, limits.max_abs_error))
    cap = f"{max(limits.atol, limits.max_abs_error):.3g}, and the tolerance"
    return _most_within(errors, limits, min_matched, _share(distance, tolerance), of_cap, cap)


def _most_within(
    errors: _Errors, limits: Limits, min_matched: float, of_tolerance: Array, of_cap: Array, cap: str
) -> _Ruling:
    """Checks that enough elements are within the tolerance, and all within the cap. The arrays are shares of those."""
    count = int(errors.finite.sum())
    if not count:
        return _Ruling(0.0)
    last_needed = max(math.ceil(round(min_matched * count, 6)), 1) - 1
    typical = float(np.partition(of_tolerance[errors.finite], last_needed)[last_needed])
    share = max(typical, float(of_cap.max()))
    if typical > 1:
        matched = 1 - int((of_tolerance > 1).sum()) / count
        complaint = (
            f"{matched:.2%} of the elements are within atol {limits.atol:.3g} + rtol {limits.rtol:.3g} "
            f"({min_matched:.2%} are needed)"
        )
        return _Ruling(share, complaint, np.where(of_tolerance > 1, of_tolerance, 0))
    if share > 1:
        return _Ruling(share, f"an absolute error is above {cap}", np.where(of_cap > 1, of_cap, 0))
    return _Ruling(share)


def _share(error: Array, allowed: Array) -> Array:
    return np.where(error > 0, error / allowed, 0.0)


def _cpu_errors(cpu_result: Any, errors: _Errors, shape: tuple[int, ...]) -> _Errors:
    if cpu_result is None:
        return _Errors.between(errors.golden, errors.golden)
    values = widen(on_host(cpu_result))
    if values.shape != shape:
        raise ValueError(f"cpu_result has shape {values.shape}, but the output has {shape}.")
    return _Errors.between(values, errors.golden)


def _regions(errors: _Errors, limits: Limits) -> dict[str, tuple[Array, Array]]:
    """Returns each region's elements, and those of them that count as errors."""
    size = np.abs(errors.golden)
    small = errors.finite & (size < limits.small_bound)
    cancelled = errors.finite & ~small & (np.maximum(size, np.abs(errors.actual)) < limits.cancellation_bound)
    normal = errors.finite & ~small & ~cancelled
    far = errors.relative > MARE_FACTOR * limits.threshold
    return {
        "normal": (normal, normal & far),
        "small": (small, small & (errors.absolute > limits.small_error)),
        "cancellation": (cancelled, cancelled & far),
    }


def _small_values(errors: _Errors, cpu: _Errors, limits: Limits) -> _Ruling:
    """Returns the second chance for outputs near zero, where a relative error says little."""
    ours, theirs = _regions(errors, limits), _regions(cpu, limits)
    shares = []
    for region, (_, bad) in ours.items():
        count = int(bad.sum())
        allowed = 2 * int(theirs[region][1].sum()) or (0 if region == "normal" else 2)
        shares.append(count / (allowed + 1))
        if count > allowed:
            complaint = f"{count} errors in the {region} region, where the small-value rule allows {allowed}"
            return _Ruling(shares[-1], complaint, np.where(bad, errors.relative, 0))
    # Counts alone would pass an output that is everywhere off by just under the MARE limit.
    normal = ours["normal"][0]
    mere, most = errors.mere(normal), max(limits.threshold, 2 * cpu.mere(normal))
    share = max(*shares, mere / most)
    if mere < most:
        return _Ruling(share)
    bad = normal & (errors.relative >= min(most, errors.relative[normal].max()))
    return _Ruling(share, f"MERE {mere:.3g} >= {most:.3g} in the normal region", np.where(bad, errors.relative, 0))


def _advice_near_zero(errors: _Errors, limits: Limits, rule_is_on: bool) -> str:
    """Says what to try for an output that failed `mere-mare`, if only its values near zero are to blame."""
    _, far_off = _regions(errors, limits)["normal"]
    if not rule_is_on and not _small_values(errors, _Errors.between(errors.golden, errors.golden), limits).complaint:
        return (
            "The errors are near zero, where a relative error says little, and the small-value rule would pass them. "
            "Turn it on with small_values=True, or 'precision: {small_values: true}' in pipeline.yaml. "
            "Better still, pass the CPU's result at this precision as cpu_result."
        )
    if not far_off.any() and errors.mare >= MARE_FACTOR * limits.threshold:
        return (
            "The large errors are all near zero. Pass the CPU's result at this precision as cpu_result, "
            "and the small-value rule (small_values) allows twice the errors that the CPU makes."
        )
    return ""


def _unwritten(errors: _Errors, cpu: _Errors, limits: Limits, min_matched: float) -> _Ruling | None:
    """Returns a failure for an output that meets its limits though it is zero where sizeable values belong."""
    size = np.where(errors.finite, np.abs(errors.golden * 1.0), 0.0)
    if not size.any():
        return None
    sizeable = (size >= size[size > 0].mean() / 2) & (size > limits.noise) & (cpu.actual != 0)
    lost = sizeable & (errors.actual == 0)
    if not lost.any():
        return None
    longest_run = np.convolve(lost[sizeable], np.ones(UNWRITTEN_RUN, int)).max()
    if longest_run < UNWRITTEN_RUN and lost.sum() <= (1 - min_matched) * sizeable.sum():
        return None
    complaint = "the output is zero where sizeable values belong, and limits that allow this prove nothing"
    return _Ruling(math.inf, complaint, np.where(lost, size, 0))


def _explain(ruling: _Ruling, errors: _Errors, dtype: str, shape: tuple[int, ...]) -> str:
    bad, worst = ruling.badness > 0, int(ruling.badness.argmax())
    index = [int(axis) for axis in np.unravel_index(worst, shape)]
    lines = [
        f"{dtype} {list(shape)}: {ruling.complaint}",
        f"worst element {index}: actual {errors.actual[worst].item()!r}, golden {errors.golden[worst].item()!r}",
        f"{int(bad.sum())} of {bad.size} elements are off",
    ]
    if cluster := describe_cluster(bad.reshape(shape)):
        lines[-1] += f"; {cluster}"
    if bad.sum() > 1 and not errors.actual[bad].any():
        lines.append("all of those are zero in the output, as if never written")
    elif ruling.advice:
        lines.append(ruling.advice)
    return "\n".join(lines)
