"""Writes a case as a row of the csv file that it was made from."""

import csv
import io
import math
from collections.abc import Callable, Sequence
from typing import Any

from npuemu.registered.cann_ops.cases import Case, Tensor
from npuemu.registered.cann_ops.tables import reader_of
from npuemu.registered.definitions import Definition

_FACTS: dict[str, Callable[[Tensor], Any]] = {
    "shapes": lambda tensor: tensor.shape,
    "ori_shapes": lambda tensor: tensor.shape,
    "dtypes": lambda tensor: tensor.type.numpy_name,
    "formats": lambda tensor: tensor.format,
    "ori_formats": lambda tensor: tensor.format,
}


def row_of(case: Case, op: Definition) -> str:
    """Columns that generating does not touch keep the cells of the case that it started from.

    If the file lacks a column that the case needs, the row comes under a header, for a file of its own.
    """
    cells = {**case.row, "testcase_name": case.name}
    for side, operands, groups in (("input", op.inputs, case.inputs), ("output", op.outputs, case.outputs)):
        for name, fact in _FACTS.items():
            if f"{side}_{name}" in cells:
                absent = {"dtypes": "float32", "formats": "ND", "ori_formats": "ND"}.get(name)
                cells[f"{side}_{name}"] = _literal(_by_operand([o.is_list for o in operands], groups, fact, absent))
    ranges = _by_operand([operand.is_list for operand in op.inputs], case.inputs, _range, (None, None))
    cells["input_data_ranges"] = _literal(ranges)
    if case.attributes:
        cells["attributes"] = _literal(dict(case.attributes))
    text = io.StringIO()
    table = reader_of(case.file)
    columns = [name.strip() for name in table.fieldnames or ()]
    writer = csv.writer(text, table.reader.dialect, lineterminator="\n")
    if not cells.keys() <= set(columns):
        writer.writerow(columns := list(cells))
    writer.writerow(cells.get(column, "") for column in columns)
    return text.getvalue().rstrip("\n")


def _range(tensor: Tensor) -> tuple[Any, ...]:
    return tuple(tensor.values) or (None, None)


def _by_operand(
    are_lists: Sequence[bool], groups: Sequence[Sequence[Tensor]], fact: Callable[[Tensor], Any], absent: Any
) -> tuple[Any, ...]:
    pairs = zip(are_lists, groups, strict=True)
    return tuple(
        absent if not group else tuple(map(fact, group)) if is_list else fact(group[0]) for is_list, group in pairs
    )


def _literal(value: Any) -> str:
    """As `repr`, but infinities and NaN are written so that the test kit reads them too."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name!r}: {_literal(item)}" for name, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        items = ", ".join(map(_literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)
