"""The tables of the history file, and the steps that bring an older file up to date."""

from __future__ import annotations

from npuci.history.format1 import convert
from npuci.sqlite import Database, Migration

APPLICATION_ID = int.from_bytes(b"NPCI")

_FORMAT_1 = """
    CREATE TABLE runs (id TEXT PRIMARY KEY, started REAL NOT NULL, info TEXT NOT NULL, outcome TEXT NOT NULL);
    CREATE INDEX runs_by_time ON runs (started);
    CREATE TABLE layouts (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, names TEXT NOT NULL);
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        run TEXT NOT NULL REFERENCES runs,
        op TEXT NOT NULL,
        target TEXT NOT NULL,
        emulated INTEGER NOT NULL,
        started REAL NOT NULL,
        lane INTEGER NOT NULL,
        status TEXT NOT NULL,
        ok INTEGER NOT NULL,
        flaky INTEGER NOT NULL,
        setup TEXT NOT NULL,
        layout INTEGER REFERENCES layouts,
        points BLOB,
        UNIQUE (run, op, target, emulated)
    );
    CREATE INDEX jobs_by_cell ON jobs (op, target, emulated, started, lane, status);
    CREATE TABLE details (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, brief TEXT NOT NULL, body BLOB);
    CREATE TABLE properties (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, body BLOB NOT NULL);
    CREATE TABLE cells (
        op TEXT NOT NULL,
        target TEXT NOT NULL,
        emulated INTEGER NOT NULL,
        latest INTEGER,
        main INTEGER,
        PRIMARY KEY (op, target, emulated)
    ) WITHOUT ROWID;
    CREATE TABLE hints (
        op TEXT NOT NULL,
        target TEXT NOT NULL,
        failed INTEGER NOT NULL,
        build_seconds REAL,
        test_seconds REAL,
        on_card INTEGER,
        PRIMARY KEY (op, target)
    ) WITHOUT ROWID;
    CREATE TABLE newest (name TEXT PRIMARY KEY, started REAL NOT NULL, value TEXT NOT NULL)
"""

# Format 2 keeps `runs`, `layouts`, `jobs` and `hints`, and has these in place of the others.
_ADDED_IN_2 = """
    ALTER TABLE runs ADD COLUMN ending TEXT;
    CREATE TABLE tests (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, body BLOB NOT NULL);
    CREATE TABLE results (
        job INTEGER PRIMARY KEY REFERENCES jobs,
        outcomes INTEGER NOT NULL REFERENCES tests,  -- without measurements, and kept for good
        measured INTEGER REFERENCES tests,  -- with them, and kept for a job's last few results
        synopsis TEXT NOT NULL,
        failed_tests TEXT NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX results_by_outcomes ON results (outcomes);
    CREATE INDEX results_by_measured ON results (measured) WHERE measured IS NOT NULL;
    CREATE TABLE heads (
        op TEXT NOT NULL,
        target TEXT NOT NULL,
        emulated INTEGER NOT NULL,
        latest INTEGER,
        main INTEGER,
        nightly INTEGER,
        PRIMARY KEY (op, target, emulated)
    ) WITHOUT ROWID;
    CREATE TABLE last_in_checkout (
        checkout TEXT NOT NULL,
        op TEXT NOT NULL,
        target TEXT NOT NULL,
        started REAL NOT NULL,
        job INTEGER NOT NULL,
        PRIMARY KEY (checkout, op, target)
    ) WITHOUT ROWID;
    CREATE TABLE attempts (
        run TEXT NOT NULL,
        step TEXT NOT NULL,
        op TEXT NOT NULL,
        target TEXT NOT NULL,
        runner TEXT NOT NULL,
        start REAL NOT NULL,
        end REAL NOT NULL,
        status TEXT NOT NULL,
        on_card INTEGER NOT NULL,
        card TEXT NOT NULL,
        PRIMARY KEY (run, step, op, target, runner, start)
    ) WITHOUT ROWID;
    CREATE TABLE matrices (lane INTEGER PRIMARY KEY, started REAL NOT NULL, cells TEXT NOT NULL)
"""
_DROPPED_IN_2 = """
    DROP TABLE details;
    DROP TABLE properties;
    DROP TABLE cells;
    DROP TABLE newest;
    ALTER TABLE runs RENAME COLUMN outcome TO kind
"""


def _to_format_2(database: Database) -> None:
    database.execute_script(_ADDED_IN_2)
    convert(database)
    database.execute_script(_DROPPED_IN_2)
    database.execute("UPDATE runs SET kind = json_extract(info, '$.kind')")


# A file's version is the number of these that it has been through. Add steps; never change what a released one makes.
MIGRATIONS: tuple[Migration, ...] = (_FORMAT_1, _to_format_2)
