"""Compares the repo-wide tables of CANN's op repos, which have an entry for each op type.

The builds look an entry up with grep and awk. So an entry is the text of its lines, and even its spacing counts.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from npuci.repo.comments import c_code, text_of
from npuci.repo.contents import read
from npuci.repo.tree import Tree

_FOLDER = "scripts/kernel/binary_config"
_REST = ""  # stands for the op type of all that is no entry
_PROTOTYPE = re.compile(
    r"(?:#ifndef (?P<guard>OPS_PROTO_DEF_\w+)\s+#define (?P=guard)\s+|\b)"
    r"REG_OP\(\s*(?P<type>\w+)\s*\)[^#;]*?\.OP_END_FACTORY_REG\(\s*(?P=type)\s*\)(?(guard)[\s;]*#endif)"
)

Entries = Iterator[tuple[str, str]]  # (op type, text)


def changed_entries(path: str, before: Tree, after: Tree) -> set[str]:
    """Returns the op types whose entries differ, if both trees have the table and only entries differ."""
    if path not in _TABLES or not (before.is_file(path) and after.is_file(path)):
        return set()
    try:
        return _differing(*(_TABLES[path](read(tree, path).decode()) for tree in (before, after))) or set()
    except (ValueError, LookupError, TypeError):
        return set()


def changed_prototypes(path: str, before: Tree, after: Tree) -> set[str] | None:
    """Returns the op types whose REG_OP differs in a header of prototypes, or None if other code there may differ."""
    if not (before.is_file(path) and after.is_file(path)) or before.entries[path] == after.entries[path]:
        return None
    return _differing(*(_prototypes(c_code(text_of(read(tree, path)))) for tree in (before, after)))


def _differing(before: Entries, after: Entries) -> set[str] | None:
    old, new = _by_type(before), _by_type(after)
    types = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
    return None if _REST in types else types


def _prototypes(code: str) -> Entries:
    for prototype in _PROTOTYPE.finditer(code):
        yield prototype["type"], prototype[0]
        if prototype["guard"] not in (None, f"OPS_PROTO_DEF_{prototype['type'].upper()}"):
            yield _REST, prototype["guard"]  # which may hide another op's prototype
    yield _REST, " ".join(_PROTOTYPE.sub(" ", code).split())


def _by_type(entries: Entries) -> dict[str, list[str]]:
    texts = defaultdict(list)
    for name, text in entries:
        texts[name].append(text)
    return texts


def _json_entries(text: str) -> Entries:
    """Reads a list of objects with a `name`. The comma after one is left out, since adding a last entry adds one."""
    decoder, end = json.JSONDecoder(), 0
    for entry in json.loads(text):
        start = text.index("{", end)
        end = decoder.raw_decode(text, start)[1]
        lines = text[text.rfind("\n", 0, start) + 1 : end] + text[end:].partition("\n")[0]
        yield entry["name"], lines.rstrip().removesuffix(",")


def _line_entries(text: str) -> Entries:
    """Reads lines that are an op type, alone or before `=`."""
    for line in filter(None, text.split("\n")):
        entry = re.match(r"(\w+)(?:=|\s*$)", line)
        yield entry[1] if entry else _REST, line


_TABLES: dict[str, Callable[[str], Entries]] = {
    f"{_FOLDER}/ascendc_config.json": _json_entries,
    f"{_FOLDER}/all_ops_impl_mode.ini": _line_entries,
    f"{_FOLDER}/binary_auto_fuzz_json.ini": _line_entries,
}
