"""Makes other cases from a case: with other sizes, data types, attributes, ranks and values.

Nothing here knows what an op allows. Its tiling and its golden refuse what makes no sense.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from npuemu.explore import sizes, values
from npuemu.explore.sizes import Changes, Shape
from npuemu.registered.cann_ops.cases import Case, Tensor
from npuemu.registered.cann_ops.generated.attributes import (
    LARGEST_CHOICE,
    NAMES_AXES,
    Attributes,
    is_given,
    numbers,
)
from npuemu.registered.datatypes import DataType
from npuemu.registered.definitions import OPTIONAL_FLAG, Definition

_TINY = (5, 7, 11, 13, 17, 19, 23, 29)
_TINY_ELEMENTS = 4096
_LONGEST_LIST = 256  # of values that a csv row spells out


def is_float(data_type: DataType) -> bool:
    return "float" in data_type.numpy_name or "complex" in data_type.numpy_name


class Variations:
    """Varies the cases of one op."""

    def __init__(self, op: Definition, seeds: Sequence[Case], random: Random, boundaries: Sequence[int]) -> None:
        self._op, self._seeds, self._random, self._boundaries = op, seeds, random, boundaries
        self._listed = [types for types in dict.fromkeys(op.combinations()) if all(t.emulated for t, _ in types)]
        self._may_be_float = [any(is_float(types[i][0]) for types in self._listed) for i in range(len(op.inputs))]
        self.attributes = Attributes(op, seeds, random)

    def resized(self, case: Case, most: int) -> Case:
        return self.with_sizes(case, sizes.random_changes(self._random, self.shapes(case), most, self._boundaries))

    def stepped(self, case: Case, most: int, tiles: Sequence[int]) -> Case:
        return self.with_sizes(case, sizes.one_step(self._random, self.shapes(case), most, tiles))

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
            if not is_given(case, o)
            for t in group
        ]
        named = {*numbers([value for name, value in case.attributes.items() if not NAMES_AXES.search(name)])}
        known = {1, *named, *(size for shape in inputs for size in shape)}
        return [*inputs, *(t.shape for group in case.outputs for t in group if known.issuperset(t.shape))]

    def with_sizes(self, case: Case, changes: Changes) -> Case:
        """Attributes and the ranges of indices follow the sizes that they equal."""
        inputs = [
            group
            if is_given(case, operand)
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
        before, after = ([t.shape for t in next((g for g in groups if g), ())] for groups in (case.inputs, inputs))
        known = {size: size for shape in ((1,), *self.shapes(case)) for size in shape} | dict(changes)
        outputs = [[replace(t, shape=_output_shape(t.shape, known, before, after)) for t in g] for g in case.outputs]
        return replace(case, inputs=inputs, outputs=outputs, attributes=self.attributes.following(case, changes))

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
        of_operands = self._with_other_optional, self._with_other_lists, self._with_vector_for_number
        ways = self.attributes.varied, self._rearranged, *of_operands
        other = self._random.choices(ways, (10, 8, 2, 3, 2))[0](case)
        return self._rearranged(case) if other is case else other

    def with_one_operand_apart(self, case: Case) -> Case:
        """One dimension of an input no longer matches, as in a broadcast."""
        single = [i for i in self._free(case) if len(case.inputs[i]) == 1 and case.inputs[i][0].shape]
        if len(single) < 2:
            return case
        index = self._random.choice(single)
        shape = list(case.inputs[index][0].shape)
        axis = self._random.randrange(len(shape))
        shape[axis] = 1 if self._random.random() < 0.75 else shape[axis] + 1
        return _with_input(case, index, [replace(case.inputs[index][0], shape=tuple(shape))])

    def refilled(self, case: Case) -> Case:
        random = self._random
        own = list(self._data(case, settings=random.random() < 0.15))
        floats = [is_float(tensor.type) for tensor in own]
        chosen = values.random_values(random, [tensor.values for tensor in own], floats)
        case = _filled(case, zip(own, chosen, strict=True))
        indices = [
            tensor
            for tensor in self._indices(case)
            if len(tensor.values) == 2 and all(type(end) is int for end in tensor.values) and random.random() < 0.15
        ]
        return _filled(case, ((tensor, values.random_indices(random, tensor.values)) for tensor in indices))

    def with_safe_indices(self, case: Case) -> Case:
        """Return the case with indices that fit each dimension of its first input, whichever one they index."""
        shape = next((group[0].shape for group in case.inputs if group), ())
        return _filled(case, ((tensor, (0, max(1, min(shape, default=1)) - 1)) for tensor in self._indices(case)))

    def with_simpler_values(self, case: Case) -> Iterator[Case]:
        data = list(self._data(case))
        yield _filled(case, ((tensor, values.PLAIN) for tensor in data))
        for fewer in zip(*(values.fewer(tensor.values) for tensor in data if len(tensor.values) > 3), strict=False):
            yield _filled(case, zip((tensor for tensor in data if len(tensor.values) > 3), fewer, strict=True))

    def _free(self, case: Case) -> list[int]:
        """The inputs whose values the case does not give."""
        return [index for index, operand in enumerate(self._op.inputs) if not is_given(case, operand)]

    def _indices(self, case: Case) -> Iterator[Tensor]:
        """Yield the tensors that only the kernel reads and that are never floats, as are indices and counts."""
        for index in self._free(case):
            if not self._may_be_float[index] and not self._op.inputs[index].facts.get("host_reads"):
                yield from case.inputs[index]

    def _rearranged(self, case: Case) -> Case:
        free = self._free(case)
        if not (before := [tensor.shape for index in free for tensor in case.inputs[index]]):
            return case
        after = sizes.rearranged(self._random, before)
        shapes = iter(after)
        inputs = [[replace(t, shape=next(shapes)) for t in g] if i in free else g for i, g in enumerate(case.inputs)]
        return self.attributes.for_rank(replace(case, inputs=inputs), len(before[0]), len(after[0]))

    def _with_other_optional(self, case: Case) -> Case:
        """Drops an optional input, or adds one in a shape like another's."""
        optional = [index for index in self._free(case) if self._op.inputs[index].flags & OPTIONAL_FLAG]
        present = [group[0] for group in case.inputs if group]
        if not optional or not present:
            return case
        index, like = self._random.choice(optional), self._random.choice(present).shape
        if case.inputs[index]:
            return _with_input(case, index, [])
        shape = self._random.choice((like, like, like[-1:], like[:1], like[1:2], like[:-1], (1,)))
        known = next((seed.inputs[index][0].values for seed in self._seeds if seed.inputs[index]), ())
        return _with_input(case, index, [Tensor(shape, case.combination[index][0], "ND", known)])

    def _with_vector_for_number(self, case: Case) -> Case:
        """Give an input of one element an element for each place along a dimension, as a scale for each channel has."""
        single = [index for index, group in enumerate(case.inputs) if index and [t.shape for t in group] == [(1,)]]
        lengths = sizes.free_sizes([tensor.shape for tensor in case.inputs[0]]) if single else []
        if not lengths:
            return case
        index, length = self._random.choice(single), self._random.choice(lengths)
        if not is_given(case, operand := self._op.inputs[index]):
            return _with_input(case, index, [replace(case.inputs[index][0], shape=(length,))])
        return self.attributes.with_counts(case, operand, length) if length <= _LONGEST_LIST else case

    def _with_other_lists(self, case: Case) -> Case:
        """Lists of tensors get another length, and those that were as long follow."""
        pairs = list(zip(self._op.operands, (*case.inputs, *case.outputs), strict=True))
        lengths = [len(group) for operand, group in pairs if operand.is_list and group]
        if not lengths:
            return case
        old, new = lengths[0], self._random.choice((1, 2, 3, 5, 9, 20))
        members = [self._random.randrange(old) for _ in range(new)]
        groups = [
            [group[member] for member in members]
            if operand.is_list and len(group) == old
            else [replace(t, shape=(new,)) if t.shape == (old,) and not operand.is_list else t for t in group]
            for operand, group in pairs
        ]
        return replace(case, inputs=groups[: len(case.inputs)], outputs=groups[len(case.inputs) :])

    def _data(self, case: Case, *, settings: bool = False) -> Iterator[Tensor]:
        """The tensors that hold data, as opposed to indices and counts. A setting is a single number beside them."""
        for index in self._free(case):
            for tensor in () if self._op.inputs[index].facts.get("host_reads") else case.inputs[index]:
                is_setting = index > 0 and tensor.shape in ((), (1,)) and case.size > 1
                if (self._may_be_float[index] or tensor.type.numpy_name == "bool") and (settings or not is_setting):
                    yield tensor


