"""Defines the tables of the server's SQLite file, and opens it."""

from __future__ import annotations

from pathlib import Path

from npuci.sqlite import Database, Migration

# The file's version is the number of these that it has been through. Add steps; never edit one that was released.
MIGRATIONS: tuple[Migration, ...] = (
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
    # Verdicts come from evidence. There is none yet, so each watched branch is seen anew and gets its full matrix, and
    # each open pull request, which was tested without its base, counts as tested on a commit that does not exist.
    """
    CREATE TABLE candidates (
        repo TEXT NOT NULL,
        name TEXT NOT NULL,
        commit_id TEXT NOT NULL,
        record BLOB NOT NULL,
        PRIMARY KEY (repo, name)
    );
    CREATE TABLE evidence (
        repo TEXT NOT NULL,
        inputs TEXT NOT NULL,
        op TEXT NOT NULL,
        target TEXT NOT NULL,
        owner INTEGER NOT NULL,  -- the pull request for which alone it holds, or 0
        on_cards INTEGER NOT NULL,
        record BLOB NOT NULL,
        UNIQUE (repo, inputs, op, target, owner)
    );
    CREATE INDEX passes_on_cards ON evidence (repo, target) WHERE on_cards;
    DELETE FROM memory WHERE name LIKE 'head/%' OR name LIKE 'tested/%';
    INSERT INTO memory SELECT repo, 'offer/' || substr(name, 6), json_set(CAST(value AS TEXT), '$.onto', 'unknown/')
        FROM memory WHERE name LIKE 'pull/%' AND json_extract(CAST(value AS TEXT), '$.wanted');
    UPDATE runs SET record = json_set(
        CAST(record AS TEXT), '$.checks',
        json((SELECT json_extract(CAST(post AS TEXT), '$.checks') FROM outbox WHERE run = runs.id))
    ) WHERE state = 'finished' AND id IN (SELECT run FROM outbox WHERE post IS NOT NULL);
    DELETE FROM outbox WHERE run IN (SELECT id FROM runs WHERE event = 'manual');
    UPDATE outbox SET post = NULL;
    INSERT INTO memory SELECT runs.repo, 'labels/' || pr, json_group_array(DISTINCT name || '-' || word.value)
        FROM checks JOIN runs ON runs.id = run, json_each('["passed", "error", "failed", "running"]') AS word
        WHERE pr AND name NOT LIKE '%/%' GROUP BY runs.repo, pr;
    DROP TABLE checks;
    """,
    """
    CREATE TABLE needs (
        repo TEXT NOT NULL,
        inputs TEXT NOT NULL,
        candidate TEXT NOT NULL,
        PRIMARY KEY (repo, inputs, candidate)
    ) WITHOUT ROWID;
    CREATE INDEX needs_by_candidate ON needs (repo, candidate);
    INSERT OR IGNORE INTO needs SELECT repo, atom, name FROM candidates, json_tree(CAST(record AS TEXT))
        WHERE key = 'inputs';
    ALTER TABLE evidence ADD COLUMN added REAL NOT NULL DEFAULT 0;
    UPDATE evidence SET added = strftime('%s', 'now');
    CREATE INDEX evidence_by_age ON evidence (added);
    """,
)


def open_database(path: Path) -> Database:
    """Open the file, making or upgrading it as needed. What is committed survives a kill of the process."""
    database = Database(path, "restore an earlier backup")
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = NORMAL")
    database.migrate(MIGRATIONS)
    return database
