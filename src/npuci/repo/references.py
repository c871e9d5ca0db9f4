"""Finds the files that a source names. Scanners work on bytes, so a source's encoding does not matter.

No preprocessor or interpreter runs: a reference counts whatever condition surrounds it. Each is one letter that says
how to look the name up, then the name.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from npuci.repo.scans import Scanner
from npuci.repo.tree import Tree

QUOTED = "q"  # #include "name"
ANGLED = "a"  # #include <name>
IMPORTED = "i"  # a Python module's file
BESIDE = "b"  # a relative import
MENTIONED = "m"  # a word in a script, which may be a path
NAMED = "n"  # a string in Python, which may be the end of a path
OPENS_FILES = MENTIONED + "/"  # stands for no file: C or C++ that opens some as it runs

HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp")
C_SUFFIXES = (*HEADER_SUFFIXES, ".asc", ".c", ".cc", ".cce", ".cpp", ".cu", ".cxx", ".aicpu")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".cmake", ".mk")
_SCRIPT_NAMES = ("CMakeLists.txt", "Makefile")
_TEST_FILE = re.compile(r"(?:test_.*|.*_test)\.(?:py|cpp|cc)")

_GAP = rb"(?:[ \t]|\\\r?\n|/\*[^\n]{0,200}?\*/)*"
_INCLUDE = re.compile(rb"#" + _GAP + rb"(?:include(?:_next)?|define[ \t]+\w+)" + _GAP + rb'(["<])([^">\n]{1,255})[">]')
_OPENING = (b"open(", b"fstream", b"opendir", b"directory_iterator")
_PROBE = re.compile(rb'__has_include\s*\(\s*(["<])([^">\n]{1,255})[">]')

_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import\b[ \t]*(\([^)]*\)|[^\n;#]*)", re.MULTILINE
)
_IMPORT_BY_STRING = re.compile(
    r"(?:import_module|importorskip|__import__)\([^)]*|pytest_plugins.*?=\s*([\[(][^\])]*|.*)"
)
_STRING = re.compile(r"""["']([\w./+-]{1,255})["']""")
COMMENT = re.compile(r"(?:^|[ \t])#.*", re.MULTILINE)
_VARIABLE = re.compile(r"\$(?:\{[^}\n]{0,80}\}|\w+)")
_WORD = re.compile(r"[\w./+-]+")


def is_test_file(path: str) -> bool:
    """Tell whether the file is named as tests are."""
    return bool(_TEST_FILE.fullmatch(path.rpartition("/")[2]))


def scanner_for(path: str) -> Scanner | None:
    """Return the scanner that finds a file's references, if its name tells its language."""
    by_suffix = _BY_SUFFIX.get(path[path.rfind(".") :])
    return by_suffix or (scan_script if path.endswith(_SCRIPT_NAMES) else None)


def scanner_in(tree: Tree, path: str) -> Scanner | None:
    """Return the scanner for one of a tree's files. A program whose name has no ending counts as a script."""
    if scanner := scanner_for(path):
        return scanner
    is_bare_script = "." not in path.rpartition("/")[2] and path in tree and tree.is_program(path)
    return scan_script if is_bare_script else None


def by_scanner(tree: Tree, paths: Iterable[str]) -> dict[Scanner | None, list[str]]:
    """Group the files by their scanner. Those that have none are not code."""
    groups: dict[Scanner | None, list[str]] = defaultdict(list)
    for path in paths:
        groups[scanner_in(tree, path)].append(path)
    return groups


def is_odd_include(reference: str) -> bool:
    """Tell whether a reference includes a file that is not named as C is."""
    return reference[0] in (QUOTED, ANGLED) and not reference.endswith(C_SUFFIXES)


def scan_c(source: bytes) -> list[str]:
    """Find includes, and macros that hold a header's name for a later `#include MACRO`."""
    found = []
    for match in (*_INCLUDE.finditer(source), *_PROBE.finditer(source)):
        before = source[source.rfind(b"\n", 0, match.start()) + 1 : match.start()]
        name = os.fsdecode(match[2]).replace("\\", "/").strip()
        if before.lstrip().startswith(b"//") or (b"include" not in match[0] and not name.endswith(C_SUFFIXES)):
            continue
        found.append((QUOTED if match[1] == b'"' else ANGLED) + name)
    return list(dict.fromkeys([*found, OPENS_FILES] if any(word in source for word in _OPENING) else found))


def scan_python(source: bytes) -> list[str]:
    """Find imports, and strings that may be paths."""
    text = re.sub(r"\\\r?\n", " ", source.decode("utf-8-sig", errors="replace"))
    found: list[str] = []
    for dots, package, listed in _IMPORT.findall(text):
        names = [words[0] for item in COMMENT.sub("", listed).strip("()").split(",") if (words := item.split())]
        for name in names:
            found += _module_files(len(dots), f"{package}.{name}")
    for call in _IMPORT_BY_STRING.finditer(text):
        for name in _STRING.findall(call[0]):
            found += _module_files(0, name)
    found += [NAMED + name.lstrip("/") for name in _STRING.findall(text) if _may_be_path(name)]
    return list(dict.fromkeys(found))


def _module_files(level: int, module: str) -> Iterator[str]:
    prefix = BESIDE + "../" * (level - 1) if level else IMPORTED
    if level:
        yield f"{prefix}__init__.py"
    for part in filter(str.isidentifier, module.split(".")):
        yield f"{prefix}{part}.py"
        prefix += f"{part}/"
        yield f"{prefix}__init__.py"


def scan_script(source: bytes) -> list[str]:
    """Find the words of a shell, CMake or make script that may be paths, less a variable in front."""
    text = _VARIABLE.sub(" ", COMMENT.sub("", source.decode(errors="replace")))
    return list(dict.fromkeys(MENTIONED + word.lstrip("/") for word in _WORD.findall(text) if _may_be_path(word)))


def _may_be_path(word: str) -> bool:
    return ("." in word or "/" in word) and word[-1] not in "./" and len(word) <= 255


_BY_SUFFIX: dict[str, Scanner] = {
    **dict.fromkeys(C_SUFFIXES, scan_c),
    **dict.fromkeys(_SCRIPT_SUFFIXES, scan_script),
    ".py": scan_python,
}
