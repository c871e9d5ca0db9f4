"""Reads the hub's credentials that this process was given."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from npuci.errors import UsageError
from npuci.extras import require_extra
from npuci.hub import VARIABLE

if TYPE_CHECKING:
    from npuci.hub.credentials import Credentials


def hub_credentials() -> Credentials | None:
    """Read the file that NPUCI_HUB names, if it is set.

    `-` means standard input, so that the file can be one that this user, and so its jobs, cannot read.
    """
    named = os.environ.get(VARIABLE)
    if not named:
        return None
    require_extra("pools")
    from npuci.hub.credentials import MAX_BYTES, parse_credentials, read_credentials

    if named == "-":
        return parse_credentials(sys.stdin.read(MAX_BYTES), f"{VARIABLE}=-")
    return read_credentials(Path(named).expanduser(), name=f"{VARIABLE}={named}")


def required_hub_credentials() -> Credentials:
    """Read the credentials for a task that is of no use without a hub."""
    if credentials := hub_credentials():
        return credentials
    raise UsageError(f"{VARIABLE} is not set. Set it to the file that `npuci hub.enroll` wrote for this host.")
