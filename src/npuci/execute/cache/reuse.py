"""Stores and finds the steps that passed. Nothing else is ever stored, so a failure always runs again."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from npuci.execute.cache.footprint import Footprint, footprint_holds
from npuci.execute.cache.store import MissingBlobError, Store, key_of
from npuci.execute.specs import StepResult, StepSpec, TestSpec
from npuci.own_code import CODE
from npuci.results.model import Status
from npuci.serialise import dump, load

_NOT_IN_KEY = ("reuse", "caching", "avoid", "comparison", "stop_at_failure")


def step_key(spec: StepSpec, *identities: str) -> str:
    """Return the cache key: content, relative paths, command, SoC and environment, but no absolute path and no time.

    For tests that go by their artifacts' contents, the digest of those must be one of the `identities`.
    """
    by_contents = isinstance(spec, TestSpec) and spec.by_contents
    left_out = (*_NOT_IN_KEY, "artifacts") if by_contents else _NOT_IN_KEY
    return key_of(CODE, {name: value for name, value in vars(spec).items() if name not in left_out}, identities)


def recall(store: Store, key: str, session: Path) -> StepResult | None:
    """Return the stored pass, if its footprint still holds and all that it refers to is whole."""
    record = store.recall(key)
    if record is None:
        return None
    try:
        result = load(StepResult, record)
        if result.status is not Status.PASSED or not footprint_holds(result.footprint, store, session):
            return None
        for digest in blobs_of(result, store):
            store.require(digest)
    except (MissingBlobError, ValueError):
        return None
    return replace(result, reused=True)


def settle(store: Store, key: str, result: StepResult, footprint: Footprint) -> StepResult:
    """Remember a pass with what it used. Anything else withdraws an earlier pass, which does not hold every time."""
    if result.status is Status.PASSED:
        result = replace(result, footprint=footprint.save(store))
        store.remember(key, dump(result))
    elif result.status is not Status.ERROR:
        store.forget(key)
    return result


def blobs_of(result: StepResult, store: Store) -> list[str]:
    """Return the digests of all that the result refers to."""
    digests = [digest for _, digest in result.logs]
    if result.footprint:
        digests.append(result.footprint)
    if result.artifacts:
        digests += [result.artifacts, *(entry.digest for entry in store.manifest(result.artifacts).values())]
    return digests
