"""Follows the edges of any graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

Node = TypeVar("Node")


def closure(roots: Iterable[Node], after: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """Return the roots and all that they lead to, however indirectly."""
    reached = frontier = set(roots)
    while frontier := {found for node in frontier for found in after(node)} - reached:
        reached |= frontier
    return reached
