"""Tells the user which of npuci's extras to install, before an import of one of its packages would fail."""

from __future__ import annotations

from importlib.util import find_spec

from npuci.errors import UsageError

_EXTRAS = {  # what needs each, and its modules
    "kubernetes": ("A pool on a cluster", "lightkube httpx2 wsproto"),
    "pools": ("Using a hub", "temporalio cryptography"),
    "server": (
        "The server",
        "starlette uvicorn cronsim authlib itsdangerous prometheus_client python_multipart sse_starlette",
    ),
}


def require_extra(extra: str) -> None:
    user, modules = _EXTRAS[extra]
    if missing := [name for name in modules.split() if find_spec(name) is None]:
        raise UsageError(f"{user} needs {', '.join(missing)}. Install npuci with its '{extra}' extra.")
