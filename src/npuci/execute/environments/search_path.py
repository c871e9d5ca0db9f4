"""Lists the programs that a PATH leads to."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

_SHEBANG = re.compile(rb"#!.*(\n'''exec' .*)?")  # for a long path, pip names the interpreter in a second line
_LARGEST_SCRIPT = 16 << 10  # bytes; those that pip writes have a few hundred


class Program(NamedTuple):
    """Describes one file in a folder of PATH."""

    path: str
    size: int
    shebang: bytes  # the line that names its interpreter, if it is a small script


class SearchPath:
    """Answers for one value of PATH. Its folders are listed only once."""

    def __init__(self, text: str) -> None:
        self._text = text

    def which(self, name: str) -> str | None:
        """Return the path of the program that a shell would start."""
        return shutil.which(name, path=self._text)

    def with_folder(self, folder: str, *, before: str) -> SearchPath:
        """Return this path with one more folder, if it has the one that should follow that."""
        if before not in (folders := self._text.split(os.pathsep)):
            return self
        folders.insert(folders.index(before), folder)
        return SearchPath(os.pathsep.join(folders))

    @cached_property
    def programs(self) -> dict[str, Program]:
        """Return the first file of each name."""
        first: dict[str, os.DirEntry[str]] = {}
        for folder in reversed(self._text.split(os.pathsep)):
            with suppress(OSError), os.scandir(folder) as entries:
                first |= {entry.name: entry for entry in entries if entry.is_file()}
        return {name: Program(entry.path, entry.stat().st_size, _shebang(entry)) for name, entry in first.items()}


def _shebang(program: os.DirEntry[str]) -> bytes:
    if program.stat().st_size < _LARGEST_SCRIPT:
        with suppress(OSError), open(program, "rb", buffering=0) as stream:  # noqa: PTH123 - a Path costs as much
            found = _SHEBANG.match(stream.read(1024))
            return found[0] if found else b""
    return b""
