"""Turns the files' references around, so that they can be looked up by the name that they end in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice

from npuci.repo.scans import lines_of


def name_in(reference: str) -> str:
    """Return the name of the file that a reference stands for, without its folders."""
    return reference[1:].rpartition("/")[2]


class Namers:
    """Knows which files have each reference."""

    def __init__(self) -> None:
        self._sources: dict[str, list[str]] = defaultdict(list)  # by reference
        self._by_name: dict[str, list[str]] = defaultdict(list)  # the references that end in it

    def add(self, references: Mapping[str, str]) -> list[str]:
        """Enter each file's references, which are one a line. Return those that no earlier file had."""
        sources, known = self._sources, len(self._sources)
        for source, text in references.items():
            for reference in lines_of(text):
                sources[reference].append(source)
        new = list(islice(reversed(sources), len(sources) - known))
        for reference in new:
            self._by_name[name_in(reference)].append(reference)
        return new

    def ending_in(self, name: str) -> dict[str, list[str]]:
        """Return each reference that ends in a file's name, with the files that have it."""
        return {reference: self._sources[reference] for reference in self._by_name.get(name, ())}
