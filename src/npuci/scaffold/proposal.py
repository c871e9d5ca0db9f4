"""Turns a builder that `init` proposes into lines of pipeline.yaml."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from npuci.errors import some

_WIDTH = 116


@dataclass(frozen=True)
class Proposal:
    kind: str
    patterns: tuple[str, ...]
    settings: Mapping[str, object] = field(default_factory=dict)  # the builder's other keys
    socs: tuple[frozenset[str], ...] = ()  # for each op, those that it is written for
    archs: frozenset[str] = frozenset()  # the arch folders that need a target
    doubts: tuple[str, ...] = ()  # what the user must check. With any, the builder is a draft.
    commented_out: bool = False
    shared: tuple[str, ...] = ()  # the paths that the patterns find and that are no ops
    left_out: tuple[str, ...] = ()  # the paths of ops whose names others have
    origin: str = ""  # a sentence that says where its commands came from
    runs_any_test: bool = False  # whether its commands can run tests that no op has

    @property
    def unpaired_tests(self) -> list[str]:
        places = self.settings.get("unpaired_tests")
        return places if isinstance(places, list) else []

    def lines(self) -> Iterator[str]:
        """Yield the proposal's entry in `builders`."""
        for index, doubt in enumerate(self.doubts):
            yield from comment(doubt if index else f"DRAFT. {doubt}", "  ")
        yield from comment(self.origin, "  ")
        body = [f"- kind: {self.kind}", *(_entry("ops", list(self.patterns)) if self.patterns else ())]
        if self.left_out:
            body += comment(f"Other ops have the same names as {some(self.left_out)}. Rename them to build them.", "  ")
        if excluded := [*self.shared, *self.left_out]:
            body += _entry("exclude", excluded)
        for key, value in self.settings.items():
            body += _entry(key, value)
        yield from (f"  # {line}" if self.commented_out else f"  {line}" for line in body)


def comment(text: str, indent: str = "") -> list[str]:
    """Turn text into the lines of a YAML comment. Whatever the text holds, it stays a comment."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    lines = textwrap.wrap(printable, _WIDTH - len(indent), break_long_words=False, break_on_hyphens=False)
    return [f"{indent}# {line}" for line in lines]


def inline(value: object) -> str:
    """Write a value as YAML on one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, str) and re.fullmatch(r"[a-zA-Z][\w.-]{4,}", value):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _entry(key: str, value: object) -> list[str]:
    """Write one key of a builder. A long list has a line for each item."""
    line = f"  {key}: {inline(value)}"
    if len(line) > _WIDTH and isinstance(value, list):
        return [f"  {key}:", *(f"    - {inline(item)}" for item in value)]
    return [line]
