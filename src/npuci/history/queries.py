"""Everything that can be asked of the history."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal

from npuci import serialise
from npuci.history.points import PointLayout, Points, read_layout
from npuci.history.records import (
    Head,
    Hint,
    Lane,
    ListedResult,
    RunEnding,
    Series,
    StoredResult,
    StoredRun,
    StoredSpan,
    Synopsis,
    TrendRow,
)
from npuci.history.rows import SERIES, read_evidence, read_result, read_tests
from npuci.results.model import Cell, Gathered, JobId, RunInfo, RunResult, Status
from npuci.sqlite import Database

_LISTING = (
    "SELECT jobs.id, jobs.op, jobs.target, jobs.emulated, run, status, ok, synopsis "
    "FROM jobs JOIN results ON results.job = jobs.id"
)
_EARLIER = f"{SERIES} AND jobs.started < ? AND lane >= ?"
_HAS_VERDICT = "status NOT IN ('error', 'cancelled')"
_RAN_TESTS = "status IN ('passed', 'failed')"
_UPHELD = "json_extract(synopsis, '$.proof.source') IS NULL"  # no earlier result outweighs it
_NEWEST_FIRST = "ORDER BY jobs.started DESC"
_PAGE = 50  # rows at a time, where a search ends at an unknown depth
_TIMED_RESULTS = 3


class Queries:
    """Reads the history. `before` is a run's start time, so that a run is compared only with earlier ones."""

    def __init__(self, database: Database, checkout: str) -> None:
        self.database = database
        self._checkout = checkout
        self._infos: dict[str, RunInfo] = {}

    # Runs

    def info(self, run_id: str) -> RunInfo:
        if run_id not in self._infos:
            text = self.database.value("SELECT info FROM runs WHERE id = ?", run_id)
            self._infos[run_id] = serialise.load(RunInfo, text)
        return self._infos[run_id]

    def runs(self, *, kind: str = "", main_only: bool = False, limit: int = 30) -> list[StoredRun]:
        """The last runs, the newest first."""
        found = self.database.execute(
            "SELECT id, ending FROM runs WHERE ? IN ('', kind) AND json_extract(info, '$.baseline') >= ? "
            "ORDER BY started DESC LIMIT ?",
            kind,
            main_only,
            limit,
        )
        return [StoredRun(self.info(run_id), _ending(ending)) for run_id, ending in found]

    def main_between(self, after: float, before: float) -> list[RunInfo]:
        """Main's runs that started between two moments and came to their end, oldest first."""
        query = (
            "SELECT id FROM runs WHERE started > ? AND started < ? AND json_extract(info, '$.baseline') "
            "AND NOT json_extract(ending, '$.interrupted') ORDER BY started"
        )
        return [self.info(run_id) for (run_id,) in self.database.execute(query, after, before)]

    def load(self, run_id: str) -> RunResult | None:
        """A run with all its results, but not its matrix. One that has not ended counts as interrupted."""
        found = self.database.execute("SELECT ending FROM runs WHERE id = ?", run_id)
        if not found:
            return None
        info, ending = self.info(run_id), _ending(found[0][0])
        ids = self.database.execute("SELECT id FROM jobs WHERE run = ? ORDER BY id", run_id)
        results = (self.result(job_id).job for (job_id,) in ids)
        jobs = tuple({job.id: job for job in results}.values())  # a resumed job may have changed its device
        if ending is None:
            return RunResult(info, info.started, jobs, interrupted=True)
        return RunResult(
            info,
            ending.finished,
            jobs,
            removed=ending.removed,
            notes=ending.notes,
            errors=ending.errors,
            interrupted=ending.interrupted,
            uncovered=ending.uncovered,
        )

    def matrix(self, lane: Lane) -> list[Cell]:
        """Every job that the lane's newest run could have selected."""
        cells = self.database.value("SELECT cells FROM matrices WHERE lane = ?", lane)
        return [Cell(*cell) for cell in json.loads(cells or "[]")]

    # Results

    def result(self, job_id: int, *, measurements: bool = True) -> StoredResult:
        """A whole result. Only a job's last few results still have their measurements."""
        ((run_id, *columns),) = self.database.execute(
            "SELECT run, synopsis, results.body, tests.body FROM jobs JOIN results ON job = jobs.id "
            "JOIN tests ON tests.id = coalesce(CASE WHEN ? THEN measured END, outcomes) WHERE jobs.id = ?",
            measurements,
            job_id,
        )
        return StoredResult(self.info(run_id), *read_result(*columns))

    def listed(self, run_id: str, job: JobId) -> ListedResult | None:
        """A run's result of a job, if it was stored. A resumed job may have changed its device, and has two."""
        found = self._listings("WHERE run = ? AND op = ? AND target = ? ORDER BY jobs.id DESC LIMIT 1", run_id, *job)
        return found[0] if found else None

    def listed_by_id(self, job_id: int) -> ListedResult:
        (result,) = self._listings("WHERE jobs.id = ?", job_id)
        return result

    def evidence(self, series: Series, runs: Sequence[str]) -> dict[str, Gathered]:
        """The further evidence of a series' results in these runs, by run."""
        rows = self.database.execute(
            f"SELECT run, body FROM jobs JOIN results ON job = jobs.id WHERE {SERIES} "
            "AND run IN (SELECT value FROM json_each(?))",
            *series,
            json.dumps(runs),
        )
        return {run: read_evidence(body) for run, body in rows}

    def heads(self) -> list[Head]:
        """The newest results of every series."""
        ids = self.database.execute("SELECT latest, main, nightly FROM heads WHERE latest IS NOT NULL")
        wanted = json.dumps(list({job_id for head in ids for job_id in head if job_id}))
        listings = self._listings("WHERE jobs.id IN (SELECT value FROM json_each(?))", wanted)
        by_id = {listing.id: listing for listing in listings}
        return [Head(by_id[latest], by_id.get(main), by_id.get(nightly)) for latest, main, nightly in ids]

    def last_results(self) -> dict[JobId, ListedResult]:
        """Each job's last result in the checkout for which the history was opened, on any branch."""
        listings = self._listings(
            "JOIN last_in_checkout AS last ON last.job = jobs.id WHERE checkout = ?", self._checkout
        )
        return {listing.series.job: listing for listing in listings}

    def last_verdict(
        self, series: Series, lane: Lane, before: float = math.inf, *, skip_unfinished_nights: bool = False
    ) -> ListedResult | None:
        """The last result that was neither cancelled nor an error of the infrastructure.

        `skip_unfinished_nights` passes over the failures of nightlies that were interrupted or killed.
        """
        condition = _HAS_VERDICT
        if skip_unfinished_nights:
            condition += (
                " AND (ok OR NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = run AND kind = 'nightly' "
                "AND coalesce(json_extract(ending, '$.interrupted'), 1)))"
            )
        return self._last(condition, series, lane, before)

    def last_pass(self, series: Series, before: float = math.inf) -> ListedResult | None:
        """The last time that main passed the job."""
        return self._last(f"status = 'passed' AND {_UPHELD}", series, Lane.MAIN, before)

    def last_whole(self, series: Series, before: float) -> StoredResult | None:
        """The job's last verdict on any branch, unless that left tests out."""
        last = self.last_verdict(series, Lane.ANY, before)
        found = self.result(last.id, measurements=False) if last else None
        return found if found and not found.job.narrowed else None

    def flakiness(self, series: Series, before: float, limit: int) -> list[bool]:
        """For each of main's last verdicts, whether it was flaky."""
        query = f"SELECT flaky FROM jobs WHERE {_EARLIER} AND {_HAS_VERDICT} {_NEWEST_FIRST} LIMIT ?"
        return [bool(flaky) for (flaky,) in self.database.execute(query, *series, before, Lane.MAIN, limit)]

    def failing_since(self, series: Series, tests: Collection[str], before: float = math.inf) -> dict[str, RunInfo]:
        """For those of the tests that main fails, the first of the unbroken row of its runs that failed them.

        A result without tests, such as a failed build, does not break the row.
        """
        first_runs: dict[str, str] = {}
        failing = set(tests)
        for run_id, failed in self._failed_tests(series, before) if failing else ():
            failing.intersection_update(json.loads(failed))
            if not failing:
                break
            first_runs.update(dict.fromkeys(failing, run_id))
        return {test: self.info(run_id) for test, run_id in first_runs.items()}

    def test_seconds(self, series: Series) -> dict[str, float]:
        """How long each of the job's tests took when it last ran, by `Case.id`."""
        found = self.database.execute(
            f"SELECT tests.body FROM jobs JOIN results ON job = jobs.id JOIN tests ON tests.id = outcomes "
            f"WHERE {SERIES} AND {_RAN_TESTS} AND json_extract(synopsis, '$.stopped_by_gate') IS NOT 1 "
            f"{_NEWEST_FIRST} LIMIT {_TIMED_RESULTS}",
            *series,
        )
        oldest_first = (read_tests(packed).cases for (packed,) in reversed(found))
        return {case.id: case.seconds for cases in oldest_first for case in cases if case.seconds}

    def hints(self) -> dict[JobId, Hint]:
        found = self.database.execute("SELECT op, target, failed, build_seconds, test_seconds, on_card FROM hints")
        return {
            JobId(op, target): Hint(bool(failed), build or 0.0, test or 0.0, bool(on_card))
            for op, target, failed, build, test, on_card in found
        }

    # Figures

    def last_measured(self, series: Series, lane: Lane, before: float, limit: int) -> list[int]:
        """The ids of the last results that have figures of their own, oldest first."""
        query = f"SELECT id FROM jobs WHERE {_EARLIER} AND layout IS NOT NULL {_NEWEST_FIRST} LIMIT ?"
        return [job_id for (job_id,) in reversed(self.database.execute(query, *series, before, lane, limit))]

    def points(self, job_ids: Sequence[int], setup: str) -> list[Points]:
        """These results' figures, oldest first. Timings from another setup than this are left out."""
        found = self.database.execute(
            "SELECT setup, names, points FROM jobs JOIN layouts ON layouts.id = layout "
            "WHERE jobs.id IN (SELECT value FROM json_each(?)) ORDER BY started",
            json.dumps(job_ids),
        )
        figures = []
        for own_setup, names, packed in found:
            points = Points.unpack(read_layout(names), packed)
            figures.append(points if own_setup == setup else Points({}, points.shares))
        return figures

    def trend(self, series: Series, lane: Lane, limit: int) -> list[TrendRow]:
        """The last results of just this lane, the newest first."""
        query = (
            f"SELECT {', '.join(TrendRow._fields)} FROM jobs WHERE {SERIES} AND lane = ? AND status != 'cancelled' "
            f"{_NEWEST_FIRST} LIMIT ?"
        )
        return list(map(TrendRow._make, self.database.execute(query, *series, lane, limit)))

    def layout(self, layout_id: int) -> PointLayout:
        return read_layout(self.database.value("SELECT names FROM layouts WHERE id = ?", layout_id))

    # Time

    def last_busy_run(self, *, kind: str = "") -> RunInfo | None:
        """The newest run in which a step really ran."""
        run_id = self.database.value(
            "SELECT id FROM runs WHERE ? IN ('', kind) AND EXISTS (SELECT 1 FROM attempts WHERE run = id) "
            "ORDER BY started DESC LIMIT 1",
            kind,
        )
        return self.info(run_id) if run_id else None

    def attempts(self, run_id: str) -> list[StoredSpan]:
        query = f"SELECT {', '.join(StoredSpan._fields)} FROM attempts WHERE run = ? ORDER BY start"
        return list(map(StoredSpan._make, self.database.execute(query, run_id)))

    def seconds_testing(
        self, run_ids: Sequence[str], by: Literal["run", "op", "runner, card"], *, on_card: bool
    ) -> list[tuple[Any, ...]]:
        """The time that these runs' tests took, on cards or off them: a row of the `by` columns and the seconds."""
        return self.database.execute(
            f"SELECT {by}, total(end - start) FROM attempts WHERE run IN (SELECT value FROM json_each(?)) "
            f"AND step = 'test' AND on_card = ? GROUP BY {by}",
            json.dumps(run_ids),
            on_card,
        )

    def _failed_tests(self, series: Series, before: float) -> Iterator[tuple[str, str]]:
        """Main's runs of the job, the newest first, each with the tests that failed in it as a JSON list."""
        query = (
            "SELECT run, failed_tests, jobs.started FROM jobs JOIN results ON job = jobs.id "
            f"WHERE {_EARLIER} AND {_RAN_TESTS} AND {_UPHELD} {_NEWEST_FIRST} LIMIT {_PAGE}"
        )
        while page := self.database.execute(query, *series, before, Lane.MAIN):
            yield from ((run_id, failed) for run_id, failed, _ in page)
            before = page[-1][-1]

    def _last(self, condition: str, series: Series, lane: Lane, before: float) -> ListedResult | None:
        found = self._listings(f"WHERE {_EARLIER} AND {condition} {_NEWEST_FIRST} LIMIT 1", *series, before, lane)
        return found[0] if found else None

    def _listings(self, clauses: str, *values: object) -> list[ListedResult]:
        listings = []
        for job_id, op, target, emulated, run_id, status, ok, text in self.database.execute(
            f"{_LISTING} {clauses}", *values
        ):
            series, synopsis = Series(op, target, bool(emulated)), serialise.load(Synopsis, text)
            listings.append(ListedResult(job_id, series, self.info(run_id), Status(status), bool(ok), synopsis))
        return listings


def _ending(text: str | None) -> RunEnding | None:
    return serialise.load(RunEnding, text) if text else None
