"""What is still to be posted to the forge. A run enters the outbox whenever its state changes."""

from __future__ import annotations

from dataclasses import dataclass

from npuci.forge.checks import Check
from npuci.serialise import dump, load
from npuci.sqlite import Database


@dataclass(frozen=True)
class Post:
    """What a run that has been planned has to say. Without one, its state and its summary say it."""

    checks: tuple[Check, ...]
    comment: str = ""


@dataclass(frozen=True)
class Outbox:
    """Keeps one letter for each run, until the forge has what it says. A later letter gets a new id."""

    database: Database

    def put(self, run_id: int, post: Post | None = None) -> None:
        self.database.execute("INSERT OR REPLACE INTO outbox (run, post) VALUES (?, ?)", run_id, post and dump(post))

    def letters(self, repo: str) -> list[int]:
        """The ids of the repo's letters, oldest first."""
        query = "SELECT outbox.id FROM outbox CROSS JOIN runs ON runs.id = run WHERE repo = ? ORDER BY outbox.id"
        return [letter for (letter,) in self.database.execute(query, repo)]

    def read(self, letter: int) -> tuple[int, Post | None] | None:
        """The letter's run and post. None if a later letter has taken its place, or its run is forgotten."""
        rows = self.database.execute("SELECT run, post FROM outbox WHERE id = ?", letter)
        return next(((run, post and load(Post, post)) for run, post in rows), None)

    def remove(self, letter: int) -> None:
        self.database.execute("DELETE FROM outbox WHERE id = ?", letter)
