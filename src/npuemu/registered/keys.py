"""Tiling keys, as a preprocessed kernel names them: with TILING_KEY_IS, or as template arguments."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from npuemu.driver.text import closing_bracket
from npuemu.registered.datatypes import FORMATS, TYPES
from npuemu.registered.errors import GapError

_LIST = 1  # ASCENDC_TPL_UI_LIST; the other forms start with ranges
_FIRST_OPERAND_REFERENCE = 100_000_000  # ASCENDC_TPL_INPUT(0)
_NAMED_VALUES = {
    "true": 1,
    "false": 0,
    **{f"C_DT_{known.name}": number for number, known in TYPES.items()},
    **{f"C_FORMAT_{name}": number for name, number in FORMATS.items()},
}
_KERNEL_TYPES = {0: "AIV_ONLY", 1: "AIC_ONLY", 4: "MIX_AIV_1_0", 5: "MIX_AIC_1_0", 6: "MIX_AIC_1_1", 7: "MIX_AIC_1_2"}


@dataclass(frozen=True)
class Parameter:
    """One template parameter of the kernel, and the bits of the key that hold it."""

    name: str
    kind: str
    bits: int
    values: Sequence[int]

    def argument(self, value: int) -> str:
        return TYPES[value].kernel_type if self.kind == "DATATYPE" else str(value)


@dataclass(frozen=True)
class Selection:
    """One ASCENDC_TPL_ARGS_SEL: values that may go together."""

    values: Mapping[str, Sequence[int]]
    tiling_struct: str | None
    kernel_type: str | None


@dataclass(frozen=True)
class Template:
    parameters: Sequence[Parameter]
    selections: Sequence[Selection]

    def keys(self) -> list[int]:
        """Every key that is selected."""
        return sorted({self._pack(values) for found in self.selections for values in self._allowed(found)})

    def unpack(self, key: int) -> list[int] | None:
        values = []
        for parameter in self.parameters:
            key, value = divmod(key, 1 << parameter.bits)
            if parameter.kind == "UINT" and value >= len(parameter.values):
                return None
            values.append(parameter.values[value] if parameter.kind == "UINT" else value)
        return values if key == 0 else None

    def selection_of(self, values: Sequence[int]) -> Selection | None:
        given = dict(zip((parameter.name for parameter in self.parameters), values, strict=True))
        fitting = (
            s for s in self.selections if all(given[name] in s.values.get(name, [given[name]]) for name in given)
        )
        return next(fitting, None)

    def _allowed(self, selection: Selection) -> Iterator[tuple[int, ...]]:
        return itertools.product(*(selection.values.get(each.name, each.values) for each in self.parameters))

    def _pack(self, values: Sequence[int]) -> int:
        key = 0
        for parameter, value in reversed(list(zip(self.parameters, values, strict=True))):
            key = key << parameter.bits | (parameter.values.index(value) if parameter.kind == "UINT" else value)
        return key


def declared(code: str) -> list[int]:
    """The keys that the kernel's template selects, or else those that it compares its own with."""
    if template := template_of(code):
        return template.keys()
    return sorted({number(arguments[0]) for _, arguments in calls(code, "TILING_KEY_IS")})


def template_of(code: str) -> Template | None:
    declaration = next(calls(code, "ASCENDC_TPL_ARGS_DECL"), None)
    if declaration is None:
        return None
    declared = calls(",".join(declaration[1]), r"ASCENDC_TPL_(\w+)_DECL")
    parameters = [_parameter(macro[1], *arguments) for macro, arguments in declared]
    selections = [_selection(",".join(arguments)) for _, arguments in calls(code, "ASCENDC_TPL_ARGS_SEL")]
    return Template(parameters, selections or [Selection({}, None, None)])


def calls(code: str, macro: str) -> Iterator[tuple[re.Match[str], list[str]]]:
    """Each use of a macro that was left unexpanded, with its arguments."""
    for found in re.finditer(rf"\b{macro}\s*\(", code):
        inside = code[found.end() : closing_bracket(code, found.end() - 1) - 1]
        arguments, depth = [""], 0
        for piece in re.split(r"([(),])", inside):
            depth += {"(": 1, ")": -1}.get(piece, 0)
            if piece == "," and depth == 0:
                arguments.append("")
            else:
                arguments[-1] += piece
        yield found, [argument.strip() for argument in arguments if argument.strip()]


def number(text: str) -> int:
    """A literal, or a sum of literals. CANN reads keys from the preprocessed text too, so it takes no more."""
    total = 0
    for term in re.sub(r"[()\s]", "", text).split("+"):
        literal = re.fullmatch(r"(0[xX][\da-fA-F]+|0[bB][01]+|\d+)[uUlL]*", term)
        if literal is None and term not in _NAMED_VALUES:
            raise GapError(f"the tiling key value '{text}', which is no literal,")
        digits = literal[1] if literal else str(_NAMED_VALUES[term])
        total += int(digits, 8 if re.fullmatch(r"0[0-7]+", digits) else 10 if digits.isdigit() else 0)
    return total


def _parameter(kind: str, name: str, *arguments: str) -> Parameter:
    numbers = [number(argument) for argument in arguments]
    if kind == "UINT":
        return Parameter(name, kind, numbers[0], _expand(numbers[1:]))
    return Parameter(name, kind, 1 if kind == "BOOL" else 8, _own_values(numbers))


def _selection(text: str) -> Selection:
    values, tiling_struct, kernel_type = {}, None, None
    for macro, (name, *rest) in calls(text, r"ASCENDC_TPL_(\w+)_SEL"):
        if macro[1] == "TILING_STRUCT":
            tiling_struct = ", ".join([name, *rest])
        elif macro[1] == "KERNEL_TYPE":
            kernel_type = _KERNEL_TYPES.get(number(name))
        elif macro[1] != "DETERMINISTIC":
            numbers = [number(argument) for argument in rest]
            if listed := _expand(numbers) if macro[1] == "UINT" else _own_values(numbers):
                values[name] = listed
    return Selection(values, tiling_struct, kernel_type)


def _own_values(numbers: list[int]) -> list[int]:
    return [value for value in numbers if value < _FIRST_OPERAND_REFERENCE]


def _expand(numbers: list[int]) -> list[int]:
    """After the form comes a list; or a count of ranges, the ranges' ends, and a list."""
    form, *rest = numbers
    if form == _LIST:
        return rest
    ends, listed = rest[1 : 1 + 2 * rest[0]], rest[1 + 2 * rest[0] :]
    return [
        value for first, last in zip(ends[::2], ends[1::2], strict=False) for value in range(first, last + 1)
    ] + listed
