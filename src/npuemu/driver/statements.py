"""Finds the statements in the function bodies of preprocessed C++.

It reads text, so it also finds those of templates that are never instantiated. It leaves out constexpr functions,
which may do all their work in the compiler.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_MARKER = re.compile(r'\n# (?P<line>\d+) "(?P<file>[^\n]*)"(?P<flags>[ \d]*)')
_TOKEN = re.compile(
    r"""\n\#.*|\n|R"(\w*)\((?s:.*?)\)\1"|"(?:[^"\\\n]|\\.)*"|\d[\w.']*|'(?:[^'\\\n]|\\.)+'|\w+|::|->|[<>]=|\S"""
)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_CLASS_KEYS = {"class", "struct", "union"}
_BEFORE_BODY = {"(", "{", "&", "const", "mutable", "noexcept", "override", "volatile"}
_ATTRIBUTES = {"__attribute__", "alignas"}
_ENTERS_SYSTEM_HEADER = {"1", "3"}


class Token(NamedTuple):
    text: str
    end: int
    file: str
    line: int


@dataclass
class Statement:
    file: str
    start: int
    """Where the token before it ends, so that a pragma stays with the statement."""
    end: int | None = None
    """Only for one that is the whole body of an `if` or a loop, and so has no braces around it."""
    lines: set[int] = field(default_factory=set)
    """Without those of the statements within it."""


def find(text: str, name_of: Callable[[str], str | None]) -> list[Statement]:
    """`name_of` is given each file's name as the text spells it. A file for which it returns None is passed over."""
    tokens = list(_tokens(text, name_of))
    partners = _partners(tokens)
    if partners is None:
        return []
    parser = _Parser(tokens, partners)
    parser.declarations(0, len(tokens))
    return [statement for statement in parser.found if statement.lines]


def _tokens(text: str, name_of: Callable[[str], str | None]) -> Iterator[Token]:
    markers = list(_MARKER.finditer(text))
    names: dict[str, str | None] = {}
    for marker, end in zip(markers, [*(later.start() for later in markers[1:]), len(text)], strict=False):
        if marker["file"] not in names:
            is_system = _ENTERS_SYSTEM_HEADER.issubset(marker["flags"].split())
            names[marker["file"]] = None if is_system else name_of(marker["file"])
        if file := names[marker["file"]]:
            line = int(marker["line"]) - 1
            for found in _TOKEN.finditer(text, marker.end(), end):
                if found[0][0] != "\n":
                    yield Token(found[0], found.end(), file, line)
                line += found[0].count("\n")


def _partners(tokens: list[Token]) -> dict[int, int] | None:
    """For each opening bracket, the one that closes it. None if they do not pair up."""
    partners, opened = {}, []
    for index, token in enumerate(tokens):
        if token.text in _CLOSING:
            opened.append(index)
        elif token.text in _CLOSING.values():
            if not opened or _CLOSING[tokens[opened[-1]].text] != token.text:
                return None
            partners[opened.pop()] = index
    return None if opened else partners


class _Parser:
    """Each method takes the index of its first token. Those that return an index give the one after their last."""

    def __init__(self, tokens: list[Token], partners: dict[int, int]) -> None:
        self._tokens = tokens
        self._words = [*(token.text for token in tokens), "", ""]
        self._partners = partners
        self.found: list[Statement] = []

    def declarations(self, at: int, end: int) -> None:
        """Reads the inside of a namespace or a class."""
        head: list[str] = []  # the declaration so far; an opening bracket stands for its whole group
        while at < end:
            word = self._words[at]
            if word == "template" and self._words[at + 1] == "<":
                at = self._after_angles(at + 1, end)
            elif word in _ATTRIBUTES:
                at = self._after(at + 1)
            else:
                is_whole = word == ";" or (word == "{" and self._braces(head, at))
                head = [] if is_whole else [*head, word]
                at = self._after(at)

    def _braces(self, head: list[str], at: int) -> bool:
        """Reads what the braces of a declaration hold. False for an initialiser, after which it goes on."""
        words = set(head)
        if "(" in words and (
            head[-1] in _BEFORE_BODY or "->" in words or (head[-1] == "final" and not _CLASS_KEYS & words)
        ):
            if "constexpr" not in words:
                self._block(at)
        elif "namespace" in words or head[-2:-1] == ["extern"] or (_CLASS_KEYS & words and not {"enum", "="} & words):
            self.declarations(at + 1, self._partners[at])
        else:
            return False
        return True

    def _block(self, opening: int) -> int:
        at, closing = opening + 1, self._partners[opening]
        while at < closing:
            at = self._statement(at, closing, alone=False)
        return closing + 1

    def _statement(self, at: int, end: int, *, alone: bool) -> int:
        words = self._words
        word = words[at]
        if word == "{":
            return self._block(at)
        if word == ";":
            return at + 1
        if word == "[" and words[at + 1] == "[":
            return self._statement(self._after(at), end, alone=False)
        if word == "case" or words[at + 1] == ":":
            label_end = self._next(":", at, end) + 1
            return self._statement(label_end, end, alone=alone) if label_end < end else end
        statement = Statement(self._tokens[at].file, self._tokens[at - 1].end)
        self.found.append(statement)
        after = self._rest(statement, at, end)
        if alone:
            statement.end = self._tokens[after - 1].end
        return after

    def _rest(self, statement: Statement, at: int, end: int) -> int:
        word = self._words[at]
        if word in ("if", "for", "while", "switch"):
            body = self._after(self._next("(", at, end))
            self._expression(statement, at, body)
            after = self._statement(body, end, alone=True)
            has_else = word == "if" and self._words[after] == "else"
            return self._statement(after + 1, end, alone=True) if has_else else after
        if word == "try":
            at = self._block(at + 1)
            while self._words[at] == "catch":
                at = self._block(self._after(at + 1))
            return at
        if word == "do":
            at = self._statement(at + 1, end, alone=True)
        semicolon = self._next(";", at, end)
        if semicolon < end:  # else the braces hold a list of values
            self._expression(statement, at, semicolon)
        return min(semicolon + 1, end)

    def _expression(self, statement: Statement, at: int, end: int) -> None:
        """Gives its lines to the statement, and reads the bodies of its lambdas."""
        while at < end:
            token = self._tokens[at]
            if token.text == "[" and (body := self._lambda_body(at)):
                at = self._block(body)
                continue
            if (token.text[0].isalnum() or token.text[0] in '_"') and token.file == statement.file:
                statement.lines.add(token.line)
            at += 1

    def _lambda_body(self, bracket: int) -> int | None:
        before = self._words[bracket - 1]
        if before != "return" and (before[-1].isalnum() or before[-1] in "_)]*>"):
            return None
        at = self._after(bracket)
        while self._words[at] in ("(", "mutable", "noexcept", "constexpr", "__attribute__"):
            at = self._after(at)
        if self._words[at] == "->":
            while self._words[at] not in ("{", ";", ""):
                at = self._after(at)
        return at if self._words[at] == "{" else None

    def _after(self, at: int) -> int:
        """Passes over a token, or over the group that it opens."""
        return self._partners.get(at, at) + 1

    def _next(self, word: str, at: int, end: int) -> int:
        while at < end and self._words[at] != word:
            at = self._after(at)
        return at

    def _after_angles(self, at: int, end: int) -> int:
        depth = 0
        while at < end and self._words[at] not in ("{", ";"):
            depth += {"<": 1, ">": -1}.get(self._words[at], 0)
            at = self._after(at)
            if depth == 0:
                break
        return at
