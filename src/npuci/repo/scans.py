"""Remembers what was read out of files, by their content, so that a warm plan opens only the files that changed."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from npuci.files import write_atomic
from npuci.repo.contents import is_lfs_pointer, read_all
from npuci.repo.tree import Tree

Scanner = Callable[[bytes], Sequence[str]]
PROGRESS = logging.getLogger("npuci.progress")
_PROGRESS_EVERY = 2500  # scans


class Scans:
    """Scans files, and remembers each scanner's findings between runs."""

    def __init__(self, folder: Path, root: Path) -> None:
        self._path = folder / hashlib.sha256(os.fsencode(root)).hexdigest()
        self._known: dict[str, dict[str, str]] = {}  # scanner -> git id -> its findings, one a line
        self._used: dict[str, set[str]] = {}
        self._grown = False
        self._read = 0
        with suppress(OSError, zlib.error):
            self._known = json.loads(zlib.decompress(self._path.read_bytes()))

    def scan(self, tree: Tree, paths: Iterable[str], scanner: Scanner, name: str = "") -> dict[str, list[str]]:
        """Apply a scanner, which returns lines of text, to each file. One that is no module's function needs a name."""
        name = name or _identity(scanner)
        known = self._known.setdefault(name, {})
        ids = tree.ids(paths)
        self._used.setdefault(name, set()).update(ids.values())
        found = {path: known[blob] for path, blob in ids.items() if blob in known}
        for path, content in read_all(tree, [path for path in ids if path not in found]):
            found[path] = "\n".join(scanner(content))
            self._read += 1
            if not self._read % _PROGRESS_EVERY:
                PROGRESS.info(f"Reading the repo's files, which is quick from the second time on: {self._read} scans.")
            if not is_lfs_pointer(content):  # which has the same id as the content that it stands for
                known[ids[path]] = found[path]
                self._grown = True
        return {path: lines.split("\n") if lines else [] for path, lines in found.items()}

    def containing(self, tree: Tree, paths: Iterable[str], expression: bytes) -> set[str]:
        """Return those of the files in which a regular expression finds a match."""
        found = self.scan(tree, paths, lambda text: ["found"] if re.search(expression, text) else [], repr(expression))
        return set(filter(found.get, found))

    def save(self) -> None:
        if not self._grown:
            return
        kept = self._known
        mostly_stale = sum(map(len, kept.values())) > 3 * sum(map(len, self._used.values()))
        if mostly_stale:
            kept = {
                name: {blob: lines for blob, lines in self._known[name].items() if blob in used}
                for name, used in self._used.items()
            }
        with suppress(OSError):  # only speed depends on it
            write_atomic(self._path, zlib.compress(json.dumps(kept).encode(), 1))
        self._grown = False


@cache
def _identity(scanner: Scanner) -> str:
    source = Path(str(sys.modules[scanner.__module__].__file__)).read_bytes()
    return f"{scanner.__module__}.{scanner.__name__}.{zlib.crc32(source)}"
