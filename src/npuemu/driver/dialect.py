"""Rewrites C++ that bisheng, being clang, accepts and g++ does not. Catlass needs all of it.

It works on preprocessed text, leaves system headers alone, and keeps every line where it was.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from npuemu.driver.launches import code_only
from npuemu.driver.text import own_parts

_EXECUTION_SPACE = re.compile(r"\[\s*(?:host\s*,\s*aicore|aicore\s*,\s*host)\s*\]")
_VECTOR_TYPE = re.compile(r"(?P<head>\btypedef +(?P<element>[\w: ]+) +\w+ +__attribute__ *\(\( *)ext_vector_type *\(")
_BARE_REDUCE = re.compile(r"Reduce<(?<![\w:.>]Reduce<)(?=[\w:]*\bReduceType::)")
_OWN_REDUCE = re.compile(r"Reduce(?<=[\s&*]Reduce)\s*(?:[({]|:(?!:))")
_WORTH_A_LOOK = re.compile(r"template\s*<\s*>|constexpr\s+explicit|constexpr\s+\w+\s*\(")
_CLASS_HEAD = re.compile(r"\b(?:class|struct)\s+(?P<name>\w+)\s*(?:<[^;{}]*>\s*)?(?:final\s*)?(?::[^;{}]*)?$")
_SPECIALISED = re.compile(
    r"(?P<head>template\s*<\s*>)\s*(?:(?:class|struct)\s+(?P<type>\w+)\s*<[^;{}]*?(?P<end>>)\s*(?:\{|:(?!:))"
    r"|[^;{}]*?(?P<function>operator\s*\(\s*\)|\b\w+)\s*(?P<chosen><[\w:\s]+>)\s*\()"
)
_BARE_ARRAY = re.compile(r"[;:}]\s*[\w:]+\s+\w+\s*\[\w+\]\s*(?=;)")
_STATIC_SETTINGS = re.compile(
    r"\b(?:static\s+constexpr|constexpr\s+static)\s+(?P<type>[\w:]+(?:Config|Trait))\s+\w+\s*"
    r"(?P<opening>=?\s*\{)[\w:,\s]*\w\s*(?P<closing>,?\s*\})\s*;"
)


@dataclass(frozen=True, order=True)
class _Edit:
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class _Class:
    name: str
    start: int
    members: str
    """Its body, with whatever lies in inner braces blanked out."""


def rewrite(text: str) -> str:
    parts = list(own_parts(text))
    pieces, done = [], 0
    for start, end in parts:  # a class could span two parts only if it included a system header
        pieces += [text[done:start], _rewrite_part(text[start:end])]
        done = end
    if not any(_OWN_REDUCE.search(text, start, end) for start, end in parts):  # clang finds it by its arguments
        pieces[1::2] = [_BARE_REDUCE.sub("::AscendC::Reg::Reduce<", piece) for piece in pieces[1::2]]
    return "".join([*pieces, text[done:]])


def _rewrite_part(text: str) -> str:
    text = _EXECUTION_SPACE.sub(" ", text)
    text = _VECTOR_TYPE.sub(r"\g<head>vector_size(sizeof(\g<element>) * ", text)  # g++ would make it a scalar
    if not _WORTH_A_LOOK.search(text):
        return text
    edits = [
        _Edit(found.start + edit.start, found.start + edit.end, edit.text)
        for found in _classes(code_only(text))
        for edit in (*_specialisations(found.members), *_constant_arrays(found))
    ]
    return _edited(text, edits)


def share_settings(text: str) -> str:
    """Makes each static config or trait a reference to a global one with the same values.

    g++ 12 crashes where a template passes its own static object as a template argument, in a call that otherwise does
    not depend on the template's parameters.
    """
    edits = []
    for found in _STATIC_SETTINGS.finditer(code_only(text)):
        edits += [
            _Edit(*found.span("type"), f"const {found['type']}&"),
            _Edit(*found.span("opening"), f"= ::npuemu::SETTINGS<{found['type']}, "),
            _Edit(*found.span("closing"), ">"),
        ]
    return _edited(text, edits)


def _edited(text: str, edits: list[_Edit]) -> str:
    pieces, done = [], 0
    for edit in sorted(edits):
        pieces += [text[done : edit.start], edit.text, "\n" * text.count("\n", edit.start, edit.end)]
        done = edit.end
    return "".join([*pieces, text[done:]])


def _classes(code: str) -> Iterator[_Class]:
    open_braces: list[tuple[int, str | None, list[str]]] = []
    done = statement = 0
    for token in re.finditer(r"[{};]", code):
        if open_braces:
            open_braces[-1][2].append(code[done : token.end()])
        if token[0] == "{":
            heads = [_CLASS_HEAD.match(code, word.start(), token.start()) for word in _keywords(code, statement, token)]
            open_braces.append((token.end(), next((head["name"] for head in heads if head), None), []))
        elif token[0] == "}" and open_braces:
            start, name, members = open_braces.pop()
            if open_braces:
                open_braces[-1][2].append(" " * (token.start() - start) + "}")
            if name:
                yield _Class(name, start, "".join(members))
        done = statement = token.end()


def _keywords(code: str, start: int, brace: re.Match[str]) -> list[re.Match[str]]:
    """Each `class` or `struct` before a brace, last first, since the earlier ones are template parameters."""
    return list(re.compile(r"\b(?:class|struct)\b").finditer(code, start, brace.start()))[::-1]


def _specialisations(members: str) -> Iterator[_Edit]:
    """g++ refuses `template <>` inside a class."""
    types: dict[str, list[re.Match[str]]] = defaultdict(list)
    functions: dict[str, list[re.Match[str]]] = defaultdict(list)
    for match in _SPECIALISED.finditer(members):
        (types if match["type"] else functions)[match["type"] or match["function"]].append(match)
    for name, matches in types.items():
        yield from _as_partial_specialisations(members, name, matches)
    for name, matches in functions.items():
        yield from _as_overloads(members, name, matches)


def _as_partial_specialisations(members: str, name: str, matches: list[re.Match[str]]) -> Iterator[_Edit]:
    """Gives the class one more parameter, which no specialisation fixes."""
    if primary := re.search(rf">\s*(?:class|struct)\s+{name}\s*[:;{{]", members):
        yield _Edit(primary.start(), primary.start(), ", class = void")
        for match in matches:
            yield _Edit(*match.span("head"), "template <class NpuemuAny>")
            yield _Edit(match.start("end"), match.start("end"), ", NpuemuAny")


def _as_overloads(members: str, name: str, matches: list[re.Match[str]]) -> Iterator[_Edit]:
    """For a function with one value as its parameter: enables each overload for its own value, and the primary else."""
    parameter = r"(?P<parameter>(?!class|typename)[\w:]+\s+(?P<name>\w+)\s*(?:=[\w:\s]+)?)"
    primary = re.search(rf"template\s*<\s*{parameter}>[^;{{}}]*?{re.escape(name)}\s*\(", members)
    if primary is None:
        return
    declared = " ".join(primary["parameter"].split())
    conditions = [f"({primary['name']} == {''.join(match['chosen'][1:-1].split())})" for match in matches]
    end = primary.end("parameter")
    yield _Edit(end, end, f", ::std::enable_if_t<!({' || '.join(conditions)}), int> = 0")
    for match, condition in zip(matches, conditions, strict=True):
        yield _Edit(*match.span("head"), f"template <{declared}, ::std::enable_if_t<{condition}, int> = 0>")
        yield _Edit(*match.span("chosen"), "")


def _constant_arrays(found: _Class) -> Iterator[_Edit]:
    """g++ refuses a constexpr constructor that fills an array only in its body."""
    if re.search(rf"constexpr\s+(?:explicit\s+)?{found.name}\s*\(", found.members):
        for array in _BARE_ARRAY.finditer(found.members):
            yield _Edit(array.end(), array.end(), "{}")
