"""Finds the folder that holds what CANN's op repos otherwise download, on the host that runs the step."""

from __future__ import annotations

import os
from pathlib import Path

from npuci.config.pool import Pool
from npuci.errors import InfrastructureError

VARIABLE = "NPUCI_THIRD_PARTY"  # read from the host, and set for each step


def folder(pool: Pool) -> Path | None:
    """Return the pool's folder, or else the one that the host's variable names."""
    named = pool.third_party or os.environ.get(VARIABLE)
    if not named:
        return None
    path = Path(named).expanduser().resolve()
    if not path.is_dir():
        setting = "the pool's 'third_party'" if pool.third_party else VARIABLE
        raise InfrastructureError(f"{named} is no folder on this host. Create it, or correct {setting}.")
    return path


def variables(pool: Pool) -> dict[str, str]:
    """Return the variable that tells a step of the folder. A container sees it at the same path."""
    path = folder(pool)
    return {VARIABLE: str(path)} if path else {}
