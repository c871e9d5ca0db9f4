"""Stores what the server remembers of a repo between looks at it, and the webhooks that it has not acted on."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import TypeVar

from npuci.serialise import dump, load
from npuci.sqlite import Database

T = TypeVar("T")


@dataclass(frozen=True)
class Memory:
    """Stores one repo's typed values by name."""

    database: Database
    repo: str

    def get(self, name: str, kind: type[T]) -> T | None:
        rows = self.database.execute("SELECT value FROM memory WHERE repo = ? AND name = ?", self.repo, name)
        return load(kind, rows[0][0]) if rows else None

    def below(self, prefix: str, kind: type[T]) -> dict[str, T]:
        """Return the values whose names start with `prefix`, by the rest of their names."""
        query = "SELECT name, value FROM memory WHERE repo = ? AND name >= ? AND name < ? ORDER BY name"
        rows = self.database.execute(query, self.repo, prefix, f"{prefix}\U0010ffff")
        return {name.removeprefix(prefix): load(kind, value) for name, value in rows}

    def put(self, name: str, value: object) -> None:
        self.database.execute("INSERT OR REPLACE INTO memory VALUES (?, ?, ?)", self.repo, name, dump(value))

    def drop(self, name: str) -> None:
        self.database.execute("DELETE FROM memory WHERE repo = ? AND name = ?", self.repo, name)


@dataclass(frozen=True)
class Delivery:
    """Says that a webhook or a poll has seen something that may have changed."""

    id: int
    pr: int  # 0 stands for the branches


@dataclass(frozen=True)
class SeenPull:
    """Describes a pull request as it was at the last look."""

    head: str = ""
    base: str = ""
    wanted: bool = False  # it is open, and no draft that is left alone
    comments: tuple[str, ...] = ()  # the ids of those whose commands have been dealt with
    labels: tuple[str, ...] = ()


class Deliveries:
    """Keeps each delivery from before its webhook is answered until the repo has been looked at."""

    def __init__(self, database: Database, repo: str) -> None:
        self.about_branches = asyncio.Event()  # each is set when such a hint arrives
        self.about_pulls = asyncio.Event()
        self._database = database
        self._repo = repo

    def add(self, pr: int) -> None:
        """A repeat takes the earlier one's place under a new id, so that a look which has begun does not settle it."""
        self._database.execute("INSERT OR REPLACE INTO hints (repo, pr) VALUES (?, ?)", self._repo, pr)
        (self.about_pulls if pr else self.about_branches).set()

    def waiting(self, *, pulls: bool) -> list[Delivery]:
        query = "SELECT id, pr FROM hints WHERE repo = ? AND (pr > 0) = ? ORDER BY id"
        return [Delivery(*row) for row in self._database.execute(query, self._repo, pulls)]

    def settle(self, hint: Delivery) -> None:
        self._database.execute("DELETE FROM hints WHERE id = ?", hint.id)
