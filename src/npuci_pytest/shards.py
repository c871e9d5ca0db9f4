"""Deals a job's tests out to its shards. Every shard works out the same deal, and keeps its own part."""

from __future__ import annotations

import hashlib
import heapq
import json
import statistics
from collections.abc import Mapping, Sequence

_LEAST_SECONDS = 0.001  # so that tests which took no time are spread out too


def deal(ids: Sequence[str], seconds: Mapping[str, float], count: int) -> list[int]:
    """Returns each test's shard, from 1. The longest test goes first, each to the shard that has least so far.

    A test without a recorded time counts as an average one. The order of `ids` does not matter.
    """
    known = sorted(seconds[test] for test in ids if test in seconds)
    usual = statistics.fmean(known) if known else 1.0
    weights = [max(seconds.get(test, usual), _LEAST_SECONDS) for test in ids]
    loads = [(0.0, shard) for shard in range(1, count + 1)]
    shards = [0] * len(ids)
    for index in sorted(range(len(ids)), key=lambda index: (-weights[index], ids[index])):
        load, shard = loads[0]
        shards[index] = shard
        heapq.heapreplace(loads, (load + weights[index], shard))
    return shards


def digest_of(ids: Sequence[str]) -> str:
    """Returns a value that two processes share only if they collected the same tests, as a sound deal needs."""
    return hashlib.sha256(json.dumps(sorted(ids)).encode()).hexdigest()
