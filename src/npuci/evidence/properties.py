"""Turns a test's JUnit properties into measurements where a report is read, and back where one is written.

A property is named `npu.precision.<field>` or `npu.timing.<field>`, with `:<name>` after it where a test measures
several things. Other programs may write them too: one that cannot be read as a number stays a plain property.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace

from npuci.results.measurements import Accuracy, Timing
from npuci.results.model import Case, Outcome

PRECISION = "npu.precision."
TIMING = "npu.timing."
PROFILE = "npuci.profile"  # begins the name of a profiled kernel, and the class name of its row in JUnit

Properties = tuple[tuple[str, str], ...]
Fields = dict[str, str]


def with_measurements(case: Case) -> Case:
    """The case, with the figures among its properties moved to `accuracies` and `timings`."""
    precision, timing = _records(case.properties, PRECISION), _records(case.properties, TIMING)
    if not precision and not timing:
        return case
    accuracies = [_take_accuracy(name, fields) for name, fields in precision.items()]
    timings = [_take_timing(name, fields) for name, fields in timing.items()]
    others = [(key, value) for key, value in case.properties if not key.startswith((PRECISION, TIMING))]
    for prefix, records in ((PRECISION, precision), (TIMING, timing)):
        for name, unread in records.items():
            others += _properties(prefix, name, unread)
    return replace(
        case,
        accuracies=tuple(accuracies),
        timings=tuple(filter(None, timings)),
        properties=tuple(others),
    )


def properties_of(case: Case) -> Properties:
    """All that JUnit says of the case in properties: its measurements, then the test's own."""
    measured: Fields = {}
    for accuracy in case.accuracies:
        measured.update(_properties(PRECISION, accuracy.name, _accuracy_fields(accuracy)))
    for timing in case.timings:
        measured.update(_properties(TIMING, timing.name, _timing_fields(timing)))
    for key, _ in case.properties:
        measured.pop(key, None)
    return (*measured.items(), *case.properties)


def profile_rows(profile: Iterable[Timing]) -> list[Case]:
    """A profile as JUnit rows. That format has no other place for a timing."""
    rows = []
    for timing in profile:
        classname, _, kernel = timing.name.partition("::")
        rows.append(Case(classname, kernel, Outcome.PASSED, timings=(replace(timing, name=""),)))
    return rows


def split_profile(rows: Iterable[Case]) -> tuple[tuple[Case, ...], tuple[Timing, ...]]:
    """The tests and the profile among the rows of a report that npuci wrote: the reverse of `profile_rows`."""
    tests: list[Case] = []
    profile: list[Timing] = []
    for row in rows:
        if row.classname.startswith(PROFILE) and row.outcome is Outcome.PASSED:
            profile += [replace(timing, name=row.id) for timing in row.timings]
        else:
            tests.append(row)
    return tuple(tests), tuple(profile)


def _records(properties: Properties, prefix: str) -> dict[str, Fields]:
    """The fields of each measurement of one kind, by the measurement's name."""
    records: dict[str, Fields] = {}
    for key, value in properties:
        if key.startswith(prefix):
            field, _, name = key.removeprefix(prefix).partition(":")
            records.setdefault(name, {})[field] = value
    return records


def _properties(prefix: str, name: str, fields: Fields) -> Iterator[tuple[str, str]]:
    suffix = f":{name}" if name else ""
    return ((f"{prefix}{field}{suffix}", value) for field, value in fields.items())


def _take_accuracy(name: str, fields: Fields) -> Accuracy:
    """Removes from `fields` what the result holds, as the other `_take` functions do."""
    return Accuracy(
        name,
        mere=_take_number(fields, "mere"),
        mare=_take_number(fields, "mare"),
        max_abs_error=_take_number(fields, "max_abs_error"),
        share=_take_number(fields, "share"),
        threshold=_take_number(fields, "threshold"),
        standard=fields.pop("standard", ""),
        dtype=fields.pop("dtype", ""),
        shape=fields.pop("shape", ""),
    )


def _take_timing(name: str, fields: Fields) -> Timing | None:
    rounds = _rounds(fields.get("samples_us") or fields.get("median_us", ""))
    if not rounds:
        return None
    clock = fields.pop("clock", "wall")
    timing = Timing(name, clock, rounds, _take_number(fields, "bytes"), _take_number(fields, "flops"))
    derived = {"samples_us": True, "median_us": True, "gb_per_s": timing.bytes, "tflop_per_s": timing.flops}
    for field, can_be_derived in derived.items():
        if can_be_derived:
            fields.pop(field, None)
    return timing


def _take_number(fields: Fields, field: str) -> float | None:
    try:
        value = float(fields.get(field, ""))
    except ValueError:
        return None
    if not math.isfinite(value):
        return sys.float_info.max  # the worst there can be, and JSON can hold it; the property keeps its own word
    del fields[field]
    return abs(value)


def _rounds(text: str) -> tuple[tuple[float, ...], ...]:
    try:
        rounds = [[value for value in map(float, part.split()) if 1e-6 < value < 1e15] for part in text.split(";")]
    except ValueError:
        return ()
    return tuple(tuple(samples) for samples in rounds if samples)


def _accuracy_fields(accuracy: Accuracy) -> Fields:
    names = ("mere", "mare", "max_abs_error", "share", "threshold", "standard", "dtype", "shape")
    values = {name: getattr(accuracy, name) for name in names}
    return {name: str(value) for name, value in values.items() if value not in (None, "")}


def _timing_fields(timing: Timing) -> Fields:
    median = timing.median
    fields = {
        "clock": timing.clock,
        "median_us": f"{median:.6g}",
        "samples_us": ";".join(" ".join(f"{sample:.6g}" for sample in samples) for samples in timing.rounds),
    }
    for name, amount in (("bytes", timing.bytes), ("flops", timing.flops)):
        if amount is not None:
            fields[name] = f"{amount:.0f}"
    if timing.bytes:
        fields["gb_per_s"] = f"{timing.bytes / median / 1e3:.6g}"
    if timing.flops:
        fields["tflop_per_s"] = f"{timing.flops / median / 1e6:.6g}"
    return fields
