"""Follows the edges of any graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

Node = TypeVar("Node")


def closure(roots: Iterable[Node], after: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """Return the roots and all that they lead to, however indirectly."""
    reached = frontier = set(roots)
    while frontier := {found for node in frontier for found in after(node)} - reached:
        reached |= frontier
    return reached


def spread(marks: Mapping[Node, int], after: Callable[[Node], Collection[Node]]) -> dict[Node, int]:
    """Find many closures in one walk. Each bit of a node's mark goes to all that the node leads to."""
    edges: dict[Node, Collection[Node]] = {}
    order: list[Node] = []  # a node comes after those that it leads to, but for circles
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(marks))]
    while stack:
        for node in stack[-1][1]:
            if node not in edges:
                edges[node] = after(node)
                stack.append((node, iter(edges[node])))
                break
        else:
            if (done := stack.pop()[0]) is not None:
                order.append(done)
    reached = dict.fromkeys(reversed(order), 0) | dict(marks)
    passed_on: dict[Node, int] = {}
    while passed_on != reached:
        for node, mark in reached.items():
            if passed_on.get(node) != mark:
                passed_on[node] = mark
                for found in edges[node]:
                    reached[found] |= mark
    return reached


def marked(nodes: Sequence[Node], mark: int) -> list[Node]:
    """Return the nodes at the positions of the mark's bits."""
    found = []
    while mark:
        found.append(nodes[(mark & -mark).bit_length() - 1])
        mark &= mark - 1
    return found
