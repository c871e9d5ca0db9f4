"""Hashes npuci's own code for the cache keys, so that no pass of a more lenient npuci is reused."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

import npuci

# These only show results or start runs.
_NOT_IN_A_STEP = {"doctor", "forge", "nightly", "report", "scaffold", "server", "tasks", "__pycache__"}


def _digest(*packages: Path) -> str:
    digest = hashlib.sha256()
    for package in packages:
        for folder, subfolders, names in os.walk(package):
            subfolders[:] = sorted(set(subfolders) - _NOT_IN_A_STEP)
            for name in sorted(names):
                digest.update(f"{name}\0".encode() + Path(folder, name).read_bytes())
    return digest.hexdigest()


_PACKAGE = Path(npuci.__file__).parent
CODE = _digest(_PACKAGE, _PACKAGE.with_name("npuci_pytest"))  # now, since a runner outlives an upgrade of its files
