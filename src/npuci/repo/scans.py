"""Remembers what was read out of files, by their content, so that a warm plan opens only the files that changed."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from npuci import __version__
from npuci.files import write_atomic
from npuci.repo.contents import is_lfs_pointer, read, read_all
from npuci.repo.forking import in_processes
from npuci.repo.tree import Tree
from npuci.repo.walks import closure

Scanner = Callable[[bytes], Sequence[str]]
PROGRESS = logging.getLogger("npuci.progress")
_PROGRESS_EVERY = 2500  # scans
_SECONDS_TO_SAVE_ONE = 5e-7  # a scanner's findings are all written again to add any


class Scans:
    """Scans files, and remembers each scanner's findings between runs."""

    def __init__(self, folder: Path, root: Path) -> None:
        self.consulted: set[str] = set()  # the paths that were asked about, by any method but `texts`
        self.has_met_pointer = False  # to Git LFS, which has the same id as the content that it stands for
        self._folder, self._root = folder, root
        self._known: Callable[[str], dict[str, str]] = cache(self.load)  # a scanner's findings, by a tree's entry
        self._grown: dict[str, Tree] = {}  # by scanner: the last tree of which it read a file
        self._seconds: dict[str, float] = defaultdict(float)  # by scanner: spent on findings that are not yet saved
        self._read = 0

    def scan(self, tree: Tree, paths: Iterable[str], scanner: Scanner, name: str = "") -> dict[str, list[str]]:
        """Apply a scanner, which returns lines of text, to each file. One that is no module's function needs a name."""
        texts = self.texts(tree, paths, scanner, name)
        self.consulted.update(texts)
        return {path: lines_of(text) for path, text in texts.items()}

    def containing(self, tree: Tree, paths: Iterable[str], expression: bytes) -> set[str]:
        """Return those of the files in which a regular expression finds a match."""
        found = self.scan(tree, paths, lambda text: ["found"] if re.search(expression, text) else [], repr(expression))
        return set(filter(found.get, found))

    def content(self, tree: Tree, path: str) -> bytes:
        """Read one file, which is done anew in each run."""
        content = read(tree, path)
        self.consulted.add(path)
        self.has_met_pointer |= is_lfs_pointer(content)
        return content

    def texts(self, tree: Tree, paths: Iterable[str], scanner: Scanner, name: str = "") -> dict[str, str]:
        """Scan files for their references, and leave each one's lines in one text, which saves memory and time."""
        if not (entries := tree.entries_of_files(paths)):
            return {}
        name = name or _identity(scanner)
        known = self._known(name)
        unread = {entry: path for path, entry in entries.items() if entry not in known}  # one of each set of copies
        of_pointers = self._learn(tree, list(unread.values()), scanner, name) if unread else {}
        found = known | of_pointers if of_pointers else known
        return {path: found[entry] for path, entry in entries.items()}

    def _learn(self, tree: Tree, paths: list[str], scanner: Scanner, name: str) -> dict[str, str]:
        """Read the files, and remember the findings. Those of pointers are returned instead."""
        of_pointers, began = {}, time.perf_counter()
        for path, text, is_pointer in in_processes(partial(_scanned, tree, scanner), paths):
            self._read += 1
            if not self._read % _PROGRESS_EVERY:
                PROGRESS.info(f"Reading the repo's files, which is quick from the second time on: {self._read} scans.")
            if is_pointer:
                of_pointers[tree.entries[path]] = text
                self.has_met_pointer = True
            else:
                self._known(name)[tree.entries[path]] = text
                self._grown[name] = tree
        self._seconds[name] += time.perf_counter() - began
        return of_pointers

    def save(self) -> None:
        """Keep each scanner's new findings, unless they are quicker to find again. Drop those of files long gone."""
        while self._grown:
            name, tree = self._grown.popitem()
            kept = self._known(name)
            if self._seconds[name] < len(kept) * _SECONDS_TO_SAVE_ONE:
                continue
            if len(kept) > 3 * len(tree.entries):
                kept = {entry: kept[entry] for entry in tree.entries.values() if entry in kept}
            self.write(name, kept)
            del self._seconds[name]

    def write(self, name: str, value: Mapping[str, object]) -> None:
        """Keep a value for later runs in this checkout."""
        with suppress(OSError):  # only speed depends on it
            write_atomic(self._file(name), zlib.compress(json.dumps(value).encode(), 0))  # only for the checksum

    def load(self, name: str) -> dict[str, Any]:
        """Return the value that was last written under this name. One that is lost or damaged is empty."""
        value = {}
        with suppress(OSError, zlib.error):
            stored = self._file(name).read_bytes()
            value = json.loads(zlib.decompress(stored, bufsize=len(stored)))
        return value

    def _file(self, name: str) -> Path:
        return self._folder / hashlib.sha256(os.fsencode(f"{self._root}\0{name}")).hexdigest()


def lines_of(text: str) -> list[str]:
    """Return the lines that a scanner gave for one file, from their text."""
    return text.split("\n") if text else []


def _scanned(tree: Tree, scanner: Scanner, paths: Sequence[str]) -> Iterator[tuple[str, str, bool]]:
    """Yield each path with the scanner's lines, and with whether the file is only a pointer to Git LFS."""
    return ((path, "\n".join(scanner(content)), is_lfs_pointer(content)) for path, content in read_all(tree, paths))


@cache
def _identity(scanner: Scanner) -> str:
    """Name a scanner by its code: that of its module, and of npuci's modules whose functions that one imports."""
    modules = closure([scanner.__module__], _imported)
    return f"{scanner.__module__}.{scanner.__name__}.{__version__}.{sum(map(_checksum, modules))}"


@cache
def _imported(module: str) -> list[str]:
    values = (value for value in vars(sys.modules[module]).values() if isinstance(value, ModuleType | FunctionType))
    names = {value.__name__ if isinstance(value, ModuleType) else str(value.__module__) for value in values}
    return [name for name in names if name.startswith(("npuci.", "npuemu.")) and not name.startswith(f"{module}.")]


@cache
def _checksum(module: str) -> int:
    return zlib.crc32(Path(str(sys.modules[module].__file__)).read_bytes())
