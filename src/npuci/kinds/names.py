"""Names the ops whose files or folders are called alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping


def distinct_names(names: Mapping[str, str]) -> dict[str, str]:
    """Gives namesakes as many of their folders in front as tell them apart, as in `fla.cumsum`. Keys are paths."""
    namesakes = defaultdict(list)
    for path, name in names.items():
        namesakes[name].append(path)
    distinct: dict[str, str] = {}
    for name, paths in namesakes.items():
        for depth in range(max(path.count("/") for path in paths) + 1):
            tried = {path: ".".join([*path.split("/")[-1 - depth : -1], name]) for path in paths}
            if len(set(tried.values())) == len(paths):
                break
        distinct |= tried
    return distinct
