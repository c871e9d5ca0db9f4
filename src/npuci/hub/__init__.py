"""Runs steps on pools of hardware, through a hub. Importing this module loads no part of Temporal."""

from __future__ import annotations

from importlib.util import find_spec

from npuci.errors import UsageError

VARIABLE = "NPUCI_HUB"


def require_extra() -> None:
    if missing := [name for name in ("temporalio", "cryptography") if find_spec(name) is None]:
        raise UsageError(f"Using a hub needs {' and '.join(missing)}. Install npuci with its 'pools' extra.")
