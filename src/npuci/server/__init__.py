"""Watches repos, queues their runs, and serves pages and an API. Importing this module loads no web framework."""

from __future__ import annotations

from importlib.util import find_spec

from npuci.errors import UsageError

_MODULES = (
    *("starlette", "uvicorn", "cronsim", "authlib"),
    *("itsdangerous", "prometheus_client", "python_multipart", "sse_starlette"),
)


def require_extra() -> None:
    if missing := [name for name in _MODULES if find_spec(name) is None]:
        raise UsageError(f"The server needs {', '.join(missing)}. Install npuci with its 'server' extra.")
