"""Opens the history file, and gives transactions that survive a kill or a second writer."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from npuci.errors import InfrastructureError
from npuci.sqlite import transaction

WAIT_SECONDS = 300


class Database:
    """A connection that any thread may use. Other connections, in this process or another, wait for its writes.

    A read holds no lock once it has returned, so a slow reader delays nobody.
    """

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self.path = path
        self._connection = connection
        self._lock = threading.RLock()

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Database]:
        """SQLite's default journal keeps history in one file, which a CI cache can copy and a network disk can hold."""
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(path, WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        except OSError as error:
            raise InfrastructureError(f"{path.parent}: cannot be made ({error.strerror}). Set NPUCI_HISTORY.") from None
        except sqlite3.Error as error:
            raise _unusable(path, error) from error
        with closing(connection):
            database = cls(connection, path)
            database.execute("PRAGMA foreign_keys = ON")
            yield database

    def execute(self, statement: str, *values: object) -> list[Any]:
        """Run one statement, and return all its rows."""
        with self._alone():
            return self._connection.execute(statement, values).fetchall()

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._alone():
            self._connection.executemany(statement, rows)

    def value(self, query: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.execute(query, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make all of the writes inside or none. One inside another is part of it."""
        with self._alone(), transaction(self._connection):
            yield

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                raise _unusable(self.path, error) from error


def _unusable(path: Path, error: sqlite3.Error) -> InfrastructureError:
    damaged = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
    remedy = "Restore a copy, or move it away to start anew" if damaged else "Check its permissions and disk space"
    return InfrastructureError(f"{path}: the history cannot be used ({error}). {remedy}.")
