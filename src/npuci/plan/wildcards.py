"""Replaces the wildcards in the places of ops' tests by the files and folders that they match."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from npuci.kinds.base import Op, Sources
from npuci.repo.patterns import folders_above, is_literal, translate


def with_tests_found(ops: Sequence[Op], sources: Sources) -> list[Op]:
    """Returns the ops without wildcards in `tests`. A wildcard that matches nothing stays, for messages to name."""
    matches = {place: _matches(place, sources) for op in ops for place in op.tests if not is_literal(place)}
    if not matches:
        return list(ops)
    claimants = defaultdict(set)
    for op in ops:
        for path in (path for place in op.tests for path in matches.get(place, [place])):
            claimants[path].add(op.bare_name)

    def found(op: Op, place: str) -> list[str]:
        paths = matches.get(place, [])
        name = op.bare_name
        if name in place:
            paths = [path for path in paths if not any(_fits_better(other, name, path) for other in claimants[path])]
        return paths or [place]

    return [replace(op, tests=_outermost([path for place in op.tests for path in found(op, place)])) for op in ops]


def _matches(pattern: str, sources: Sources) -> list[str]:
    fits = re.compile(translate(pattern), re.DOTALL).fullmatch
    files = [file for file in sources.tree.glob(pattern) if not sources.ignored(file)]
    return sorted({path for file in files for path in (file, *folders_above(file)) if path and fits(path)})


def _fits_better(other: str, name: str, path: str) -> bool:
    """`test_add*.py` matches `test_add_norm.py`, which is rather the test of `add_norm` if there is such an op."""
    return other != name and name in other and bool(re.search(rf"{re.escape(other)}(?![^\W_])", path))


def _outermost(paths: Sequence[str]) -> tuple[str, ...]:
    """Returns the paths, each once and without those that lie in another, so that no test runs twice."""
    known = set(paths)
    return tuple(path for path in dict.fromkeys(paths) if known.isdisjoint(folders_above(path)))
