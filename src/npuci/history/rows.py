"""Turns results into the rows of the tables `results`, `tests`, `attempts` and `heads`, and back."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from npuci import serialise
from npuci.history.records import Lane, Series, StoredTests, Synopsis
from npuci.results.inputs import readable
from npuci.results.model import Gathered, JobResult, Status
from npuci.results.proof import Proof
from npuci.sqlite import Database

SERIES = "op = ? AND target = ? AND emulated = ?"
_OF_EACH_CASE = {"__all__": {"properties", "accuracies", "timings"}}
_MEASUREMENTS: dict[str, Any] = {
    "cases": _OF_EACH_CASE,
    "base_cases": _OF_EACH_CASE,
    "profile": True,
    "base_profile": True,
}


@dataclass(frozen=True, slots=True)
class _Body:
    """A result without its tests and its assessment, which are stored apart."""

    job: JobResult
    excerpts: dict[str, str] = field(default_factory=dict)


def to_text(value: object) -> str:
    """JSON for a column that SQL can look into."""
    return serialise.dump(value).decode()


def write_result(
    database: Database, job_id: int, job: JobResult, excerpts: Mapping[str, str], proof: Proof | None = None
) -> None:
    """Store a result for a row of `jobs`, in place of any that it had."""
    replaced = database.execute("SELECT outcomes, measured FROM results WHERE job = ?", job_id)
    tests = StoredTests(job.cases, job.base_cases, job.profile, job.base_profile)
    whole, outcomes = (serialise.dump(tests, compact=True, exclude=fields) for fields in (None, _MEASUREMENTS))
    rest = replace(job, cases=(), base_cases=(), profile=(), base_profile=(), assessment=None)
    database.execute(
        "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?)",
        job_id,
        _write_tests(database, outcomes),
        _write_tests(database, whole) if whole != outcomes else None,
        serialise.dump(Synopsis.of(job, proof), compact=True).decode(),
        json.dumps([case.id for case in job.cases if case.failed]),
        zlib.compress(serialise.dump(_Body(rest, dict(excerpts)), compact=True)),
    )
    drop_unused_tests(database, (tests_id for row in replaced for tests_id in row))


def read_result(synopsis: str, body: bytes, tests: bytes) -> tuple[JobResult, dict[str, str]]:
    """The result and the excerpts of its logs, from the columns that `write_result` filled."""
    stored, large = serialise.load(_Body, zlib.decompress(body)), read_tests(tests)
    job = replace(
        stored.job,
        cases=large.cases,
        base_cases=large.base_cases,
        profile=large.profile,
        base_profile=large.base_profile,
        assessment=serialise.load(Synopsis, synopsis).assessment,
    )
    return job, stored.excerpts


def read_evidence(body: bytes) -> Gathered:
    return serialise.load(_Body, zlib.decompress(body)).job.evidence


def read_tests(packed: bytes) -> StoredTests:
    return serialise.load(StoredTests, zlib.decompress(packed))


def drop_unused_tests(database: Database, ids: Iterable[int | None]) -> None:
    """Delete those of these rows of `tests` that no result refers to any more."""
    database.execute_many(
        "DELETE FROM tests WHERE id = ? AND NOT EXISTS (SELECT 1 FROM results WHERE outcomes = tests.id) "
        "AND NOT EXISTS (SELECT 1 FROM results WHERE measured = tests.id)",
        [(tests_id,) for tests_id in ids if tests_id],
    )


def write_attempts(database: Database, run_id: str, job: JobResult) -> None:
    """Add the job's spans to the run's. One that is there already counts once."""
    rows = []
    for span in job.spans:
        built = span.step == "build" and job.status is not Status.BLOCKED
        status = span.status or (Status.PASSED if built else job.status)
        card = span.card or (job.place.card if span.on_card and span.runner == job.place.runner else "")
        for one in card.split(","):  # a job of several cards took the time of each
            runner = span.runner.removesuffix(card) + one if one != card else span.runner
            where = readable(job.op), job.target, readable(runner)
            rows.append((run_id, span.step, *where, span.start, span.end, status, span.on_card, one))
    database.execute_many("INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


def update_head(database: Database, series: Series) -> None:
    """Find the series' newest results anew. That goes by start time, so a slow old run does not cover a newer one."""
    newest = f"SELECT id FROM jobs WHERE {SERIES} AND lane >= ? AND status != 'cancelled' ORDER BY started DESC LIMIT 1"
    ids = [database.value(newest, *series, lane) for lane in Lane]
    database.execute("INSERT OR REPLACE INTO heads VALUES (?, ?, ?, ?, ?, ?)", *series, *ids)


def _write_tests(database: Database, text: bytes) -> int:
    digest = hashlib.sha256(text).digest()
    find = "SELECT id FROM tests WHERE digest = ?"
    if database.value(find, digest) is None:
        database.execute("INSERT INTO tests VALUES (NULL, ?, ?)", digest, zlib.compress(text, 1))
    return int(database.value(find, digest))
