"""Reads why a namespace's quota refused a pod."""

from __future__ import annotations

import re
from decimal import Decimal

from lightkube.utils.quantity import parse_quantity


def exceeded_quota(refusal: str) -> str:
    """Return the quota's name and figures, or "" if the refusal has another cause."""
    return refusal.partition("exceeded quota: ")[2].partition(". ")[0]


def never_fits(quota: str, pods: int) -> bool:
    """Return whether that many pods like the refused one would exceed the quota even if nothing else used it."""
    limits = _amounts(quota, "limited")
    return any(asked * pods > limits[name] for name, asked in _amounts(quota, "requested").items() if name in limits)


def _amounts(quota: str, word: str) -> dict[str, Decimal]:
    listed = quota.partition(f", {word}: ")[2].partition(", ")[0]
    return {name: parse_quantity(amount) or Decimal() for name, amount in re.findall(r"([^,=]+)=([^,]+)", listed)}
