"""Tells when the server's disk is full, and keeps some space in reserve, with which it can still start and sweep."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress

from npuci.errors import InfrastructureError
from npuci.server.home import RESERVE_FILE, ServerHome

_LEAST_FREE = 100 << 20
_RESERVE = 8 << 20


def is_full(home: ServerHome) -> bool:
    """Say whether less than 100 MiB are free, or less than a twentieth of a smaller disk."""
    disk = shutil.disk_usage(home.folder)
    return disk.free < min(_LEAST_FREE, disk.total // 20)


def require_space(home: ServerHome) -> None:
    if is_full(home):
        raise InfrastructureError(
            f"The disk of {home.folder} is full. Old logs are deleted, and no run starts. "
            "Free some space, or lower 'keep.size' or NPUCI_CACHE_SIZE."
        )


def tend_reserve(home: ServerHome) -> None:
    """Give up the reserve if the disk is full, and take it again once there is plenty of room."""
    path, disk = home.folder / RESERVE_FILE, shutil.disk_usage(home.folder)
    with suppress(OSError):
        if is_full(home):
            path.unlink(missing_ok=True)
        elif not path.exists() and disk.free > 2 * min(_LEAST_FREE, disk.total // 20):
            with path.open("wb") as reserve:
                os.posix_fallocate(reserve.fileno(), 0, min(_RESERVE, disk.total // 40))
