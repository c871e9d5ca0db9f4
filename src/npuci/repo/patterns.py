"""Matches path patterns. They start at the repo's root, and one that names a folder takes in everything below it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache

_TOKENS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_WILDCARD = re.compile(r"(\*\*/|\*\*|\*|\?)")


def translate(pattern: str) -> str:
    """Return the regular expression for exactly the paths that `pattern` names."""
    expression = "".join(_TOKENS.get(part) or re.escape(part) for part in _WILDCARD.split(pattern))
    return expression.replace(_TOKENS["**/"] + _TOKENS["*"], _TOKENS["**"])  # the same, with less to try


@cache
def matcher(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """Compile an expression that matches a path that one of the patterns names or that lies below such a path."""
    choices = "|".join(translate("**" if pattern == "." else pattern) for pattern in patterns) or "(?!)"
    return re.compile(rf"(?:{choices})(?:/|\Z)", re.DOTALL)


def may_fit(pattern: str, paths: Collection[str]) -> Collection[str]:
    """Keep the paths that have each fixed piece of the pattern, which takes less time than to compile it."""
    for piece in sorted(filter(None, _WILDCARD.split(pattern)[::2]), key=len, reverse=True):
        paths = [path for path in paths if piece in path]
    return paths


def is_literal(pattern: str) -> bool:
    return not _WILDCARD.search(pattern)


def fixed_part(pattern: str) -> str:
    """Return the folder, or the file, that holds every match. The root is ""."""
    if pattern == ".":
        return ""
    return pattern if is_literal(pattern) else _WILDCARD.split(pattern)[0].rpartition("/")[0]


def folders_above(path: str) -> Iterator[str]:
    """Yield the folders from the path's own up to the root, which is ""."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def all_above(paths: Iterable[str]) -> set[str]:
    """Return the folders above any of the paths, found a level at a time so that each is visited once."""
    found: set[str] = set()
    while paths := {path.rpartition("/")[0] for path in paths} - found:
        found |= paths
    return found


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(not folder or path == folder or path.startswith(f"{folder}/") for folder in folders)


def holder_of(holders: Mapping[str, str], path: str) -> str | None:
    """Look the path up in a table of places, and failing that the nearest folder above it."""
    while path and path not in holders:
        path = path.rpartition("/")[0]
    return holders.get(path)
