"""Makes other cases from a case: with other sizes, data types, attributes, ranks and values.

Nothing here knows what an op allows. Its tiling and its golden refuse what makes no sense.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from npuemu.explore import sizes, values
from npuemu.explore.sizes import Changes, Shape
from npuemu.registered.cann_ops.cases import SMALL, Case, Tensor
from npuemu.registered.datatypes import DataType
from npuemu.registered.definitions import OPTIONAL_FLAG, Definition, Operand

_NAMES_AXES = re.compile(r"axis|axes|dim(?!_size)|perm", re.IGNORECASE)
_FLOATS = (0.0, 1.0, -1.0, 0.5, 2.0, 3.0, 0.001)
_LARGEST_CHOICE = 3  # an attribute that is never larger is taken to choose among modes
_TINY = (5, 7, 11, 13, 17, 19, 23, 29)
_TINY_ELEMENTS = 4096
_TRIES = 6


def is_float(data_type: DataType) -> bool:
    return "float" in data_type.numpy_name or "complex" in data_type.numpy_name


class Variations:
    """Varies the cases of one op."""

    def __init__(self, op: Definition, seeds: Sequence[Case], random: Random, boundaries: Sequence[int]) -> None:
        self._op, self._seeds, self._random, self._boundaries = op, seeds, random, boundaries
        self._listed = [types for types in dict.fromkeys(op.combinations()) if all(t.emulated for t, _ in types)]
        self._may_be_float = [any(is_float(types[i][0]) for types in self._listed) for i in range(len(op.inputs))]
        self._defaults = {a.name: a.default for a in op.attributes if a.default is not None}
        names = {a.name for a in op.attributes} | {name for o in op.inputs for name in _spellings(o)}
        self._examples = {
            name: examples
            for name in sorted(names)
            if (examples := [s.attributes[name] for s in seeds if s.attributes.get(name) is not None])
            or (examples := [self._defaults[name]] if name in self._defaults else [])
        }

    def keep_attributes_that_vary(self, is_valid: Callable[[Case], bool]) -> None:
        """Leaves alone each attribute for which no other value is valid, as where the golden spells it otherwise."""
        tiny = (self.tiny(seed)[0] for seed in sorted(self._seeds, key=lambda seed: seed.size)[:_TRIES])
        if start := next((case for case in tiny if case.size <= SMALL and is_valid(case)), None):
            self._examples = {
                name: examples
                for name, examples in self._examples.items()
                if any(is_valid(self._with_other(start, name)) for _ in range(_TRIES))
            }

    def resized(self, case: Case, most: int) -> Case:
        return self.with_sizes(case, sizes.random_changes(self._random, self.shapes(case), most, self._boundaries))

    def tiny(self, case: Case) -> tuple[Case, Changes]:
        """The case with sizes so small that its golden takes no time, and the changes that undo that."""
        shapes, changes = self.shapes(case), dict[int, int]()
        spare = [size for size in _TINY if size not in sizes.free_sizes(shapes)]
        for size, small in zip(sizes.free_sizes(shapes), spare, strict=False):
            if size > small and sizes.largest(shapes, changes) > _TINY_ELEMENTS:
                changes[size] = small
        return self.with_sizes(case, changes), {small: size for size, small in changes.items()}

    def shapes(self, case: Case) -> list[Shape]:
        """Those that may be resized: the inputs', and an output's if an attribute or a range gives its size."""
        inputs = [
            t.shape
            for o, group in zip(self._op.inputs, case.inputs, strict=True)
            if not _is_given(case, o)
            for t in group
        ]
        named = {*_numbers([value for name, value in case.attributes.items() if not _NAMES_AXES.search(name)])}
        known = {1, *named, *(size for shape in inputs for size in shape)}
        return [*inputs, *(t.shape for group in case.outputs for t in group if known.issuperset(t.shape))]

    def with_sizes(self, case: Case, changes: Changes) -> Case:
        """Attributes and the ranges of indices follow the sizes that they equal."""
        inputs = [
            group
            if _is_given(case, operand)
            else [
                replace(
                    t,
                    shape=sizes.resized(t.shape, changes),
                    values=t.values if is_data else _followed(t.values, changes),
                )
                for t in group
            ]
            for operand, group, is_data in zip(self._op.inputs, case.inputs, self._may_be_float, strict=True)
        ]
        attributes = {
            name: value if _NAMES_AXES.search(name) else _mapped(value, lambda number: changes.get(number, number))
            for name, value in case.attributes.items()
        }
        before, after = ([t.shape for t in next((g for g in groups if g), ())] for groups in (case.inputs, inputs))
        outputs = [[replace(t, shape=_output_shape(t.shape, changes, before, after)) for t in g] for g in case.outputs]
        return replace(case, inputs=inputs, outputs=outputs, attributes=attributes)

    def retyped(self, case: Case) -> Case:
        groups = [*case.inputs, *case.outputs]
        alike = [
            types
            for types in self._random.sample(self._listed, min(len(self._listed), 8))
            if all(not g or new[1] == old[1] for g, new, old in zip(groups, types, case.combination, strict=True))
        ]
        if not alike:
            return case
        pairs = list(zip(groups, alike[0], strict=True))
        typed = [[replace(tensor, type=data_type) for tensor in group] for group, (data_type, _) in pairs]
        numbers = {group[0].type.number: data_type.number for group, (data_type, _) in pairs if group}
        attributes = {
            name: numbers.get(value, value) if re.search("d(st_?|ata_?)?type", name) and type(value) is int else value
            for name, value in case.attributes.items()
        }
        count = len(case.inputs)
        return replace(case, inputs=typed[:count], outputs=typed[count:], combination=alike[0], attributes=attributes)

    def restructured(self, case: Case) -> Case:
        """With another rank, attribute or set of operands. Its outputs' shapes may then be wrong."""
        draw = self._random.random()
        if draw < 0.55 and self._examples:
            return self.with_other_attribute(case)
        optional = [i for i, o in enumerate(self._op.inputs) if o.flags & OPTIONAL_FLAG and case.inputs[i]]
        if draw > 0.95 and optional:
            dropped = self._random.choice(optional)
            return replace(case, inputs=[[] if i == dropped else group for i, group in enumerate(case.inputs)])
        free = [i for i, operand in enumerate(self._op.inputs) if not _is_given(case, operand)]
        before = [tensor.shape for i in free for tensor in case.inputs[i]]
        after = iter(sizes.rearranged(self._random, before) if before else ())
        inputs = [[replace(t, shape=next(after)) for t in g] if i in free else g for i, g in enumerate(case.inputs)]
        return replace(case, inputs=inputs)

    def with_one_operand_apart(self, case: Case) -> Case:
        """One dimension of a later input no longer matches, as in a broadcast."""
        later = [i for i, o in enumerate(self._op.inputs) if i and len(case.inputs[i]) == 1 and not _is_given(case, o)]
        index = self._random.choice(later) if later else None
        if index is None or not (shape := list(case.inputs[index][0].shape)):
            return case
        axis = self._random.randrange(len(shape))
        shape[axis] = 1 if self._random.random() < 0.75 else shape[axis] + 1
        changed = [replace(case.inputs[index][0], shape=tuple(shape))]
        return replace(case, inputs=[changed if i == index else group for i, group in enumerate(case.inputs)])

    def with_other_attribute(self, case: Case, *, axes: bool = True) -> Case:
        names = [name for name in self._examples if axes or not _NAMES_AXES.search(name)]
        return self._with_other(case, self._random.choice(names)) if names else case

    def _with_other(self, case: Case, name: str) -> Case:
        shape = next((group[0].shape for group in case.inputs if group), ()) or (1,)
        old = case.attributes.get(name, self._examples[name][0])
        value = self._other_axes(old, len(shape)) if _NAMES_AXES.search(name) else self._other_value(name, old, shape)
        inputs = [
            [replace(group[0], shape=(len(value),))]
            if name in _spellings(operand) and isinstance(value, list) and [t.shape for t in group] == [(len(old),)]
            else group
            for operand, group in zip(self._op.inputs, case.inputs, strict=True)
        ]
        return replace(case, inputs=inputs, attributes={**case.attributes, name: value})

    def refilled(self, case: Case) -> Case:
        own = list(self._data(case))
        floats = [is_float(tensor.type) for tensor in own]
        return self._filled(case, values.random_values(self._random, [tensor.values for tensor in own], floats))

    def with_plain_values(self, case: Case) -> Case:
        return self._filled(case, [values.PLAIN for _ in self._data(case)])

    def _data(self, case: Case) -> Iterator[Tensor]:
        """The tensors that hold data, as opposed to indices, counts and settings."""
        for index, (operand, group) in enumerate(zip(self._op.inputs, case.inputs, strict=True)):
            for tensor in () if _is_given(case, operand) or operand.facts.get("host_reads") else group:
                is_setting = index > 0 and tensor.shape in ((), (1,)) and case.size > 1
                if (self._may_be_float[index] or tensor.type.numpy_name == "bool") and not is_setting:
                    yield tensor

    def _filled(self, case: Case, chosen: Sequence[values.Values]) -> Case:
        new = dict(zip(map(id, self._data(case)), chosen, strict=True))
        inputs = [[replace(t, values=new[id(t)]) if id(t) in new else t for t in group] for group in case.inputs]
        return replace(case, inputs=inputs)

    def _other_axes(self, old: Any, rank: int) -> Any:
        random = self._random
        if isinstance(old, bool):
            return not old
        if not isinstance(old, (list, tuple)):
            return random.randrange(-rank, rank) if isinstance(old, int) else old
        count = (
            len(old) if len(old) <= rank and random.random() < 0.6 else random.choice((rank, random.randint(1, rank)))
        )
        axes = random.sample(range(rank), count)
        return sorted(axes) if list(old) == sorted(old) and random.random() < 0.7 else axes

    def _other_value(self, name: str, old: Any, shape: Shape) -> Any:
        random, examples = self._random, self._examples[name]
        if isinstance(old, bool):
            return not old
        if isinstance(old, float) and random.random() < 0.6:
            return random.choice(_FLOATS)
        numbers = list(_numbers(examples))
        if not numbers or random.random() < 0.25:
            return random.choice(examples)
        is_choice = (
            max(map(abs, numbers)) <= _LARGEST_CHOICE and min(numbers) >= 0 and any(numbers) and type(old) is int
        )
        share = 1 / max(1, len(list(_numbers(old))))

        def other(number: int) -> int:
            if random.random() > max(share, 0.4):
                return number
            size = random.choice(shape)
            far = () if is_choice else (size - 1, size, random.randint(0, size), random.randint(0, size))
            magnitude = random.choice((0, 1, 2, 3, *far))
            return -magnitude if (min(numbers) < 0 or not any(numbers)) and random.random() < 0.4 else magnitude

        return _mapped(old, other)


