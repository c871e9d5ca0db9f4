"""Compares the lists of names in a CMake file, where the build only ever asks whether a name is in one."""

from __future__ import annotations

import re
from typing import NamedTuple

from npuci.kinds.base import Sources
from npuci.repo.comments import cmake_code

_LIST = re.compile(r'\bset\(\s*(\w+)((?:\s+(?:"[\w;]*"|[a-z][\w;]*))+)\s*\)')
_FOUND_OR_NOT = r"list\(FIND {}\s+\S+\s+(\w+)\)\s*if\s*\((?:NOT )?\1 (?:EQUAL|GREATER) -1\)"


class Members(NamedTuple):
    """Holds the names that one list has before and after a change, and those that it has only once."""

    kept: set[str]
    changed: set[str]


def changed_members(path: str, before: Sources, after: Sources) -> list[Members]:
    """Returns the members of each list that differs. It returns none if the file differs in any other way."""
    if not (before.tree.is_file(path) and after.tree.is_file(path)):
        return []
    if before.tree.entries[path] == after.tree.entries[path]:
        return []
    old, new = (cmake_code(sources.text(path)) for sources in (before, after))
    if _LIST.sub(r"set(\1 ...)", old) != _LIST.sub(r"set(\1 ...)", new):
        return []
    lists = []
    for (variable, was), (_, now) in zip(_LIST.findall(old), _LIST.findall(new), strict=True):
        if was != now:
            if not _is_only_searched(variable, after):
                return []
            earlier, later = (set(re.findall(r"\w+", members)) for members in (was, now))
            lists.append(Members(earlier & later, earlier ^ later))
    return lists


def _is_only_searched(variable: str, sources: Sources) -> bool:
    """Tells whether the repo's CMake files ask if a name is in the list, and make no other use of it or its order."""
    files = [file for file in sources.tree.paths if file.endswith((".cmake", "CMakeLists.txt"))]
    searches = 0
    for file in sources.containing(files, variable.encode()):
        code = cmake_code(sources.text(file))
        positions = re.findall(_FOUND_OR_NOT.format(variable), code)
        if any(f"${{{position}}}" in code for position in positions):
            return False
        here = len(positions) + len(re.findall(rf"\bIN_LIST\s+{variable}\b", code))
        if len(re.findall(rf"\b{variable}\b", code)) != here + len(re.findall(rf"\bset\(\s*{variable}\s", code)):
            return False
        searches += here
    return searches > 0
