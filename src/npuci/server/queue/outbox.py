"""The commits of which the forge has yet to be told. What it is told is worked out when that is sent."""

from __future__ import annotations

from dataclasses import dataclass

from npuci.sqlite import Database

_OF_REPO = "FROM outbox CROSS JOIN runs ON runs.id = run WHERE repo = ?"


@dataclass(frozen=True)
class Outbox:
    """Keeps one letter for each run, until the forge is up to date. A later letter gets a new id."""

    database: Database

    def put(self, run_id: int) -> None:
        self.database.execute("INSERT OR REPLACE INTO outbox (run) VALUES (?)", run_id)

    def letters(self, repo: str) -> list[int]:
        """The ids of the repo's letters, oldest first."""
        return [letter for (letter,) in self.database.execute(f"SELECT outbox.id {_OF_REPO} ORDER BY outbox.id", repo)]

    def run_of(self, letter: int) -> int:
        """The letter's run. It is 0 if a later letter has taken its place, or the run is forgotten."""
        return int(self.database.value("SELECT run FROM outbox WHERE id = ?", letter) or 0)

    def holds(self, repo: str, commit: str) -> bool:
        return bool(self.database.value(f"SELECT 1 {_OF_REPO} AND commit_id = ?", repo, commit))

    def remove(self, letter: int) -> None:
        self.database.execute("DELETE FROM outbox WHERE id = ?", letter)
