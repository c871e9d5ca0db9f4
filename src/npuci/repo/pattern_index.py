"""Looks patterns up by a path, so that a small change need not try every pattern of a repo on every file."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache

from npuci.repo.walks import inverted

_WORD = re.compile(r"\w+")
_WHOLE_WORD = re.compile(r"(?<![\w*?])\w+(?![\w*?])")  # with no wildcard beside it
_FOLDERS_INSIDE_A_NAME = re.compile(r"(?<=[^/])(?:\*\*/)+")  # which may stand for nothing, and so join two words


class PatternIndex:
    """Finds the files with a pattern that may fit a path, or a part of it. It may find too many, but never too few."""

    def __init__(self, patterns: Mapping[str, Iterable[str]], plain: Callable[[str], str] = str) -> None:
        """Index each file's patterns. `plain` turns any marks that those have into wildcards."""
        self._sources = inverted(patterns)
        whole = {each: _WHOLE_WORD.findall(_FOLDERS_INSIDE_A_NAME.sub("*", plain(each))) for each in self._sources}
        counts = Counter(word for words in whole.values() for word in words)
        self._by_rarest_word: dict[str, list[str]] = defaultdict(list)
        for pattern, words in whole.items():
            self._by_rarest_word[min(words, key=counts.__getitem__, default="")].append(pattern)
        self._pieces = cache(lambda pattern: _WORD.findall(plain(pattern)))

    def sources_for(self, path: str, fits: Callable[[str], bool] = lambda _: True) -> list[str]:
        """Return the files with a pattern whose words are all in the path, and which `fits` accepts."""
        found: set[str] = set()
        for word in {"", *_WORD.findall(path)}:
            for pattern in self._by_rarest_word.get(word, ()):
                if all(map(path.__contains__, self._pieces(pattern))) and fits(pattern):
                    found.update(self._sources[pattern])
        return sorted(found)
