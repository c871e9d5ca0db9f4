"""Keeps npuci to the chips that it was given itself, by a person's shell or by a cluster."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from npuci.execute.cards.inventory import Card

_LOGICAL, _PHYSICAL = "ASCEND_RT_VISIBLE_DEVICES", "ASCEND_VISIBLE_DEVICES"


def within_share(card: Card) -> Card:
    """Return the card with only the chips that npuci may use, which may be none."""
    chips = card.chips
    if (logical := os.environ.get(_LOGICAL)) is not None:
        given = re.split(r"[^\d,]|,,", logical)[0].split(",")  # CANN stops at the first space or bad id
        chips = tuple(chip for chip in chips if str(chip.logical_id) in given)
    # Empty or `void`, it only keeps Ascend's container runtime from adding to the nodes that were mapped by hand.
    if (physical := os.environ.get(_PHYSICAL, "")) not in ("", "void"):
        chips = tuple(chip for chip in chips if any(chip.physical_id in span for span in _ranges(physical)))
    return replace(card, chips=chips)


def describe_share() -> str:
    """Return a sentence that names the variables which limit npuci, or ""."""
    limits = [f"{name}={os.environ[name]!r}" for name in (_LOGICAL, _PHYSICAL) if name in os.environ]
    return f" npuci keeps to its own {' and '.join(limits)}." if limits else ""


def _ranges(text: str) -> list[range]:
    """Read ids as the container runtime and the device plugin write them: `0,2`, `4-7` or `Ascend910-3`."""
    found = (re.fullmatch(r"(?:[A-Za-z]\w*-)?(\d+)(?:-(\d+))?", word.strip()) for word in text.split(","))
    return [range(int(one[1]), int(one[2] or one[1]) + 1) for one in found if one]
