"""Opens the files of earlier releases, which may hold keys that no longer exist."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

# By the end of the key's path: what holds in its place.
_RETIRED: dict[tuple[str | int, ...], str] = {
    ("cache_size",): "The cache is the host's, so NPUCI_CACHE_SIZE caps it",
    ("performance", "significance"): "Noise alone fails at most one job in 500",
    ("performance", "gate_emulated"): "The emulator's timings never fail a job",
    ("nightly", "max_bisects"): "A night bisects up to 20 failures",
    ("cards", "smi_timeout"): "npu-smi may take 30 s",
    ("cards", "probe_timeout"): "The probe may take 300 s",
}


def replacement_of(path: tuple[str | int, ...]) -> str:
    """Return what holds in place of the retired key at this path, or "" if there never was such a key."""
    return _RETIRED.get(path[-2:], "")


def without(data: Any, path: Sequence[str | int]) -> Any:
    """Return a copy of nested mappings that lacks the key at this path."""
    first, *rest = path
    if rest:
        return data | {first: without(data[first], rest)}
    return {key: value for key, value in data.items() if key != first}
