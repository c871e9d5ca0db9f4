"""Chooses other sizes for a case's dimensions. Those that are equal change together, since they often must agree."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from random import Random

Shape = tuple[int, ...]
Changes = Mapping[int, int]
"""The new size for each size that changes."""

_MOST_RANK = 8
_ALIGNMENT = 64


def numbers_in(code: str) -> list[int]:
    """The whole numbers in some code. A size near one of them may be a boundary."""
    return sorted({int(digits) for digits in re.findall(r"(?<![\w.])(\d{1,7})[uUlL]*(?![\w.])", code)} - {0, 1})


def resized(shape: Shape, changes: Changes) -> Shape:
    return tuple(changes.get(size, size) for size in shape)


def largest(shapes: Sequence[Shape], changes: Changes) -> int:
    return max((math.prod(resized(shape, changes)) for shape in shapes), default=1)


def free_sizes(shapes: Sequence[Shape]) -> list[int]:
    """Largest first. A size of 1 is left alone, since it more often marks a scalar or a broadcast."""
    return sorted({size for shape in shapes for size in shape if size > 1}, reverse=True)


def random_changes(random: Random, shapes: Sequence[Shape], most: int, boundaries: Sequence[int]) -> Changes:
    """New sizes for some dimensions, such that no shape has many more than `most` elements."""
    sizes = free_sizes(shapes)
    random.shuffle(sizes)
    chosen = sizes[: random.choice((1, 2, len(sizes), len(sizes)))]
    if largest(shapes, dict.fromkeys(chosen, 1)) > most:
        chosen = sizes
    changes = dict.fromkeys(chosen, 1)
    elements = most ** random.uniform(0.3, 1) if random.random() < 0.7 else most * random.uniform(0.1, 1)
    is_balanced = random.random() < 0.2  # as a square matrix is; otherwise one dimension tends to take all the room
    for done, size in enumerate(chosen):
        room = min(
            (elements / max(1, math.prod(resized(shape, changes)))) ** (1 / shape.count(size))
            for shape in shapes
            if size in shape
        )
        fills_room = size == chosen[-1] and random.random() < 0.7
        share = 1 / (len(chosen) - done) if is_balanced else 1 if fills_room else random.random()
        changes[size] = _near(random, max(room, 2) ** share, boundaries)
    if random.random() < 0.8:
        _keep_apart(changes, shapes, most)
    if chosen and random.random() < 0.03:
        changes[chosen[0]] = random.choice((0, 1, 1))
    return changes


def _keep_apart(changes: dict[int, int], shapes: Sequence[Shape], most: int) -> None:
    """Raise each new size that is 1, or equals another, where there is room. Cases bred from it could not vary it."""
    taken = {1, *(size for size in free_sizes(shapes) if size not in changes)}
    for size, new in changes.items():
        free = next(other for other in itertools.count(new) if other not in taken)
        if largest(shapes, changes | {size: free}) <= 2 * most:
            changes[size] = free
        taken.add(changes[size])


def one_step(random: Random, shapes: Sequence[Shape], most: int, tiles: Sequence[int]) -> Changes:
    """Move one dimension to a whole number of tiles, or beside that, or else a little way from where it is.

    A tail's length is often wrong only at such a size. Other dimensions shrink if `most` elements leave no room.
    """
    if not (sizes := free_sizes(shapes)):
        return {}
    size = random.choice(sizes)
    if (fitting := [tile for tile in tiles if 1 < tile <= most]) and random.random() < 0.7:
        new = random.choice(fitting) * random.choice((1, 1, 2, 2, 3)) + random.choice((-1, 0, 0, 0, 1))
    else:
        new = random.choice((size - 1, size + 1, size * 2, size // 2, 1, 2, 3, 4))
    changes = {size: new}
    for other in sizes:
        if other != size and (excess := largest(shapes, changes) / most) > 1:
            changes[other] = max(2, int(other / excess))
    return changes


def _near(random: Random, size: float, boundaries: Sequence[int]) -> int:
    """Often a multiple of a power of two, or one beside it."""
    draw = random.random()
    if draw < 0.15 and (fitting := [boundary for boundary in boundaries if boundary <= 4 * size]):
        return random.choice(fitting) + random.choice((-1, 0, 0, 1))
    if draw < 0.55 and size >= 4:
        unit = 1 << max(2, int(math.log2(size)) - random.choice((0, 0, 1, 2, 4, 6)))
        return int(size // unit * unit) + random.choice((-1, 0, 0, 1))
    return max(1, round(size))


def smaller(shapes: Sequence[Shape]) -> Iterator[Changes]:
    """The boldest first. Some keep a size's remainder, on which a fault in a tail depends."""
    sizes = free_sizes(shapes)
    steps = (
        lambda _: 1,
        lambda _: 2,
        lambda size: size % 8,
        lambda size: size % _ALIGNMENT,
        lambda size: size // 16,
        lambda size: size - size // 2 // _ALIGNMENT * _ALIGNMENT,
        lambda size: size // 2,
        lambda size: size - size // 4,
        lambda size: size - max(1, size // 16),
    )
    for step in steps:
        yield from ({size: step(size)} for size in sizes if 0 < step(size) < size)


def rearranged(random: Random, shapes: Sequence[Shape]) -> list[Shape]:
    """Frees one dimension of the first shape from its equals, adds one, or drops one. Shapes like it follow."""
    first = shapes[0]
    unused = next(size for size in range(random.randint(2, 6), 999) if size not in free_sizes(shapes))
    ones = [axis for axis, size in enumerate(first) if size == 1]  # nothing else makes them grow again
    axis = random.choice(ones) if ones and random.random() < 0.5 else random.randrange(len(first) + 1)
    if axis == len(first) or (random.random() < 0.25 and len(first) < _MOST_RANK):
        return [(*s[:axis], unused, *s[axis:]) if len(s) == len(first) < _MOST_RANK else s for s in shapes]
    replacement = () if len(first) > 1 and random.random() < 0.4 else (unused,)
    from_end = len(first) - axis

    def changed(shape: Shape) -> Shape:
        place = len(shape) - from_end
        is_alike = place >= 0 and shape[place] == first[axis] and (len(shape) == len(first) or first[axis] > 1)
        return (*shape[:place], *replacement, *shape[place + 1 :]) if is_alike else shape

    return [changed(shape) for shape in shapes]
