"""Checks an op's prototype: its OpDef in op_host, and the JSON that msopgen reads."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npuci.lint.rules import Rule, Violation
from npuci.lint.subject import File, Subject

_PARAMETER = re.compile(r'(?:\b(\w+)\s*(?:->|\.)\s*)?\b(?:Input|Output)\s*\(\s*"(\w+)"\s*\)[^;]*')
# UnknownShapeFormat is left alone: ops that ship in CANN's own repos give it a length of its own.
_LIST = re.compile(r"\.\s*(DataType|Format)\s*\(\s*\{([^{}]*)\}")
_ENTRY = re.compile(r"(?:ge::)?(?:DataType::|Format::)?((?:DT|FORMAT)_\w+)")
_SCOPE = re.compile(r"\bOpAICoreConfig\b|\bOpDef\b|\bAddConfig\b")
_VALUE_DTYPES = ({"DT_INT64"}, {"DT_FLOAT"}, {"DT_BOOL"})


class Listed(NamedTuple):
    """Describes one list of dtypes or formats."""

    label: str
    length: int
    offset: int


def uneven(file: File, lists: Sequence[Listed]) -> Iterator[Violation]:
    """Returns the lists whose length differs from that of most."""
    if lists:
        usual = Counter(listed.length for listed in lists).most_common(1)[0][0]
        model = next(listed.label for listed in lists if listed.length == usual)
        for label, length, offset in lists:
            if length != usual:
                yield file.violation(
                    Rule.DTYPE_LISTS, offset, f"{label} has {length} entries, and {model} has {usual}."
                )


def dtype_lists(subject: Subject) -> Iterator[Violation]:
    """Finds lists of dtypes or formats of unequal length, within each OpDef and each SoC's configuration in it."""
    for file in _definitions(subject):
        scopes: dict[tuple[str, int], list[Listed]] = defaultdict(list)
        for parameter in _PARAMETER.finditer(file.code):
            scope = parameter[1] or "this", len(_SCOPE.findall(file.code, 0, parameter.start()))
            for match, entries in _literal_lists(parameter):
                scopes[scope].append(Listed(f"{match[1]} of '{parameter[2]}'", len(entries), match.start()))
        for lists in scopes.values():
            yield from uneven(file, lists)


def value_depend(subject: Subject) -> Iterator[Violation]:
    for file in _definitions(subject):
        for parameter in _PARAMETER.finditer(file.code):
            for match, entries in _literal_lists(parameter) if "ValueDepend" in parameter[0] else ():
                if match[1] == "DataType" and set(entries) not in _VALUE_DTYPES:
                    text = f"'{parameter[2]}' is ValueDepend, and has the dtypes {', '.join(dict.fromkeys(entries))}."
                    yield file.violation(Rule.VALUE_DEPEND, match.start(), text)


def json_lists(subject: Subject) -> Iterator[Violation]:
    for file in subject.files(endings=(".json",)):
        if '"input_desc"' not in file.text:
            continue
        try:
            ops = json.loads(file.text)
        except json.JSONDecodeError as error:
            yield file.violation(Rule.PROTOTYPE_JSON, error.pos, f"{error.msg}.")
            continue
        for op in _mappings(ops):
            if "op" in op:  # msopst's test cases have the same keys, with another meaning
                yield from uneven(file, list(_described(file, op)))


def _described(file: File, op: dict[str, object]) -> Iterator[Listed]:
    start = max(0, file.text.find(f'"{op["op"]}"'))
    for parameter in (*_mappings(op.get("input_desc")), *_mappings(op.get("output_desc"))):
        name, dtypes = parameter.get("name"), parameter.get("type")
        if isinstance(dtypes, list) and "shape" not in parameter:
            yield Listed(f"type of '{name}'", len(dtypes), max(start, file.text.find(f'"{name}"', start)))


def _mappings(value: object) -> list[dict[str, object]]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _definitions(subject: Subject) -> list[File]:
    return [file for file in subject.files("op_host", (".cpp", ".cc")) if "OP_ADD" in file.text]


def _literal_lists(parameter: re.Match[str]) -> Iterator[tuple[re.Match[str], list[str]]]:
    """Gives the parameter's lists and their entries, except where a macro or a directive hides the length."""
    for match in _LIST.finditer(parameter.string, *parameter.span()):
        entries = [_ENTRY.fullmatch(entry.strip()) for entry in match[2].split(",") if entry.strip()]
        if entries and all(entries):
            yield match, [entry[1] for entry in entries if entry]
