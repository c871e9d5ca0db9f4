"""Converts what a history file of format 1 holds. Nothing else knows that format.

It kept a job's cases as columns, their measurements as JUnit properties, and its findings in a `brief`.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import replace
from typing import Any

from npuci import serialise
from npuci.evidence.properties import split_profile, with_measurements
from npuci.evidence.slowdown import Sensitivity, side_by_side
from npuci.evidence.timings import timings, valid_timings
from npuci.history import rows
from npuci.history.records import Lane, RunEnding, Saving, Series
from npuci.results.findings import Finding, FindingKind, Onset
from npuci.results.model import Assessment, Case, JobResult, Status
from npuci.sqlite import Database

# Format 1 told these cases only in words.
_STOPPED_BY_GATE = "The emulator gate stopped it; it took no card."
_TOO_SLOW = "Slower than "
_UNSTEADY = "Steady this time"


def convert(database: Database) -> None:
    """Fill the tables of format 2 from those of format 1."""
    for run_id, outcome in database.execute("SELECT id, outcome FROM runs"):
        database.execute("UPDATE runs SET ending = ? WHERE id = ?", rows.to_text(_ending(json.loads(outcome))), run_id)
    for job_id, run_id in database.execute("SELECT id, run FROM jobs JOIN details ON job = id"):
        _convert_job(database, job_id, run_id)
    for series in database.execute("SELECT DISTINCT op, target, emulated FROM jobs"):
        rows.update_head(database, Series(*series))
    database.execute_many(
        "INSERT INTO matrices SELECT ?, started, value FROM newest WHERE name = ?",
        [(lane, f"matrix.{lane.value}") for lane in Lane],
    )


def _ending(outcome: dict[str, Any]) -> RunEnding:
    cards, hosts = (outcome["seconds"][where] for where in ("card", "host"))
    return replace(
        serialise.build(RunEnding, outcome),
        saved_on_cards=Saving(cards["reused"], cards["unselected"]),
        saved_on_hosts=Saving(hosts["reused"], hosts["unselected"]),
    )


def _convert_job(database: Database, job_id: int, run_id: str) -> None:
    ((brief, body, properties),) = database.execute(
        "SELECT brief, details.body, properties.body FROM details LEFT JOIN properties USING (job) WHERE job = ?",
        job_id,
    )
    stored = json.loads(zlib.decompress(body))
    job = _job(stored["job"], json.loads(zlib.decompress(properties)) if properties else None)
    if job.message.endswith(_STOPPED_BY_GATE):
        # It was stored among the emulated results, where no later pass on a card would ever follow it.
        job = replace(job, emulated=False, gate=job.status)
        database.execute("UPDATE OR IGNORE jobs SET emulated = 0, layout = NULL, points = NULL WHERE id = ?", job_id)
    job = replace(job, assessment=_assessment(job, json.loads(brief)))
    # The old rows go first, so that the new ones take their space.
    database.execute("DELETE FROM details WHERE job = ?", job_id)
    database.execute("DELETE FROM properties WHERE job = ?", job_id)
    rows.write_result(database, job_id, job, stored["excerpts"])
    rows.write_attempts(database, run_id, job)


def _job(fields: dict[str, Any], properties: dict[str, Any] | None) -> JobResult:
    of_head, of_base = _cases(fields.pop("cases")), _cases(fields.pop("base_cases"))
    if properties:
        for case, (names_number, values) in zip(of_head + of_base, properties["cases"], strict=True):
            case["properties"] = list(zip(properties["names"][names_number], values, strict=True))
    cases, profile = split_profile(with_measurements(serialise.build(Case, case)) for case in of_head)
    base_cases, base_profile = split_profile(with_measurements(serialise.build(Case, case)) for case in of_base)
    job = serialise.build(JobResult, fields)
    return replace(job, cases=cases, profile=profile, base_cases=base_cases, base_profile=base_profile)


def _cases(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _assessment(job: JobResult, brief: dict[str, Any]) -> Assessment:
    findings = [
        Finding(FindingKind.UNSTEADY if text.startswith(_UNSTEADY) else FindingKind(kind), text)
        for kind, text in brief["findings"].items()
    ]
    base = valid_timings(job.base_cases, job.base_profile)
    return Assessment(
        findings=tuple(sorted(findings, key=lambda finding: finding.kind.rank)),
        failing_since=Onset(**brief["since"]) if brief["since"] else None,
        shifts=tuple(side_by_side(base, timings(job.cases, job.profile), Sensitivity(min_slowdown=0.1, rounds=5))),
        too_slow=job.status is Status.FAILED and job.message.startswith(_TOO_SLOW),
    )
