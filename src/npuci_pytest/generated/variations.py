"""Makes other calls from a call: with other sizes, data types, strides, values and constants."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import torch

from npuci_pytest.generated.calls import LAYOUTS, Argument, Call
from npuemu.explore import sizes, values

_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.int32, torch.int64, torch.int8)
_FLOATS = (0.0, 1.0, -1.0, 0.5, 2.0, 1e-5)
_LARGEST_AXIS = 3  # a constant up to this is more likely an axis or a mode than a size


def varied(call: Call, random: Random, most: int, boundaries: Sequence[int]) -> Call:
    """A call with about `most` elements in its largest tensor, or fewer."""
    if random.random() < 0.2 or not sizes.free_sizes(_shapes(call)):
        shapes = iter(sizes.rearranged(random, _shapes(call)))
        call = call.with_tensors([t if _is_fixed(t) else replace(t, shape=next(shapes)) for t in call.tensors])
    if random.random() < 0.9 or call.size > most:
        call = _with_sizes(call, sizes.random_changes(random, _shapes(call), most, boundaries))
    if random.random() < 0.3:
        old, new = call.tensors[0].dtype, random.choice(_DTYPES)
        call = call.with_tensors([replace(t, dtype=new) if t.dtype == old else t for t in call.tensors])
    if random.random() < 0.15:
        call = call.mapped(lambda leaf: _other_constant(leaf, random, len(call.tensors[0].shape)))
    data = [tensor for tensor in call.tensors if _is_data(tensor, call)]
    floats = [tensor.dtype.is_floating_point for tensor in data]
    chosen = iter(values.random_values(random, [tensor.values[:2] for tensor in data], floats))
    refilled = [replace(tensor, values=next(chosen)) if _is_data(tensor, call) else tensor for tensor in call.tensors]
    return call.with_tensors([replace(tensor, layout=_random_layout(tensor, random)) for tensor in refilled])


def simpler(call: Call) -> Iterator[Call]:
    dense = call.with_tensors([replace(tensor, layout="") for tensor in call.tensors])
    plain = call.with_tensors([replace(t, values=values.PLAIN) if _is_data(t, call) else t for t in call.tensors])
    yield from (other for other in (dense, plain) if other != call)
    yield from (_with_sizes(call, changes) for changes in sizes.smaller(_shapes(call)))


def _shapes(call: Call) -> list[sizes.Shape]:
    return [tensor.shape for tensor in call.tensors if not _is_fixed(tensor)]


def _is_fixed(tensor: Argument) -> bool:
    return tensor.literal is not None


def _is_data(tensor: Argument, call: Call) -> bool:
    """As opposed to indices, which stand beside tensors of another type."""
    return not _is_fixed(tensor) and (tensor.dtype.is_floating_point or tensor.dtype == call.tensors[0].dtype)


def _with_sizes(call: Call, changes: sizes.Changes) -> Call:
    """Constants follow the sizes that they equal, and indices the smallest size that they fit."""

    def follow(leaf: Any) -> Any:
        if not isinstance(leaf, Argument):
            return changes.get(leaf, leaf) if type(leaf) is int and leaf > _LARGEST_AXIS else leaf
        if _is_fixed(leaf):
            return leaf
        indexed = min((size for size in sizes.free_sizes(_shapes(call)) if size > leaf.values[1]), default=0)
        if indexed in changes and not _is_data(leaf, call) and leaf.values[0] >= 0 and leaf.dtype != torch.bool:
            leaf = replace(leaf, values=(0, changes[indexed] - 1))
        return replace(leaf, shape=sizes.resized(leaf.shape, changes))

    return call.mapped(follow)


def _other_constant(leaf: Any, random: Random, rank: int) -> Any:
    if isinstance(leaf, (Argument, str)) or random.random() < 0.5:
        return leaf
    if isinstance(leaf, bool):
        return not leaf
    if isinstance(leaf, int) and abs(leaf) <= _LARGEST_AXIS:
        return random.randint(-rank if leaf < 0 else 0, max(0, rank - 1))
    return random.choice(_FLOATS) if isinstance(leaf, float) else leaf


def _random_layout(tensor: Argument, random: Random) -> str:
    if _is_fixed(tensor) or not tensor.shape or random.random() < 0.8:
        return ""
    return random.choice([name for name in LAYOUTS if name != "transposed" or len(tensor.shape) > 1])
