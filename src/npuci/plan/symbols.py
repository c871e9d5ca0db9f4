"""Reads what a C or C++ file defines and declares, and which names each definition uses. No preprocessor runs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from npuci.repo.comments import c_code, text_of

_STRING = re.compile(r""""(\w+)"|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'""")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:define[ \t]+(\w+))?((?:\\\n|.)*)", re.MULTILINE)
_PUNCTUATION = re.compile(r"[{};]")
_OPENS_SCOPE = re.compile(r"""(?:\bnamespace\s*([\w:]*)|\bextern\s*"C")\s*$""")
_WORD = re.compile(r"(?<![.\w])(?<!->)[A-Za-z_]\w*")
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_FUNCTION = re.compile(r"(?<!\w)((?:\w+::)*)~?(\w+)\s*@")
_VARIABLE = re.compile(r"\w[\s*&]+((?:\w+::)*)(\w+)\s*$")
_TYPE = re.compile(r"\b(?:class|struct|union)\s+(\w+)[^@=]*$")
_IS_LOCAL = re.compile(r"\b(?:static|inline|constexpr|typedef|using|enum)\b")
_INNER_DECLARATION = re.compile(r"\bextern\b([^;{]*);")


class SymbolSort(StrEnum):
    """Says what a piece of a file does with its name."""

    EXPORTS = "e"  # it defines it for the linker
    EXPORTS_PLAIN = "c"  # the same under its plain name, by which `dlsym` and ctypes find it
    MAY_EXPORT = "m"  # it gives it to a macro outside any function, which may define it
    DEFINES = "l"  # only for those that include the file
    DECLARES = "d"


class Symbol(NamedTuple):
    """Describes one piece of a file. The methods that are defined outside a class have the class's name."""

    sort: str
    name: str  # with its namespaces
    uses: str  # the names in it, between spaces; one that is a whole string keeps its opening quote

    @property
    def bare_name(self) -> str:
        return self.name.rpartition(":")[2]


def scan_symbols(source: bytes) -> list[str]:
    """Gives a line for each Symbol, with tabs between its fields."""
    code = _STRING.sub(lambda match: f'"{match[1] or ""}"', c_code(text_of(source)))
    macros = [Symbol(SymbolSort.DEFINES, name, _uses(body)) for name, body in _DIRECTIVE.findall(code) if name]
    code = _DIRECTIVE.sub("", code)
    if code.count("{") == code.count("}"):
        symbols = [symbol for piece in _pieces(f"{code};") for symbol in _symbols(*piece)]
    else:  # the branches of an #if open different braces, so anything may be a definition
        names = dict.fromkeys(re.findall(r"(\w+)\s*\(", code))
        symbols = [Symbol(sort, name, "") for name in names for sort in (SymbolSort.MAY_EXPORT, SymbolSort.DECLARES)]
        symbols.append(Symbol(SymbolSort.DEFINES, "", _uses(code)))
    return ["\t".join(symbol) for symbol in dict.fromkeys((*macros, *symbols))]


def _pieces(code: str) -> Iterator[tuple[list[str], str, str]]:
    """Gives each statement outside functions and classes: its scopes, its text up to a brace, and the rest."""
    scopes: list[str] = []
    start = body = depth = 0
    for match in _PUNCTUATION.finditer(code):
        if depth:
            depth += (match[0] == "{") - (match[0] == "}")
            if depth:
                continue
            yield scopes, code[start:body], code[body : match.end()]
        elif match[0] != "{":
            yield scopes, code[start : match.start()], ""
            scopes = scopes[:-1] if match[0] == "}" else scopes
        elif scope := _OPENS_SCOPE.search(code, start, match.start()):
            scopes = [*scopes, '"C"' if scope[1] is None else scope[1]]
        else:
            depth, body = 1, match.start()
            continue
        start = match.end()


def _symbols(scopes: list[str], head: str, body: str) -> Iterator[Symbol]:
    prefix = "".join(f"{scope}::" for scope in scopes if scope not in ("", '"C"'))
    is_plain = '"C"' in scopes or '"C"' in head
    uses, outline = _uses(head + body), _outline(head)
    for inner in _INNER_DECLARATION.findall(body):
        yield from (Symbol(SymbolSort.DECLARES, name, "") for _, name in _names(_outline(inner)))
    if body and (defined := _TYPE.search(outline)):
        yield Symbol(SymbolSort.DEFINES, defined[1], uses)
        return
    is_declaration = not body and "=" not in head and ("@" in outline or "extern" in outline)
    if "" in scopes or _IS_LOCAL.search(outline):
        sort = SymbolSort.DEFINES
    else:
        sort = SymbolSort.DECLARES if is_declaration else SymbolSort.EXPORTS_PLAIN if is_plain else SymbolSort.EXPORTS
    names = dict.fromkeys(_names(outline))
    macros = {name for _, name in names if name.isupper() and "@" in outline}
    if macros:  # thousands may follow each other without a semicolon
        yield from (Symbol(SymbolSort.MAY_EXPORT, word, "") for word in _WORD.findall(head))
        yield Symbol(SymbolSort.DEFINES, "", uses)
    for qualifier, name in (found for found in names if found[1] not in macros):
        yield Symbol(sort, ("" if is_plain else prefix) + qualifier + name, "" if sort is SymbolSort.DECLARES else uses)
        if qualifier:
            yield Symbol(sort, qualifier.split("::")[-2], uses)


def _outline(head: str) -> str:
    """Returns the statement up to its value, with `@` for each pair of round brackets, and without square ones."""
    replaced = 1
    while replaced:
        head, replaced = _BRACKETS.subn(lambda match: "@" if match[0][0] == "(" else "", head)
    return head.partition("=")[0]


def _names(outline: str) -> list[tuple[str, str]]:
    functions = [found for found in _FUNCTION.findall(outline) if not found[1].startswith("__")]
    return functions or _VARIABLE.findall(outline)


def _uses(code: str) -> str:
    return " ".join(sorted({*_WORD.findall(code), *re.findall(r'("\w+)"', code)}))
