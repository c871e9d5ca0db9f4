"""Chooses what a case's tensors hold."""

import math
from collections.abc import Sequence
from random import Random

Values = Sequence[float]
"""The lowest and the highest of the random values, and then others that each appear once."""

PLAIN: Values = (-2, 2)

_FLOAT_RANGES = ((-1, 1), (0, 1), (1, 2), (-1, -0.99), (0.99, 1), (-0.001, 0.001), (-20, 20), (-100, 100), (-6e4, 6e4))
_INTEGER_RANGES = ((0, 3), (1, 100), (-100, 100), (-30000, 30000), (-(2**31), 2**31 - 1), (-(2**62), 2**62))
_SPECIAL = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 1e-7, 1e-39, 65504.0, 3e38, -3e38)


def random_values(random: Random, own: Sequence[Values], floats: Sequence[bool]) -> list[Values]:
    """For each of a case's tensors of data. `own` is what the op's tests put in them."""
    draw = random.random()
    if draw < 0.2 or not own:
        return list(own)
    if draw < 0.45:
        return [PLAIN if is_float else (-100, 100) for is_float in floats]
    if draw < 0.7:
        ranges = random.choice(_INTEGER_RANGES), random.choice(_FLOAT_RANGES)
        return [ranges[is_float] for is_float in floats]
    if draw < 0.85:
        special = random.sample(_SPECIAL, random.choice((1, 2, len(_SPECIAL))))
        return [(*PLAIN, *special) if is_float else PLAIN for is_float in floats]
    # All equal, but for one element. Comparisons and reductions hide their faults on random data.
    level, other = random.choice(((0, 1), (1, 0), (0, -1), (3, 2), (2, 3)))
    odd_one = random.randrange(len(own))
    return [(level, level, other) if index == odd_one else (level, level) for index in range(len(own))]