def _spellings(operand: Operand) -> tuple[str, str]:
    """The names of the attributes that give an input's values."""
    return operand.name, f"{operand.name}_in__"


def _is_given(case: Case, operand: Operand) -> bool:
    return any(name in case.attributes for name in _spellings(operand))


def _numbers(value: Any) -> Iterator[int]:
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _numbers(item)
    elif type(value) is int:
        yield value


def _mapped(value: Any, function: Callable[[int], int]) -> Any:
    if isinstance(value, (list, tuple)):
        return [_mapped(item, function) for item in value]
    return function(value) if type(value) is int else value


def _followed(ends: Sequence[Any], changes: Changes) -> Sequence[Any]:
    """A range of indices ends just below a size. A constant may be the size itself."""
    if len(ends) < 2 or not all(type(end) is int for end in ends[:2]):
        return ends
    low, high = ends[:2]
    if low == high:
        return (changes[high],) * 2 if high in changes and high > _LARGEST_CHOICE else ends
    size = high + 1 if high + 1 in changes else high
    if size not in changes:
        # Whichever size it indexes, it must not pass its end.
        top = min((new - 1 for old, new in changes.items() if new <= high < old), default=high)
        return (min(low, top), top) if low >= 0 else ends
    top = max(0, changes[size] - (size - high))
    return min(low, top) if low >= 0 else max(low, -top), top


def _output_shape(shape: Shape, changes: Changes, before: Sequence[Shape], after: Sequence[Shape]) -> Shape:
    """A guess, from the first input's shapes. It is for the tiling alone: when a case runs, the golden decides."""
    known = {1, *(size for old in before for size in old)}

    def follow(axis: int, size: int) -> int:
        if size in changes or size in known or not before:
            return changes.get(size, size)
        if size == math.prod(before[0]):
            return math.prod(after[0])
        if any(len(old) != len(shape) for old in before):
            return size
        old, new = (sum(each[axis] for each in shapes) for shapes in (before, after))
        return size // old * new if old and size % old == 0 else max(1, size + new - old)

    return tuple(follow(axis, size) for axis, size in enumerate(shape))
