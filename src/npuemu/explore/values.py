"""Chooses what a case's tensors hold."""

import math
from collections.abc import Iterator, Sequence
from random import Random

Values = Sequence[float]
"""The lowest and the highest of the random values, and then others that each appear once."""

PLAIN: Values = (-2, 2)

_FLOAT_RANGES = (
    *((-1, 1), (0, 1), (1, 2), (-1, -0.99), (0.99, 1), (-0.001, 0.001), (-20, 20), (-100, 100), (-6e4, 6e4)),
    *((-2, -1), (-1e-6, 1e-6), (-1e-25, 1e-25), (-1e-38, 1e-38), (-1e10, 1e10), (-1e25, 1e25), (-1e38, 1e38)),
)
_INTEGER_RANGES = ((0, 3), (1, 100), (-100, 100), (-30000, 30000), (-(2**31), 2**31 - 1), (-(2**62), 2**62))
_SPECIAL = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 1e-7, 1e-39, 65504.0, 3e38, -3e38)
_CONSTANTS = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan)


def random_values(random: Random, own: Sequence[Values], floats: Sequence[bool]) -> list[Values]:
    """For each of a case's tensors of data. `own` is what the op's tests put in them."""
    draw = random.random()
    plain: list[Values] = [PLAIN if is_float else (-100, 100) for is_float in floats]
    if draw < 0.2 or not own:
        return list(own)
    if draw < 0.45:
        return plain
    # With one tensor apart, the others keep to the op's domain.
    usual = list(own) if random.random() < 0.5 else plain
    unusual = range(len(own)) if random.random() < 0.5 else [random.randrange(len(own))]
    if draw < 0.68:
        ranges = random.choice(_INTEGER_RANGES), random.choice(_FLOAT_RANGES)
        return [ranges[floats[i]] if i in unusual else usual[i] for i in range(len(own))]
    if draw < 0.82:
        special = random.sample(_SPECIAL, random.choice((1, 1, 2, len(_SPECIAL))))
        return [(*PLAIN, *special) if floats[i] and i in unusual else usual[i] for i in range(len(own))]
    if draw < 0.88:  # so that the special values of two tensors meet
        return [(random.choice(_CONSTANTS),) * 2 if floats[i] and i in unusual else usual[i] for i in range(len(own))]
    # All equal, but for one element. Comparisons and reductions hide their faults on random data.
    level, other = random.choice(((0, 1), (1, 0), (0, -1), (3, 2), (2, 3)))
    odd_one = random.randrange(len(own))
    return [(level, level, other) if index == odd_one else (level, level) for index in range(len(own))]


def random_indices(random: Random, own: Values) -> Values:
    """Within the range that the op's tests use: all the last, or crowded on the first few."""
    low, high = own[:2]
    return random.choice(((high, high), (low, min(high, low + 2)), (max(low, high - 2), high)))


def fewer(values: Values) -> Iterator[Values]:
    """The same range, with only one of its further values."""
    return ((*values[:2], value) for value in (values[2:] if len(values) > 3 else ()))
