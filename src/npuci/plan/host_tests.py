"""Tells an op's host tests from the tests that need a card."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from npuci.config.builder import Builder
from npuci.kinds.base import Op, Sources, places_of_tests
from npuci.plan.wildcards import with_tests_found
from npuci.repo.patterns import is_within


def with_host_tests(ops: Sequence[Op], sources: Sources) -> list[Op]:
    """Returns the ops with the places of their host tests, which they own as they do their other tests."""

    def own_places(op: Op) -> tuple[str, ...]:
        patterns = (pattern for pattern in op.builder.host_test.tests if "{" in pattern)
        return places_of_tests(patterns, op.name, op.path, op.values)

    declaring = [replace(op, tests=own_places(op)) for op in ops if op.builder.host_test.tests]
    places = {op.name: op.tests for op in with_tests_found(declaring, sources)}

    def extended(op: Op) -> Op:
        outside = (place for place in places[op.name] if not is_within(place, op.tests))
        return replace(op, tests=(*op.tests, *outside), host_tests=places[op.name])

    return [extended(op) if op.name in places else op for op in ops]


def host_only_files(ops: Iterable[Op], builders: Iterable[Builder], sources: Sources) -> frozenset[str]:
    """Returns the files that `host_test.tests` names, of any op or of none."""
    own = (sources.tree.under(place) for op in ops for place in op.host_tests)
    shared = (sources.tree.glob(place) for builder in builders for place in builder.host_test.tests if "{" not in place)
    return frozenset().union(*own, *shared)
