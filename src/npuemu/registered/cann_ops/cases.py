"""Reads the kernel cases of CANN's test kit (ttk) from their csv files, and picks those that a CPU will run."""

import ast
import hashlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from npuemu.registered.cann_ops.layout import OpFolder
from npuemu.registered.cann_ops.tables import rows_of
from npuemu.registered.datatypes import FORMATS, DataType, type_named
from npuemu.registered.definitions import Combination, Definition, Operand
from npuemu.registered.errors import GapError, OpError

SMALL = 1 << 20
"""Elements in a case's largest operand. Larger cases are run only if the op has no small one."""
LARGEST = 1 << 24
MOST_CPU_SECONDS = 120
"""For a case's kernel, and for each call of the op's Python."""
GENERATED = "generated_"
"""Starts the name of a generated case. One that was added to the op's cases is always in the sample."""
_LARGE_CASES = 2
_CONSTANTS = {"inf": math.inf, "nan": math.nan}


class UnusableCaseError(Exception):
    """The case gives no verdict. The message continues "left out because ..."."""


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    type: DataType
    format: str
    values: Sequence[Any]
    """The lowest and highest value of a random input, and others that must appear in it."""


@dataclass(frozen=True)
class Case:
    name: str
    file: Path
    op_name: str
    inputs: Sequence[Sequence[Tensor]]
    """For each declared input: no tensor if it is absent, and any number if it is a list."""
    outputs: Sequence[Sequence[Tensor]]
    in_place: Mapping[int, int]
    """By the index of an output, that of the input whose memory it is given."""
    combination: Combination
    attributes: Mapping[str, Any]
    tolerances: Sequence[tuple[float, float]]
    """For each output tensor: a relative error, and the share of elements that may exceed it."""
    absolute_tolerance: float
    row: Mapping[str, str]

    @cached_property
    def size(self) -> int:
        return max(sum(math.prod(tensor.shape) for tensor in group) for group in (*self.inputs, *self.outputs))


@dataclass(frozen=True)
class Sample:
    cases: Sequence[Case]
    """In the order in which to try them."""
    wanted: int
    left_out: Counter[str]


def files_of(folder: OpFolder) -> list[Path]:
    """A folder for another architecture is left out."""
    parts = ("", folder.arch_folder)
    return [file for part in parts for file in sorted((folder.path / "tests/st" / part).glob("*.csv"))]


def rows(files: Sequence[Path]) -> Iterator[tuple[Path, dict[str, str]]]:
    """Files with an `api_name` column test aclnn or torch, and not the kernel."""
    for file in files:
        yield from ((file, cells) for cells in rows_of(file) if "api_name" not in cells and any(cells.values()))


def read(files: Sequence[Path], op: Definition, soc: str) -> tuple[list[Case], Counter[str]]:
    """The cases that the emulator can run, whatever their size, and how many were left out for each reason."""
    usable, left_out = [], Counter[str]()
    listed = op.combinations()
    for number, (file, row) in enumerate(rows(files), 1):
        try:
            named = {**row, "testcase_name": row.get("testcase_name") or f"case_{number}"}
            usable.append(_case(file, named, op, listed, soc))
        except UnusableCaseError as reason:
            left_out[str(reason)] += 1
    return usable, left_out


def sample(files: Sequence[Path], op: Definition, soc: str, *, count: int, seed: str) -> Sample:
    """A case keeps its place in the order when others are added. Each set of data types comes up in turn."""
    usable, left_out = read(files, op, soc)
    always = [case for case in usable if case.name.startswith(GENERATED) and case.size <= LARGEST]
    usable = [case for case in usable if case not in always]
    fitting = [case for case in usable if case.size <= SMALL]
    if not fitting:
        fitting = sorted((case for case in usable if case.size <= LARGEST), key=lambda case: case.size)[:_LARGE_CASES]
    left_out += Counter({"they are too large for a CPU": len(usable) - len(fitting)})
    fitting.sort(key=lambda case: hashlib.sha256(f"{seed} {case.name}".encode()).digest())
    by_types: dict[tuple[DataType, ...], list[Case]] = {}
    for case in fitting:
        by_types.setdefault(tuple(group[0].type for group in (*case.inputs, *case.outputs) if group), []).append(case)
    ordered = [case for turn in itertools.zip_longest(*by_types.values()) for case in turn if case]
    return Sample([*always, *ordered], len(always) + count, left_out)


def _case(file: Path, row: Mapping[str, str], op: Definition, listed: Sequence[Combination], soc: str) -> Case:
    if row.get("is_enabled", "").lower() in ("false", "0", "0.0"):
        raise UnusableCaseError("they are disabled")
    series = re.findall(r"-?\w+", row.get("soc_series", "").lower())
    if f"-{soc}" in series or (any(not name.startswith("-") for name in series) and soc not in series):
        raise UnusableCaseError("they are for other chips")
    if re.search(r"\w", row.get("manual_input_binaries", "") + row.get("manual_golden_binaries", "")):
        raise UnusableCaseError("they read their data from files")
    try:
        inputs, outputs = _operands(row, "input", op.inputs), _operands(row, "output", op.outputs)
        in_place = _in_place(_leaves(_cell(row, "output_inplace_indexes"))[0], inputs, outputs)
        attributes = _with_both_spellings(dict(_cell(row, "attributes") or {}), op)
        tolerances = [(float(pair[0]), float(pair[1])) for pair in _leaves(_cell(row, "precision_tolerances")) if pair]
        absolute = float(next(iter(_leaves(_cell(row, "absolute_precision"))[0]), 1e-8))
    except SyntaxError as error:
        cell = (error.text or "").strip()[:200]
        raise OpError(f"{file}: error: the case {row['testcase_name']} has a cell that is not Python: {cell}") from None
    except (ValueError, TypeError, IndexError):
        raise GapError(f"a cell of the case {row['testcase_name']} in {file}", "Write it as plain values.") from None
    if not any(math.prod(tensor.shape) for group in outputs for tensor in group):
        raise UnusableCaseError("their outputs are empty")
    combination = _combination(listed, [*inputs, *outputs])
    name, op_name = row["testcase_name"], row.get("op_name", "")
    return Case(name, file, op_name, inputs, outputs, in_place, combination, attributes, tolerances, absolute, row)


