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
class Letter:
    """A run's entry in the outbox. A later one takes its place, under a new id."""

    id: int
    run: int


@dataclass(frozen=True)
class Outbox:
    """Keeps the letters until the forge has what they say."""

    database: Database

    def put(self, run_id: int, post: Post | None = None) -> None:
        self.database.execute("INSERT OR REPLACE INTO outbox (run, post) VALUES (?, ?)", run_id, post and dump(post))

    def letters(self, repo: str) -> list[Letter]:
        query = "SELECT outbox.id, run FROM outbox CROSS JOIN runs ON runs.id = run WHERE repo = ? ORDER BY outbox.id"
        return [Letter(*row) for row in self.database.execute(query, repo)]

    def holds(self, letter: Letter) -> bool:
        return bool(self.database.execute("SELECT 1 FROM outbox WHERE id = ?", letter.id))

    def post_of(self, run_id: int) -> Post | None:
        rows = self.database.execute("SELECT post FROM outbox WHERE run = ? AND post IS NOT NULL", run_id)
        return load(Post, rows[0][0]) if rows else None

    def remove(self, letter: Letter) -> None:
        self.database.execute("DELETE FROM outbox WHERE id = ?", letter.id)
