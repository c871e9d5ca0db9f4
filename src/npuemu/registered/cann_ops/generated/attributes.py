"""Chooses other values for a case's attributes, and for the inputs whose values it gives as attributes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from random import Random
from typing import Any

from npuemu.explore.sizes import Changes, Shape
from npuemu.registered.cann_ops.cases import Case
from npuemu.registered.definitions import Definition, Operand

NAMES_AXES = re.compile(r"axis|axes|dim(?!_size)|perm", re.IGNORECASE)

_FLOATS = (0.0, 1.0, -1.0, 0.5, 2.0, 3.0, 0.001)
LARGEST_CHOICE = 3  # an attribute that is never larger is taken to choose among modes
_TRIES = 6
_NO_WORD = "no_such_mode"


class Attributes:
    """Varies the attributes of one op's cases."""

    def __init__(self, op: Definition, seeds: Sequence[Case], random: Random) -> None:
        self._op, self._random = op, random
        defaults = {a.name: a.default for a in op.attributes if a.default is not None}
        names = {a.name for a in op.attributes} | {name for o in op.inputs for name in _spellings(o)}
        self._examples = {
            name: examples
            for name in sorted(names)
            if (examples := [s.attributes[name] for s in seeds if s.attributes.get(name) is not None])
            or (examples := [defaults[name]] if name in defaults else [])
        }
        self._partitions = {name for name in names if all(_is_partition(seed, name) for seed in seeds)}

    def following(self, case: Case, changes: Changes) -> dict[str, Any]:
        """Return the case's attributes after a change of sizes. A number follows the size that it equals."""

        def followed(name: str, value: Any) -> Any:
            if name in self._partitions and (total := sum(numbers(value))) in changes:
                ends = [end * changes[total] // total for end in accumulate(numbers(value))]
                return [end - start for start, end in pairwise([0, *ends])]
            return value if NAMES_AXES.search(name) else mapped(value, lambda number: changes.get(number, number))

        return {name: followed(name, value) for name, value in case.attributes.items()}

    def with_counts(self, case: Case, operand: Operand, length: int) -> Case:
        """Give an input whose values are an attribute so many small numbers instead."""
        name = next(name for name in _spellings(operand) if name in case.attributes)
        choices = self._random.choice(((0, 1, 2, 3), (1, 2, 3), (0, 1, 40, 300)))
        return self._with_value(case, name, self._random.choices(choices, k=length))

    def learn_words(self, start: Case, words: Sequence[str], tiling: Callable[[Case], object]) -> None:
        """A word becomes an example for an attribute if the tiling takes it, and tells it from a meaningless one."""
        for name, examples in self._examples.items():
            if isinstance(examples[0], str):
                unknown = tiling(self._with_value(start, name, _NO_WORD))
                taken = (word for word in words if tiling(self._with_value(start, name, word)) not in (None, unknown))
                examples[:] = dict.fromkeys([*examples, *taken])

    def keep_those_that_vary(self, start: Case, is_valid: Callable[[Case], bool]) -> None:
        """Leaves alone each attribute for which no other value is valid, as where the golden spells it otherwise."""
        self._examples = {
            name: examples
            for name, examples in self._examples.items()
            if any(is_valid(self._with_other(start, name)) for _ in range(_TRIES))
        }

    def varied(self, case: Case, *, axes: bool = True) -> Case:
        """With another value for one attribute. It is the same case if there is none to vary."""
        names = [name for name in self._examples if axes or not NAMES_AXES.search(name)]
        return self._with_other(case, self._random.choice(names)) if names else case

    def for_rank(self, case: Case, before: int, after: int) -> Case:
        """Fits the lists that have an entry for each dimension to a new rank, and keeps axes within it."""

        def fitted(value: Any) -> Any:
            if not isinstance(value, (list, tuple)):
                return value
            if len(value) != before:
                return [fitted(item) for item in value]
            return [*value, *[min(value, key=lambda item: sum(map(abs, numbers(item))))] * after][:after]

        for name in sorted(self._examples.keys() & case.attributes.keys()) if 0 < before != after else ():
            old = case.attributes[name]
            if not NAMES_AXES.search(name):
                case = self._with_value(case, name, fitted(old))
            elif isinstance(old, (list, tuple)) and sorted(numbers(old)) == list(range(before)):
                case = self._with_value(case, name, [*(axis for axis in old if axis < after), *range(before, after)])
            elif any(not -after <= axis < after for axis in numbers(old)) and after:
                case = self._with_value(case, name, self._other_axes(old, after))
        return case

    def _with_other(self, case: Case, name: str) -> Case:
        shape = next((group[0].shape for group in case.inputs if group), ()) or (1,)
        old = case.attributes.get(name, self._examples[name][0])
        value = self._other_axes(old, len(shape)) if NAMES_AXES.search(name) else self._other_value(name, old, shape)
        return self._with_value(case, name, value)

    def _with_value(self, case: Case, name: str, value: Any) -> Case:
        """An input whose values it gives takes their number, or their rows and columns."""
        inputs = list(case.inputs)
        for index, operand in enumerate(self._op.inputs):
            if name in _spellings(operand) and isinstance(value, list) and len(inputs[index]) == 1:
                (tensor,) = inputs[index]
                if count := len(list(numbers(value))):
                    shape = {1: (count,), 2: (len(value), count // len(value))}.get(len(tensor.shape), tensor.shape)
                    inputs[index] = [replace(tensor, shape=shape)]
        return replace(case, inputs=inputs, attributes={**case.attributes, name: value})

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
        axes = sorted(axes) if list(old) == sorted(old) and random.random() < 0.7 else axes
        return [axis - rank * random.randrange(2) for axis in axes] if random.random() < 0.3 else axes

    def _other_value(self, name: str, old: Any, shape: Shape) -> Any:
        random, examples = self._random, self._examples[name]
        if isinstance(old, bool):
            return not old
        if isinstance(old, float) and random.random() < 0.6:
            return random.choice(_FLOATS)
        known, count = list(numbers(examples)), len(list(numbers(old)))
        if not known or not count or random.random() < 0.25:
            alike = [example for example in examples if len(list(numbers(example))) == count]
            return random.choice(alike or examples)
        if type(old) is int and random.random() < 0.03:
            return (1 << 32) + random.randint(0, 2)  # a small number, to a tiling that reads only 32 bits
        is_choice = max(map(abs, known)) <= LARGEST_CHOICE and min(known) >= 0 and any(known) and type(old) is int
        chosen = {random.randrange(count) for _ in range(random.choice((1, 1, 2, count)))}
        places = iter(range(count))

        def other(number: int) -> int:
            if (place := next(places)) not in chosen:
                return number
            size = shape[place] if count == len(shape) else random.choice([each for each in shape if each > 1] or shape)
            within = (random.randint(0, size), round(size ** random.random()))
            far = () if is_choice else (size - 1, size, *within, number + 1, 2 * number)
            magnitude = abs(random.choice((0, 1, 2, 3, *far)))
            return -magnitude if (min(known) < 0 or not any(known)) and random.random() < 0.4 else magnitude

        return mapped(old, other)


def words_in(code: str) -> list[str]:
    """The single words that some code has as text. An attribute may be compared with them."""
    return sorted(set(re.findall(r'"([A-Za-z]\w{1,19})"', code)))


def is_given(case: Case, operand: Operand) -> bool:
    """Whether an attribute gives the input's values."""
    return any(name in case.attributes for name in _spellings(operand))


def numbers(value: Any) -> Iterator[int]:
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from numbers(item)
    elif type(value) is int:
        yield value


def mapped(value: Any, function: Callable[[int], int]) -> Any:
    if isinstance(value, (list, tuple)):
        return [mapped(item, function) for item in value]
    return function(value) if type(value) is int else value


def _is_partition(case: Case, name: str) -> bool:
    """Tell whether the attribute lists the parts of one of the inputs' dimensions, as the sizes of a split do."""
    parts = list(numbers(case.attributes.get(name)))
    sizes = {size for group in case.inputs for tensor in group for size in tensor.shape}
    return case.attributes.get(name) == parts and sum(parts) in sizes - {0, len(parts)}


def _spellings(operand: Operand) -> tuple[str, str]:
    return operand.name, f"{operand.name}_in__"
