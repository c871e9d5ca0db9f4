"""Ends the steps of a session from outside it."""

from __future__ import annotations

from pathlib import Path

from npuci.execute.environments.marks import kill_marked

HAS_CONTAINERS = "has-containers"  # a file in the session's folder; without it, Docker is not asked


def stop_steps(session: Path) -> None:
    """End the session's processes and containers. Raises InfrastructureError if they may not be gone."""
    kill_marked(f"{session.name}/")
    if (session / HAS_CONTAINERS).exists():
        from npuci.execute.environments.containers.daemon import connect

        connect().remove_session(session.name)
