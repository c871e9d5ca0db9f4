"""The server's SQLite file: its tables, its version and its transactions."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from npuci.errors import InfrastructureError
from npuci.sqlite import transaction

# The file's version is the number of these that it has been through. Add steps; never edit one that was released.
MIGRATIONS = (
    """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        repo TEXT NOT NULL,
        event TEXT NOT NULL,
        branch TEXT NOT NULL,
        pr INTEGER,
        commit_id TEXT NOT NULL,
        state TEXT NOT NULL,
        verdict TEXT,
        report TEXT NOT NULL,
        finished REAL,
        size INTEGER,  -- of its logs and artifacts; NULL where the server has none to delete
        record BLOB NOT NULL
    );
    CREATE INDEX runs_by_repo ON runs (repo);
    CREATE INDEX runs_by_branch ON runs (branch);
    CREATE INDEX runs_by_pr ON runs (pr);
    CREATE INDEX runs_by_commit ON runs (commit_id);
    CREATE INDEX runs_by_state ON runs (state);
    CREATE INDEX runs_by_report ON runs (report);
    CREATE INDEX runs_by_end ON runs (finished);
    CREATE INDEX runs_with_files ON runs (finished, size) WHERE size IS NOT NULL;
    CREATE TABLE jobs (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        op TEXT NOT NULL,
        target TEXT NOT NULL,
        state TEXT NOT NULL,
        record BLOB NOT NULL,
        PRIMARY KEY (run, op, target)
    );
    CREATE TABLE hints (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        repo TEXT NOT NULL,
        pr INTEGER NOT NULL,
        UNIQUE (repo, pr)
    );
    CREATE TABLE memory (repo TEXT NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (repo, name));
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        run INTEGER NOT NULL UNIQUE REFERENCES runs ON DELETE CASCADE,
        post BLOB
    );
    CREATE TABLE checks (
        repo TEXT NOT NULL,
        commit_id TEXT NOT NULL,
        name TEXT NOT NULL,
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        record BLOB NOT NULL,
        PRIMARY KEY (repo, commit_id, name)
    );
    CREATE INDEX checks_by_run ON checks (run);
    """,
)


class Database:
    """One connection, which any thread may use. What is committed survives a kill of the process."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.RLock()
        try:
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON"
            )
            self._migrate(path)
        except sqlite3.Error as error:
            raise InfrastructureError(
                f"{path} cannot be used ({error}). Check its permissions and the disk's space, or restore a backup."
            ) from None

    def close(self) -> None:
        self._connection.close()

    def query(self, statement: str, *values: object) -> list[Any]:
        """Run one statement, and give its rows."""
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make all of the writes inside it, or none. It may be nested, and must not hold an `await`."""
        with self._lock, transaction(self._connection):
            yield

    def _migrate(self, path: Path) -> None:
        ((version,),) = self.query("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise InfrastructureError(f"{path} was written by a newer npuci. Upgrade, or restore an earlier backup.")
        for number, migration in enumerate(MIGRATIONS[version:], version + 1):
            self._connection.executescript(f"BEGIN; {migration}; PRAGMA user_version = {number}; COMMIT")


def copy_database(source: Path, target: Path) -> None:
    """Copy any SQLite file as it is at one moment, while another process may be writing to it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(source, timeout=300)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
