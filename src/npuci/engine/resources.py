"""What the runs of one process share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from npuci.engine.slots import Slots
from npuci.execute.cache.session import DEFAULT_CAP

if TYPE_CHECKING:
    from npuci.hub.credentials import Credentials


@dataclass(frozen=True)
class Resources:
    """This host's cache, its slots and its way to a hub. Runs that are given the same one take turns at its slots.

    So do runs that are given copies: `replace(resources, hub=guest)` serves a run that may not write cached results.
    """

    cache: Path
    cache_size: int = DEFAULT_CAP  # bytes
    hub: Credentials | None = None  # default: steps run on this host
    build_slots: int | None = None  # default: one for each CPU core
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # those that steps may ask for
    _slots: dict[tuple[str, int], Slots] = field(default_factory=dict, repr=False)

    def slots(self, name: str, count: int) -> Slots:
        """The slots that all runs use under this name and size."""
        return self._slots.setdefault((name, count), Slots(count))
