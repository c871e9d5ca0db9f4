"""An entry of `known_failures` as it applies to one job, and which tests it names."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

_SEPARATOR = re.compile(r"\.py::|::|/")


class KnownFailure(NamedTuple):
    """One entry, with its fields as pipeline.yaml has them."""

    op: str
    test: str
    reason: str
    until: str = ""  # its last day, as 2027-03-01
    expired: bool = False

    def names(self, classname: str, name: str) -> bool:
        """Whether the entry matches this test."""
        return names_test(self.test, classname, name)

    @property
    def excuse(self) -> str:
        """The reason, with the entry's last day if it has one."""
        return f"{self.reason} (until {self.until})" if self.until else self.reason


def names_test(pattern: str, classname: str, name: str) -> bool:
    """Whether a pattern matches this test: with or without its parameters, and with any ending of its class."""
    parts = _dotted(classname).split(".")
    prefixes = ["", *(".".join(parts[start:]) + "." for start in range(len(parts)))]
    endings = {_dotted(name), _dotted(name.partition("[")[0])}
    return any(matches(_dotted(pattern), prefix + ending) for prefix in prefixes for ending in endings)


def matches(pattern: str, text: str) -> bool:
    """Whether the text fits a pattern with `*` and `?`. Brackets are plain, as tests' ids are full of them."""
    return fnmatchcase(text, pattern.replace("[", "[[]"))


@lru_cache(maxsize=1024)
def _dotted(test: str) -> str:
    """One spelling for `tests/test_a.py::Wide::test_b`, `tests.test_a.Wide::test_b` and gtest's `Wide.test_b`."""
    return _SEPARATOR.sub(".", test)