def _with_input(case: Case, index: int, tensors: Sequence[Tensor]) -> Case:
    return replace(case, inputs=[tensors if place == index else group for place, group in enumerate(case.inputs)])


def _filled(case: Case, chosen: Iterable[tuple[Tensor, values.Values]]) -> Case:
    new = {id(tensor): its_values for tensor, its_values in chosen}
    inputs = [[replace(t, values=new[id(t)]) if id(t) in new else t for t in group] for group in case.inputs]
    return replace(case, inputs=inputs)


def _followed(ends: Sequence[Any], changes: Changes) -> Sequence[Any]:
    """A range of indices ends just below a size. A constant may be the size itself."""
    if len(ends) < 2 or not all(type(end) is int for end in ends[:2]):
        return ends
    low, high = ends[:2]
    if low == high:
        return (changes[high],) * 2 if high in changes and high > LARGEST_CHOICE else ends
    size = high + 1 if high + 1 in changes else high
    if size not in changes:
        # Whichever size it indexes, it must not pass its end.
        top = min((new - 1 for old, new in changes.items() if new <= high < old), default=high)
        return (min(low, top), top) if low >= 0 else ends
    top = max(0, changes[size] - (size - high))
    return min(low, top) if low >= 0 else max(low, -top), top


def _output_shape(shape: Shape, known: Changes, before: Sequence[Shape], after: Sequence[Shape]) -> Shape:
    """Guesses the sizes that are not `known` from the first input's shapes.

    It is for the tiling alone: when a case runs, the golden decides.
    """

    def follow(axis: int, size: int) -> int:
        if size in known or not before:
            return known.get(size, size)
        if size == math.prod(before[0]):
            return math.prod(after[0])
        if any(len(old) != len(shape) for old in before):
            return size
        old, new = (sum(each[axis] for each in shapes) for shapes in (before, after))
        return size // old * new if old and size % old == 0 else max(1, size + new - old)

    return tuple(follow(axis, size) for axis, size in enumerate(shape))
