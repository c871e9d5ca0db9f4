"""Hashes npuci's own code for the cache keys, so that nothing is reused that a more lenient npuci has concluded."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

# These only show results or start runs.
_NOT_IN_A_STEP = {"doctor", "forge", "nightly", "report", "scaffold", "server", "tasks", "__pycache__"}


def _files_of(package: Path) -> Iterator[str]:
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = sorted(set(subfolders) - _NOT_IN_A_STEP)
        yield from (f"{folder}/{name}" for name in sorted(names))


def _digest(*files: str) -> str:
    digest = hashlib.sha256()
    for file in files:
        with open(file, "rb", buffering=0) as stream:  # noqa: PTH123 - a Path costs as much as the read
            digest.update(f"{file.rpartition('/')[2]}\0".encode() + stream.read())
    return digest.hexdigest()


_SOURCE = Path(__file__).parents[1]
# It is taken now, since a runner outlives an upgrade of its files. The kinds read CMake files as the emulator does.
CODE = _digest(*_files_of(_SOURCE / "npuci"), *_files_of(_SOURCE / "npuci_pytest"), f"{_SOURCE}/npuemu/cmake.py")
