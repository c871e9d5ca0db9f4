"""Gives a check what it looks at: one op's files for one target."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from npuci.lint.rules import Rule, Violation
from npuci.repo.comments import c_code, cmake_code, text_of
from npuci.repo.contents import read
from npuci.repo.graph import Graph, Layout
from npuci.repo.ops import Op, Sources
from npuci.repo.patterns import is_within, join
from npuci.repo.references import C_SUFFIXES

_SUPPRESSION = re.compile(r"npuci:\s*ignore(-file)?\[([^\]\n]*)\]")


@dataclass(frozen=True)
class File:
    """Holds the text of one file, in which a check finds violations."""

    path: str
    text: str

    @cached_property
    def code(self) -> str:
        """Returns the text, with blanks for the comments."""
        return (cmake_code if self.path.endswith((".txt", ".cmake")) else c_code)(self.text)

    def search(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.code)

    def violation(self, rule: Rule, offset: int, text: str) -> Violation:
        return Violation(self.path, self.text.count("\n", 0, offset) + 1, rule, text)

    def suppresses(self, violation: Violation) -> bool:
        """Tells whether a comment switches the rule off: for the file, on its line, or alone on the line above."""
        for match in _SUPPRESSION.finditer(self.text):
            before = self.text[: match.start()]
            lines_below = violation.line - 1 - before.count("\n")
            is_alone = not before.rpartition("\n")[2].strip(" \t/*#;")
            applies = match[1] or lines_below == 0 or (lines_below == 1 and is_alone)
            if applies and str(violation.rule) in map(str.strip, match[2].split(",")):
                return True
        return False


class Subject:
    """Holds the files of one op, without its tests and the folders of other archs."""

    def __init__(self, sources: Sources, op: Op, archs: Collection[str]) -> None:
        self.sources = sources
        self.op = op
        self.paths = tuple(
            path
            for top in op.sources
            for path in sources.files(top)
            if sources.arch_of(path[len(top) :]) in (None, *archs) and not is_within(path, op.tests)
        )
        self._files: dict[str, File] = {}

    def file(self, path: str) -> File:
        """Returns the file at that path; its text is empty if there is none."""
        if path not in self._files:
            tree = self.sources.tree
            self._files[path] = File(path, text_of(read(tree, path)) if tree.is_file(path) else "")
        return self._files[path]

    def files(self, folder: str = "", endings: tuple[str, ...] = C_SUFFIXES) -> list[File]:
        """Returns the files below one of the op's folders."""
        top = [join(self.op.path, folder).rstrip("/")]
        return [self.file(path) for path in self.paths if path.endswith(endings) and is_within(path, top)]

    def with_includes(self, files: Iterable[File]) -> list[File]:
        """Adds all that the files include. This is slow, so ask only before reporting that something is absent."""
        layout = Layout(lambda path: None, self.sources.arch_of, self.sources.ignored)
        graph = Graph(self.sources.tree, layout, self.sources.scans)
        return [self.file(path) for path in sorted(graph.closure(file.path for file in files))]

    def lacks(self, pattern: str, files: list[File]) -> bool:
        """Tells whether neither the files nor any that they include have a match."""
        if any(file.search(pattern) for file in files):
            return False
        return not any(file.search(pattern) for file in self.with_includes(files))


Check = Callable[[Subject], Iterable[Violation]]
