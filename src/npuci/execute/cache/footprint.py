"""Records what a step could use outside its workspace, and checks that before the step's pass is reused."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from npuci.execute.cache.stamps import Stamps
from npuci.execute.cache.store import Store
from npuci.execute.environments.reach import HostReach


@dataclass
class Footprint:
    """Collects the paths within a step's reach, each as it was before the first command that could use it."""

    stamps: dict[str, str] = field(default_factory=dict)  # by glob
    reaches: dict[Path, HostReach] = field(default_factory=dict)  # by workspace, whose files are searched only once

    def add(self, patterns: Iterable[str], stamps: Stamps) -> None:
        self.stamps |= {pattern: stamps.stamp(pattern) for pattern in patterns if pattern not in self.stamps}

    def save(self, store: Store) -> str:
        """Store it as a blob, which all steps with the same reach share, and return the digest."""
        return store.put(json.dumps(self.stamps, sort_keys=True).encode())


@lru_cache(maxsize=256)  # a run checks each footprint once, for all its jobs
def footprint_holds(digest: str, store: Store, session: Path) -> bool:
    """Return whether a step would meet the same files now. Raises ValueError if the blob is no footprint."""
    footprint = json.loads(store.get(digest))
    if not isinstance(footprint, dict):
        raise ValueError(f"The blob {digest[:12]} is not a footprint.")
    stamps = Stamps.of_session(session)
    return all(stamps.stamp(pattern) == known for pattern, known in footprint.items())
