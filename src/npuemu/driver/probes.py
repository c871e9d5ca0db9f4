"""Puts a probe before each statement of an op's own code: a byte that is set when the statement starts.

The object carries a table that says what each probe stands for. runtime/probes.cpp keeps both in a file while the
program runs, and npuemu/coverage.py reads that.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from npuemu.driver import statements

ROOT_VARIABLE = "NPUEMU_COVERAGE_ROOT"
"""Names the folder whose files get probes. Without it none does."""
DATA_VARIABLE = "NPUEMU_COVERAGE_DATA"
"""Names the folder in which a running program records its probes."""
LINES, KEY = "lines", "key"
FOUND = "found"
"""What the compiler prints if it finds a line that it was told to seek."""

_PRECOMPILED = "#pragma GCC pch_preprocess"  # no code may come before it


def is_wanted() -> bool:
    return bool(os.environ.get(ROOT_VARIABLE))


def add(text: str) -> str:
    """Preprocessed text, read as Latin-1, with its probes. Every line stays where it was."""
    found = statements.find(text, _name_in_marker) if is_wanted() else []
    if not found:
        return text
    rows = [f"{LINES}\t{statement.file}\t{' '.join(map(str, sorted(statement.lines)))}" for statement in found]
    probes = (f"if (!__builtin_is_constant_evaluated()) npuemuHits[{number}] = 1;" for number in range(len(found)))
    return _inserted(text, _table("npuemuHits", rows), zip(found, probes, strict=True))


def with_tripwires(text: str, lines: Mapping[str, Sequence[int]]) -> str:
    """Preprocessed text that no longer compiles if a statement on one of these lines is instantiated."""
    found = (each for each in statements.find(text, _name_in_marker) if each.lines & set(lines.get(each.file, ())))
    declaration = "template <class Local> struct NpuemuWire { static_assert(sizeof(Local) == 0); };"
    # A local class depends on the template around it, so the wire is not looked at before that is instantiated.
    return _inserted(text, declaration, ((each, "{ struct Local {}; ::NpuemuWire<Local> wire; }") for each in found))


def _inserted(text: str, declaration: str, additions: Iterable[tuple[statements.Statement, str]]) -> str:
    """The text with a declaration at its start, and with code before some statements."""
    edits = [(text.index("\n# ", max(text.find(_PRECOMPILED), 0)), 0, f"\n{declaration}")]
    for statement, code in additions:
        edits.append((statement.start, 1, f" {code} " if statement.end is None else f" {{ {code} "))
        if statement.end is not None:
            edits.append((statement.end, 0, "}"))
    pieces, done = [], 0
    for position, _, inserted in sorted(edits):
        pieces += [text[done:position], inserted]
        done = position
    return "".join([*pieces, text[done:]])


def for_key(source: Path, keys: Sequence[int], key: int) -> str:
    """Code for the library of one of a kernel's tiling keys. It is loaded only to be run, so that sets its probe."""
    name = name_of(source)
    if name is None or key not in keys:
        return ""
    table = _table("npuemuKeys", [f"{KEY}\t{name}\t{each}" for each in keys])
    return f"{table} static const bool npuemuKeyRan = (npuemuKeys[{keys.index(key)}] = 1);\n"


def name_of(file: Path) -> str | None:
    """The file's path from the root, or None if it gets no probes."""
    root, real = Path(os.environ.get(ROOT_VARIABLE, "")).resolve(), file.resolve()
    if is_wanted() and real.is_relative_to(root) and real.is_file() and not re.search("[\t\n]", str(real)):
        return str(real.relative_to(root))
    return None


def _name_in_marker(spelled: str) -> str | None:
    plain = re.sub(r"\\([0-7]{3}|.)", lambda escape: chr(int(escape[1], 8)) if escape[1][1:] else escape[1], spelled)
    return name_of(Path(os.fsdecode(plain.encode("latin-1"))))


def _table(variable: str, rows: Sequence[str]) -> str:
    """The function is weak, since an object may be linked without the runtime. A cube copy keeps only priorities."""
    table = os.fsencode("\n".join(rows))
    literal = re.sub(rb"[^\w /.-]", lambda byte: b"\\%03o" % byte[0][0], table).decode()
    name, count = f"{hashlib.sha256(table).hexdigest()[:20]}.{len(rows)}", len(rows)
    return (
        'extern "C" __attribute__((weak, visibility("default"))) '
        "void npuemuWatch(const char*, const char*, unsigned, unsigned char**); "
        f"static unsigned char {variable}Unwatched[{count}], *{variable} = {variable}Unwatched; "
        f"__attribute__((constructor(101))) static void {variable}Watch() "
        f'{{ if (npuemuWatch) npuemuWatch("{name}", "{literal}", {count}, &{variable}); }}'
    )