def _with_both_spellings(attributes: dict[str, Any], op: Definition) -> dict[str, Any]:
    """As in the test kit, `axis` and `axes` stand for each other, where the op has only one of them."""
    for given, own in itertools.permutations(("axis", "axes")):
        if given in attributes and {given, own} & {attribute.name for attribute in op.attributes} == {own}:
            return {own: attributes[given]} | attributes
    return attributes


def _in_place(
    indexes: Sequence[Any], inputs: Sequence[Sequence[Tensor]], outputs: Sequence[Sequence[Tensor]]
) -> dict[int, int]:
    """A pair counts only if its tensors are alike."""

    def layout(group: Sequence[Tensor]) -> list[tuple[int, DataType]]:
        return [(math.prod(tensor.shape), tensor.type) for tensor in group]

    pairs = enumerate(indexes[: len(outputs)])
    return {own: i for own, i in pairs if i in range(len(inputs)) and layout(inputs[i]) == layout(outputs[own])}


def _combination(listed: Sequence[Combination], operands: Sequence[Sequence[Tensor]]) -> Combination:
    """The case's own types and formats. An absent operand has those that the definition lists beside them."""
    given = [(group[0].type, FORMATS[group[0].format]) if group else None for group in operands]
    for candidate in listed:
        pairs = list(zip(given, candidate, strict=True))
        if all(own[0] == other[0] if own else other[0].emulated for own, other in pairs):
            return tuple(own or other for own, other in pairs)
    raise UnusableCaseError("the op's definition does not list their data types")


def _operands(row: Mapping[str, str], side: str, declared: Sequence[Operand]) -> list[list[Tensor]]:
    shapes = _cell(row, f"{side}_shapes")
    if shapes is None:
        raise UnusableCaseError(f"they have no {side}_shapes")
    if shapes == "ELEWISE":  # the test kit's word for the shape that the inputs broadcast to
        shapes = [_broadcast(_cell(row, "input_shapes"))] * len(declared)
    if shapes and all(isinstance(dim, int) for dim in shapes):  # `((2, 3))` for `((2, 3),)`
        shapes = [shapes]
    if len(shapes) > len(declared):
        raise UnusableCaseError("they have more operands than the op")
    types, formats = _cell(row, f"{side}_dtypes"), _cell(row, f"{side}_formats") or "ND"
    originals = _cell(row, f"{side}_ori_formats") or formats
    ranges = _cell(row, "input_data_ranges") if side == "input" else None
    groups: list[list[Tensor]] = []
    for index, given in enumerate(shapes):
        members = [] if given is None else given if _is_nested(given) else [given]
        groups.append([])
        for member, shape in enumerate(members):
            format_, original = _pick(formats, index, member), _pick(originals, index, member)
            if format_ not in FORMATS or (original != format_ and not {original, format_} & {"ND", None}):
                raise UnusableCaseError("they need a format conversion")
            if min(shape, default=0) < 0:
                raise UnusableCaseError("their shapes are not given")
            values = _pick_range(ranges, index, member)
            groups[-1].append(Tensor(tuple(map(int, shape)), _type(_pick(types, index, member)), format_, values))
    return groups + [[] for _ in declared[len(groups) :]]


def _broadcast(shapes: Sequence[Sequence[int] | None]) -> tuple[int, ...]:
    axes = itertools.zip_longest(*(reversed(shape) for shape in shapes if shape), fillvalue=1)
    return tuple(min(sizes) and max(sizes) for sizes in axes)[::-1]


def _type(name: str) -> DataType:
    found = type_named(name)
    if found is None or not found.emulated:
        raise UnusableCaseError(f"the emulator lacks {name}")
    return found


def _pick(cell: Any, *indices: int) -> Any:
    """An operand's entry. The last one given serves for the rest."""
    for index in indices:
        if isinstance(cell, (tuple, list)):
            cell = cell[min(index, len(cell) - 1)]
    return cell


def _pick_range(cell: Any, *indices: int) -> Sequence[Any]:
    for index in indices:
        if _is_nested(cell):
            cell = cell[min(index, len(cell) - 1)]
    return cell if isinstance(cell, (tuple, list)) else ()


def _is_nested(value: Any) -> bool:
    return isinstance(value, (tuple, list)) and any(isinstance(item, (tuple, list)) for item in value)


def _leaves(value: Any) -> list[Sequence[Any]]:
    """The innermost tuples."""
    if _is_nested(value):
        return [leaf for item in value for leaf in _leaves(item)]
    return [() if value is None else value if isinstance(value, (tuple, list)) else (value,)]


def _cell(row: Mapping[str, str], column: str) -> Any:
    """A Python literal, in which `inf`, `nan` and `float('inf')` are numbers and any other bare word is text."""
    text = row.get(column)
    return ast.literal_eval(_Constants().visit(ast.parse(text, mode="eval"))) if text else None


class _Constants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(_CONSTANTS.get(node.id, node.id))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return ast.Constant(float(ast.literal_eval(node.args[0]))) if ast.unparse(node.func) == "float" else node
