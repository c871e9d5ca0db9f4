"""Finds the data files that C or C++ code may open as it runs, by a name that it puts together from its strings."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING

from npuci.plan.documents import Documents
from npuci.plan.model import CONFIGURATION
from npuci.repo.comments import c_code, text_of
from npuci.repo.pattern_index import PatternIndex
from npuci.repo.patterns import fixed_part, matcher
from npuci.repo.references import OPENS_FILES
from npuci.repo.searches import Haystack

if TYPE_CHECKING:
    from npuci.plan.project import Project

_READS_CONTENT = rb"open\(|fstream"
_STRING = re.compile(r'#[ \t]*include.*|"([^"\\\n]*(?:\\.[^"\\\n]*)*)"')
_FIELD = re.compile(r"%[-\d.]*[a-z]{1,3}(?![a-z])|%\w|\{\}|\*+")
_PART_OF_A_PATH = re.compile(r"(?:[.*]*/)*([\w./+*-]*[^\W\d_][\w./+*-]*)")


def scan_path_strings(source: bytes) -> list[str]:
    """Gives each string that may be part of a path, with `*` for what is filled in or joined to it."""
    searches = set()
    for text in _STRING.findall(c_code(text_of(source))):
        if found := _PART_OF_A_PATH.fullmatch(_FIELD.sub("*", text)):
            searches.add(re.sub(r"^(?=[._-])|(?<=[._-])$", "*", found[1]).rstrip("/"))
    return sorted(searches)


class CompiledReads:
    """Answers for the C and C++ files of one project that open any file."""

    def __init__(self, project: Project, documents: Documents) -> None:
        self._project = project
        self._documents = documents
        self.of_source = cache(self._opened_by)

    @cached_property
    def searches(self) -> Mapping[str, set[str]]:
        """Returns the strings of each that may be paths. A part of its own path, such as the op's name, is none."""
        project = self._project
        opening = project.graph.namers.ending_in("").get(OPENS_FILES, ())
        scanned = project.sources.scan(filter(self._counts, opening), scan_path_strings)
        return {source: set(strings).difference(source.split("/")) for source, strings in scanned.items()}

    def _opened_by(self, source: str) -> set[str]:
        """Returns the files that a source may open. Another op's must fit a string that starts at the repo's root."""
        if not (searches := self.searches.get(source)):
            return set()
        owner = self._project.owner
        near = (owner(source), None)
        from_root = matcher(tuple(search for search in searches if "/" in search and fixed_part(search))).match
        data = {path for path in self._data.matching(searches) if owner(path) in near or from_root(path)}
        return data | self._documents.named_by(source, searches)

    def sources_for(self, path: str, *, is_edit: bool) -> Collection[str]:
        """Returns the sources to which a change of the file matters.

        An edit of a document is nothing to one that only looks for it, as code does for README.md to find the root.
        """
        sources = [source for source in self._index.sources_for(path) if path in self.of_source(source)]
        if is_edit and self._project.ignored(path):
            return sorted(self._project.sources.containing(sources, _READS_CONTENT))
        return sources

    @cached_property
    def _index(self) -> PatternIndex:
        return PatternIndex(self.searches)

    @cached_property
    def _data(self) -> Haystack:
        return Haystack(list(filter(self._counts, self._project.graph.by_scanner[None])))

    def _counts(self, path: str) -> bool:
        return not self._project.ignored(path) and not CONFIGURATION.match(path)
