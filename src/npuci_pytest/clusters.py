"""Tells a tiling bug, whose wrong elements lie together, from rounding, whose wrong elements are scattered."""

from __future__ import annotations

import numpy as np

from .arrays import Array

CHANCE = 1e-3  # a pattern that scattered elements would form more often than this is not worth telling
TILES = tuple(2**power for power in range(3, 17))


def describe_cluster(bad: Array) -> str:
    """Says where the true elements of `bad` lie, or nothing if they form no pattern."""
    flat = np.flatnonzero(bad)
    count, size = len(flat), bad.size
    if count in (0, size):
        return ""
    first, last = int(flat[0]), int(flat[-1])
    dense = 2 * count > last - first + 1
    if dense and first == size - count:
        return f"they are the tail, from flat index {first}: check the last tile and the last core's share"
    if dense and _unlikely(count, first, last, size):
        if size - 1 - last <= (last - first) // 8:
            return f"they cluster in the tail, from flat index {first}: check the last tile and the last core's share"
        return f"they cluster in one block, flat indices {first} to {last}: check that tile's or core's offset"
    return _along_an_axis(bad, count) or _in_each_tile(flat, size)


def _unlikely(count: int, first: int, last: int, length: int) -> bool:
    """Tells whether `count` scattered elements would seldom fall into so narrow a band of `length` positions."""
    width = (last - first + 1) / length
    return width < 0.95 and count * width ** (count - 1) < CHANCE


def _along_an_axis(bad: Array, count: int) -> str:
    for axis in reversed(range(bad.ndim)):
        hit = np.flatnonzero(bad.any(axis=tuple(other for other in range(bad.ndim) if other != axis)))
        first, last = int(hit[0]), int(hit[-1])
        if 2 * len(hit) > last - first + 1 and _unlikely(count, first, last, bad.shape[axis]):
            part = "the tail" if last == bad.shape[axis] - 1 else "one block"
            return f"they cluster in {part} of axis {axis}, indices {first} to {last}: check the tiling of that axis"
    return ""


def _in_each_tile(flat: Array, size: int) -> str:
    for tile in TILES:
        offsets = flat % tile
        first, last = int(offsets.min()), int(offsets.max())
        if 2 * tile <= size and 2 * (last - first) < tile and _unlikely(len(flat), first, last, tile):
            return f"they cluster at offsets {first} to {last} of every {tile} elements: check the edges of a tile"
    return ""
