"""Follows the edges of any graph."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Generic, TypeVar

Node = TypeVar("Node")
_EDGES_OF_A_HUB = 50  # such as an `__init__.py` that imports every op
_HUBS_KEPT = 64


def closure(roots: Iterable[Node], after: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """Return the roots and all that they lead to, however indirectly."""
    reached = frontier = set(roots)
    while frontier := {found for node in frontier for found in after(node)} - reached:
        reached |= frontier
    return reached


class Closures(Generic[Node]):
    """Finds one closure after another. What lies behind a node with many edges is walked only once."""

    def __init__(self, after: Callable[[Node], Collection[Node]], prepare: Callable[[set[Node]], object]) -> None:
        """`prepare` is given each batch of nodes before `after` is asked about them."""
        self._after = after
        self._prepare = prepare
        self._behind = lru_cache(_HUBS_KEPT)(lambda hub: self._walk({hub}, most_edges=math.inf))

    def of(self, roots: Iterable[Node]) -> set[Node]:
        """Return the roots and all that they lead to, however indirectly."""
        return self._walk(set(roots), most_edges=_EDGES_OF_A_HUB)

    def _walk(self, frontier: set[Node], most_edges: float) -> set[Node]:
        reached: set[Node] = set()
        while frontier:
            self._prepare(frontier)
            found: set[Node] = set()
            for node in frontier:
                if node in reached:
                    continue
                if len(edges := self._after(node)) > most_edges:
                    reached |= self._behind(node)
                else:
                    reached.add(node)
                    found.update(edges)
            frontier = found - reached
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
                    reached[found] = joined(reached[found], mark)
    return reached


def joined(known: int, mark: int) -> int:
    """Return the bits of both. Most nodes get only one mark, and share it, since it may be thousands of bits long."""
    return known | mark if known and known is not mark else mark


def marked(nodes: Sequence[Node], mark: int) -> list[Node]:
    """Return the nodes at the positions of the mark's bits."""
    found = []
    while mark:
        found.append(nodes[(mark & -mark).bit_length() - 1])
        mark &= mark - 1
    return found


def inverted(uses: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """Return the users of each file, in order, given the files that each one uses."""
    users = defaultdict(list)
    for user in sorted(uses):
        for file in uses[user]:
            users[file].append(user)
    return users
