"""Works out which files a script could find without naming them: by listing a folder, or from a computed name.

A search is a pattern in which `*` stands for any text. It fits a path that ends in it, or that lies in such a folder.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from npuci.repo.references import COMMENT, is_test_file, scan_script, scanner_in
from npuci.repo.scans import Scanner, Scans
from npuci.repo.tree import Tree

ANYTHING = "*"

_DATA_SUFFIXES = (".cfg", ".csv", ".ini", ".json", ".toml", ".txt", ".yaml", ".yml")
_LISTS_A_FOLDER = re.compile(
    r"glob\b|\b(?:listdir|scandir|iterdir|walk|copytree|iter_modules|walk_packages|ls-files)\b"
)
_COMPUTED_IMPORT = re.compile(r"""(?:import_module|importorskip|__import__|run_module)\((?!\s*["'][\w.]+["']\s*[,)])""")
_STRING = re.compile(r"""["']([^"'\s]{1,255})(?=["'])""")
_FIELD = re.compile(r"\{[^{}]*\}|%\w|\?")
_VARIABLE = re.compile(r"\$(?:\{[^}\n]{0,80}\}|\([^)\n]{0,80}\)|\w+)|\?")
_SUBSTITUTION = re.compile(r"\$\(([^)\n]* [^)\n]*)")
_COMMAND_NAME = re.compile(r"(?<!\\\n)^[ \t]*\w+(?=[ \t]*\(|[ \t]+\S)", re.MULTILINE)
_PATTERN = re.compile(r"[\w./+*-]+")
_FILE_NAME = re.compile(r".*[\w*]\.[A-Za-z]\w*")
# It starts with the dash, and only then looks back, since `re` skips quickly to a fixed first character.
_MODULE_OPTION = re.compile(r"""-(?<![\w-]-)(?<!mkdir -)[mp][\s"',]+([A-Za-z_]\w*)""")  # of python and pytest
_INCLUDE_LINE = re.compile(r"#[ \t]*include.*")
_MAX_DATA = 1 << 20  # bytes of a data file that are searched


def search_scanner_in(tree: Tree, path: str) -> Scanner | None:
    """Return the scanner that finds the searches of one of a tree's files, if its language is known."""
    if path.endswith(".py"):
        return scan_python_searches
    if scanner_in(tree, path) is scan_script:
        return scan_script_searches
    if path.endswith(_DATA_SUFFIXES):
        return scan_data_searches
    return scan_c_searches if is_test_file(path) else None


def scan_python_searches(source: bytes) -> list[str]:
    """Find a Python file's searches. Any string may name a folder, and code that lists one may find anything."""
    text = source.decode(errors="replace")
    if _LISTS_A_FOLDER.search(text):
        return [ANYTHING]
    strings = [_FIELD.sub("*", string) for string in _STRING.findall(text)]
    patterns = [f"*{string}" if string.startswith(".") else string for string in strings if _PATTERN.fullmatch(string)]
    return _searches([*patterns, "*.py"] if _COMPUTED_IMPORT.search(text) else patterns)


def scan_script_searches(source: bytes) -> list[str]:
    """Find the searches of a shell, CMake or make script. Any word but a command's name may name a folder."""
    text = COMMENT.sub("", source.decode(errors="replace"))
    text = _VARIABLE.sub("*", "\n".join([text, *_SUBSTITUTION.findall(text)])).replace('"', "")
    words = _PATTERN.findall(_COMMAND_NAME.sub("", text))
    return _searches([*(word for word in words if _may_lead_to_files(word)), *_modules(text)])


def scan_data_searches(source: bytes) -> list[str]:
    """Find the files that settings or a list of cases name, which whoever reads them may open."""
    text = source[:_MAX_DATA].decode(errors="replace")
    dotted = " ".join(line for line in dict.fromkeys(text.split("\n")) if "." in line)  # few, in a list of cases
    return _searches([*filter(_FILE_NAME.fullmatch, dict.fromkeys(_PATTERN.findall(dotted))), *_modules(text)])


def scan_c_searches(source: bytes) -> list[str]:
    """Return the searches of a test in C or C++: its strings that are the names of files, or the ends of such names."""
    written = dict.fromkeys(_STRING.findall(_INCLUDE_LINE.sub("", source.decode(errors="replace"))))
    strings = (_FIELD.sub("*", text) for text in written if "." in text)
    return _searches(filter(_FILE_NAME.fullmatch, (f"*{text}" if text.startswith(".") else text for text in strings)))


def _may_lead_to_files(word: str) -> bool:
    """Tell whether a word is neither an option nor one such as `x${n}` of which too little is known."""
    return "/" in word or "*." in word or ("*" not in word and not word.startswith("-"))


def _modules(text: str) -> list[str]:
    """Return the Python files of the packages that `-m` and `-p` name."""
    return [f"{package}*.py" for package in _MODULE_OPTION.findall(text)]


def _searches(patterns: Iterable[str]) -> list[str]:
    """Cut from each pattern what only says where it starts, such as `../` or `$ROOT/`. Each needs a fixed letter."""
    trimmed = (re.sub(r"^(?:[*.]*/)+|/+$", "", re.sub(r"\*\*/|\*+", "*", pattern)) for pattern in patterns)
    return list(dict.fromkeys(pattern for pattern in trimmed if re.search(r"[^\W\d_]", pattern)))


def may_load_any_module(tree: Tree, scans: Scans, path: str) -> bool:
    """Tell whether a Python file lists a folder or computes a module's name. The file need not exist."""
    return not {ANYTHING, "*.py"}.isdisjoint(scans.scan(tree, [path], scan_python_searches).get(path, ()))


class Haystack:
    """Tries searches on a set of paths."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = frozenset(paths)
        self._text = "/" + "/\0/".join(paths) + "/\0" if paths else ""
        self._fitting = cache(self._paths_fitting)

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def matching(self, searches: Iterable[str]) -> set[str]:
        """Return the paths that fit any of the searches."""
        return set().union(*map(self._fitting, searches))

    def _paths_fitting(self, search: str) -> list[str]:
        if any("*" not in part and part not in self._parts for part in search.split("/") if part):
            return []
        pieces = f"/{search}/".split("*")
        return [line[1:-1] for line in self._lines_with(max(pieces, key=len)) if _fits(pieces, line)]

    @cached_property
    def _parts(self) -> set[str]:
        """Gather the names of the files and of their folders. Each folder is split only once."""
        folders = {path.rpartition("/")[0] for path in self._paths}
        return {path.rpartition("/")[2] for path in self._paths}.union("/".join(folders).split("/"))

    def _lines_with(self, piece: str) -> Iterator[str]:
        text, end = self._text, 0
        while (found := text.find(piece, end)) >= 0:
            end = text.index("\0", found)
            yield text[text.rfind("\0", 0, found) + 1 : end]


def _fits(pieces: Sequence[str], text: str) -> bool:
    """Tell whether the text has the pieces in order. Neighbours may share a slash, so `/a/*/b/` fits `/a/b/`."""
    position = 0
    for piece in pieces:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece.removesuffix("/"))
    return True
