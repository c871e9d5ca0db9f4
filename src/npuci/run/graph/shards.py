"""Splits a test step into shards, which run side by side."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace

from npuci.execute.cache.reuse import step_key
from npuci.execute.cache.store import Store
from npuci.execute.specs import Shard, TestSpec


def split(spec: TestSpec, count: int, seconds: Mapping[str, float], store: Store) -> list[TestSpec]:
    """One spec for each shard. `seconds` holds the tests' recorded times, by which they are dealt out.

    A shard's pass holds only for the same deal, so a step that may be reused keeps the times that it was split by.
    """
    key = step_key(spec, f"the times for {count} shards")
    times = (store.recall(key) if spec.reuse else None) or json.dumps(dict(seconds)).encode()
    store.remember(key, times)
    return [replace(spec, shard=Shard(number, count, json.loads(times))) for number in range(1, count + 1)]
