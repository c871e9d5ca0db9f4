"""Records what a step could use outside its workspace, and checks that before the step's pass is reused."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from npuci.execute.cache.stamps import Matches, Stamps
from npuci.execute.cache.store import Store
from npuci.execute.environments.reach import HostReach

_UNKNOWN = "changed while the step ran"  # no digest equals it


class _Pending(NamedTuple):
    """Holds what is needed to finish the stamp of one glob."""

    stamps: Stamps
    matches: Matches
    used_from: int  # the time in ns at which the first command that could use it began

    def digest(self) -> str:
        stamp = self.stamps.stamp(self.matches, to_record=True)
        return stamp.digest if stamp.since <= self.used_from else _UNKNOWN


@dataclass
class Footprint:
    """Collects the paths within a step's reach, each as it was before the first command that could use it."""

    reaches: dict[Path, HostReach] = field(default_factory=dict)  # by workspace, whose files are searched only once
    _pending: dict[str, _Pending] = field(default_factory=dict)  # by glob

    def add(self, patterns: Iterable[str], stamps: Stamps, used_from: int | None = None) -> None:
        """Add what a command is about to use, or has used from that time on. Large folders are listed meanwhile."""
        new = {pattern: stamps.match(pattern) for pattern in patterns if pattern not in self._pending}
        for matches in new.values():
            stamps.list_small(matches)
        added = {pattern: _Pending(stamps, matches, used_from or time.time_ns()) for pattern, matches in new.items()}
        self._pending |= added
        if added:  # a run that fails does not wait for it
            threading.Thread(target=_digests, args=(added,), name="stamps", daemon=True).start()

    def save(self, store: Store) -> str:
        """Store it as a blob, which all steps with the same reach share, and return the digest."""
        return store.put(json.dumps(_digests(self._pending), sort_keys=True).encode())


def _digests(pending: Mapping[str, _Pending]) -> dict[str, str]:
    return {pattern: each.digest() for pattern, each in pending.items()}


@lru_cache(maxsize=256)  # a run checks each footprint once, for all its jobs
def footprint_holds(digest: str, store: Store, session: Path) -> bool:
    """Return whether a step would meet the same files now. Raises ValueError if the blob is no footprint."""
    footprint = json.loads(store.get(digest))
    if not isinstance(footprint, dict):
        raise ValueError(f"The blob {digest[:12]} is not a footprint.")
    stamps = Stamps.of_session(session)
    return all(stamps.stamp(stamps.match(pattern)).digest == known for pattern, known in footprint.items())
