"""Opens a SQLite file, the history's or the server's, with transactions that survive a kill or a second writer."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from npuci.errors import InfrastructureError

WAIT_SECONDS = 300
OLDEST = (3, 25)  # the first version that renames a column


class Database:
    """A connection that any thread may use. Other connections, in this process or another, wait for its writes.

    A read holds no lock once it has returned, so a slow reader delays nobody. `elsewhere` ends the messages of errors:
    it tells the user how to do without this file.
    """

    def __init__(self, path: Path, elsewhere: str) -> None:
        if sqlite3.sqlite_version_info < OLDEST:
            raise InfrastructureError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and npuci needs {OLDEST[0]}.{OLDEST[1]} or later. "
                "Install npuci with a Python that brings its own, such as conda-forge's."
            )
        self.path = path
        self._elsewhere = elsewhere
        self._lock = threading.RLock()
        self._after_commit: list[Callable[[], None]] = []
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InfrastructureError(
                f"{path.parent}: cannot be made ({error.strerror}). Mend that, or {elsewhere}."
            ) from None
        with self._alone():
            self._connection = sqlite3.connect(path, WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        self.execute("PRAGMA foreign_keys = ON")

    def close(self) -> None:
        self._connection.close()

    def execute(self, statement: str, *values: object) -> list[Any]:
        """Run one statement, and return all its rows."""
        with self._alone():
            return self._connection.execute(statement, values).fetchall()

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._alone():
            self._connection.executemany(statement, rows)

    def execute_script(self, script: str) -> None:
        """Run statements inside the present transaction, which SQLite's own `executescript` would commit."""
        for statement in script.split(";\n"):
            self.execute(statement)

    def value(self, query: str, *values: object) -> Any:
        """Return the first column of the first row, or None."""
        rows = self.execute(query, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make all of the writes inside or none. One inside another is part of it. It must not hold an `await`."""
        with self._alone():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            due: list[Callable[[], None]] = []
            self._after_commit = due
            with self._connection:
                yield
            for work in due:
                work()

    def after_commit(self, work: Callable[[], None]) -> None:
        """Call `work` once what has been written so far is committed, and never if it is rolled back."""
        with self._lock:
            if self._connection.in_transaction:
                self._after_commit.append(work)
            else:
                work()

    def migrate(self, migrations: Sequence[Migration], application_id: int = 0) -> None:
        """Bring the file up to date, in one transaction. Its version is the number of migrations that it has had."""
        if self._version(len(migrations), application_id) == len(migrations):
            return
        with self.transaction():  # another process may have got here first
            for migration in migrations[self._version(len(migrations), application_id) :]:
                if isinstance(migration, str):
                    self.execute_script(migration)
                else:
                    migration(self)
            self.execute(f"PRAGMA application_id = {application_id}")
            self.execute(f"PRAGMA user_version = {len(migrations)}")

    def _version(self, newest: int, application_id: int) -> int:
        """Return the file's version, and refuse a file that is not this npuci's to change."""
        ((application, version, tables),) = self.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != application_id:
            raise InfrastructureError(f"{self.path}: another program's database. Move it, or {self._elsewhere}.")
        if version > newest:
            raise InfrastructureError(f"{self.path}: written by a newer npuci. Upgrade, or {self._elsewhere}.")
        return int(version)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                damaged = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
                remedy = (
                    "Restore a copy, or move it away to start anew"
                    if damaged
                    else "Check its permissions and disk space"
                )
                raise InfrastructureError(f"{self.path}: cannot be used ({error}). {remedy}.") from error


Migration = str | Callable[[Database], None]  # a script whose statements end their lines, or a function
