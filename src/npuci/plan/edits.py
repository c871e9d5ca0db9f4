"""Finds the lines that a change has edited."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cache

from npuci.repo.contents import read
from npuci.repo.references import HEADER_SUFFIXES
from npuci.repo.tree import Tree
from npuci.serialise import ByPath

_CODE = (*HEADER_SUFFIXES, ".asc", ".c", ".cc", ".cce", ".cpp", ".cxx", ".py")
_MOST_TEXT = 20_000


@dataclass(frozen=True)
class Edits:
    """How some files differ from the base's. A line whose indentation alone differs is not edited."""

    base: str = ""  # the commit; empty if none of the files differs, or if the run has no base
    lines: ByPath[tuple[int, ...]] = field(default_factory=dict)  # that are new or rewritten, by file
    gaps: ByPath[tuple[int, ...]] = field(default_factory=dict)  # the lines before which others were deleted
    text: str = ""  # of all those lines, old and new


class EditFinder:
    """Compares a tree with its base, each file once."""

    def __init__(self, base: Tree, head: Tree) -> None:
        self._base, self._head = base, head
        self.differing = base.differences(head)
        self._of_file = cache(self._compare)

    def among(self, paths: Collection[str]) -> Edits:
        """Return the edits of these files."""
        differing = sorted(self.differing.intersection(paths))
        found = {path: self._of_file(path) for path in differing if path.endswith(_CODE) and self._head.is_file(path)}
        return Edits(
            self._base.commit if differing else "",
            {path: lines for path, (lines, _, _) in found.items() if lines},
            {path: gaps for path, (_, gaps, _) in found.items() if gaps},
            "\n".join(text for _, _, text in found.values())[:_MOST_TEXT],
        )

    def _compare(self, path: str) -> tuple[tuple[int, ...], tuple[int, ...], str]:
        old, new = (
            [line.strip() for line in read(tree, path).decode("utf-8-sig", errors="replace").split("\n")]
            if tree.is_file(path)
            else []
            for tree in (self._base, self._head)
        )
        hunks = [hunk[1:] for hunk in SequenceMatcher(None, old, new).get_opcodes() if hunk[0] != "equal"]
        lines = tuple(number + 1 for _, _, start, end in hunks for number in range(start, end))
        gaps = tuple(start + 1 for _, _, start, end in hunks if start == end)
        return lines, gaps, "\n".join(line for a, b, c, d in hunks for line in (*old[a:b], *new[c:d]))
