"""Remembers what was read out of files, by their content, so that a warm plan opens only the files that changed."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType, ModuleType

from npuci import __version__
from npuci.files import write_atomic
from npuci.repo.contents import is_lfs_pointer, read_all
from npuci.repo.forking import in_processes
from npuci.repo.tree import Tree
from npuci.repo.walks import closure

Scanner = Callable[[bytes], Sequence[str]]
PROGRESS = logging.getLogger("npuci.progress")
_PROGRESS_EVERY = 2500  # scans


class Scans:
    """Scans files, and remembers each scanner's findings between runs."""

    def __init__(self, folder: Path, root: Path) -> None:
        self._folder, self._root = folder, root
        self._known = cache(self._load)
        self._grown: dict[str, Tree] = {}  # by scanner: the last tree of which it read a file
        self._read = 0

    def scan(self, tree: Tree, paths: Iterable[str], scanner: Scanner, name: str = "") -> dict[str, list[str]]:
        """Apply a scanner, which returns lines of text, to each file. One that is no module's function needs a name."""
        if not (ids := tree.ids(paths)):
            return {}
        name = name or _identity(scanner)
        known = self._known(name)
        unread = {blob: path for path, blob in ids.items() if blob not in known}  # one of each set of copies
        of_pointers = {}  # to Git LFS, which have the same id as the content that they stand for
        for path, lines, is_pointer in in_processes(partial(_scanned, tree, scanner), list(unread.values())):
            self._read += 1
            if not self._read % _PROGRESS_EVERY:
                PROGRESS.info(f"Reading the repo's files, which is quick from the second time on: {self._read} scans.")
            if is_pointer:
                of_pointers[ids[path]] = lines
            else:
                known[ids[path]] = lines
                self._grown[name] = tree
        found = known | of_pointers if of_pointers else known
        return {path: lines.split("\n") if (lines := found[blob]) else [] for path, blob in ids.items()}

    def containing(self, tree: Tree, paths: Iterable[str], expression: bytes) -> set[str]:
        """Return those of the files in which a regular expression finds a match."""
        found = self.scan(tree, paths, lambda text: ["found"] if re.search(expression, text) else [], repr(expression))
        return set(filter(found.get, found))

    def save(self) -> None:
        """Keep the findings of each scanner that has new ones. Those of files that are long gone are dropped."""
        while self._grown:
            name, tree = self._grown.popitem()
            kept = self._known(name)
            if len(kept) > 3 * len(tree.entries):
                kept = {blob: kept[blob] for blob in tree.ids(tree.entries).values() if blob in kept}
            with suppress(OSError):  # only speed depends on it
                write_atomic(self._file(name), zlib.compress(json.dumps(kept).encode(), 0))  # only for the checksum

    def _load(self, name: str) -> dict[str, str]:
        """Return one scanner's findings, one a line, by the git id of the file."""
        known = {}
        with suppress(OSError, zlib.error):
            known = json.loads(zlib.decompress(self._file(name).read_bytes()))
        return known

    def _file(self, name: str) -> Path:
        return self._folder / hashlib.sha256(os.fsencode(f"{self._root}\0{name}")).hexdigest()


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
