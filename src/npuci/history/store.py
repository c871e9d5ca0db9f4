"""Opens the history file, and writes runs and results to it."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from npuci.history import rows
from npuci.history.points import Points, setup_of
from npuci.history.queries import Queries
from npuci.history.records import Lane, RunEnding, Saving, Series
from npuci.history.rows import SERIES
from npuci.history.schema import APPLICATION_ID, MIGRATIONS
from npuci.results.inputs import readable
from npuci.results.model import JobResult, Role, RunInfo, RunResult, Status
from npuci.results.proof import Proof
from npuci.sqlite import Database

KEEP_MEASUREMENTS = 5  # results of each series in each lane; older ones keep their outcomes and points


class History(Queries):
    """The results of a repo's runs. Threads may share one, and any number may be open on one file.

    A result keeps its id for good, so what a query has listed can still be read after others have written.
    """

    @classmethod
    @contextmanager
    def open(cls, path: Path, checkout: Path | None = None) -> Iterator[History]:
        """Open the file, making or upgrading it as needed. `checkout` is where the results to be stored come from."""
        # SQLite's default journal keeps it in one file, which a CI cache can copy and a network disk can hold.
        with closing(Database(path, "point NPUCI_HISTORY at another file")) as database:
            database.migrate(MIGRATIONS, APPLICATION_ID)
            yield cls(database, readable(checkout.resolve()) if checkout else "")

    def record_start(self, info: RunInfo) -> None:
        """Store that a run has begun, so that it is known even if it is killed before its first result."""
        with self.database.transaction():
            self._add_run(info)

    def record_job(
        self, info: RunInfo, job: JobResult, points: Points, excerpts: Mapping[str, str], proof: Proof | None
    ) -> None:
        """Store an assessed result in place of any earlier one of this run. A cancelled job replaces nothing."""
        series = Series.of(job)
        with self.database.transaction():
            self._add_run(info)
            rows.write_attempts(self.database, info.id, job)
            if job.status is Status.CANCELLED and self._id_of(info, series):
                return
            job_id = self._write_job(info, job, points)
            rows.write_result(self.database, job_id, job, excerpts, proof)
            if job.status is not Status.CANCELLED:
                rows.update_head(self.database, series)
                self._expire_measurements(series, Lane.of(info))
                self._update_checkout(info, series, job_id)
                self._update_hint(job)

    def record_trials(self, info: RunInfo, trials: Iterable[JobResult]) -> None:
        """Count the time of retries and bisect trials towards the run. Their results are not kept."""
        with self.database.transaction():
            self._add_run(info)
            for trial in trials:
                rows.write_attempts(self.database, info.id, trial)

    def record_ending(self, run: RunResult, saved_on_cards: Saving, saved_on_hosts: Saving) -> None:
        """Store how a run ended, and its matrix."""
        ending = RunEnding(
            run.finished,
            run.verdict,
            statuses=dict(Counter(job.status for job in run.jobs)),
            emulated=sum(job.emulated for job in run.jobs),
            interrupted=run.interrupted,
            removed=run.removed,
            notes=run.notes,
            errors=run.errors,
            uncovered=run.uncovered,
            saved_on_cards=saved_on_cards,
            saved_on_hosts=saved_on_hosts,
        )
        with self.database.transaction():
            self._add_run(run.info)
            self.database.execute("UPDATE runs SET ending = ? WHERE id = ?", rows.to_text(ending), run.info.id)
            if run.matrix:
                self._update_matrices(run)

    def _id_of(self, info: RunInfo, series: Series) -> int | None:
        job_id: int | None = self.database.value(f"SELECT id FROM jobs WHERE run = ? AND {SERIES}", info.id, *series)
        return job_id

    def _add_run(self, info: RunInfo) -> None:
        self.database.execute(
            "INSERT OR IGNORE INTO runs (id, started, kind, info) VALUES (?, ?, ?, ?)",
            info.id,
            info.started,
            info.kind,
            rows.to_text(info),
        )

    def _write_job(self, info: RunInfo, job: JobResult, points: Points) -> int:
        series = Series.of(job)
        self.database.execute(
            "INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (run, op, target, emulated) DO UPDATE SET status = excluded.status, ok = excluded.ok, "
            "flaky = excluded.flaky, setup = excluded.setup, layout = excluded.layout, points = excluded.points",
            *(info.id, *series, info.started, Lane.of(info)),
            *(job.status, job.ok, job.flaky, setup_of(job), *self._new_points(info, job, points)),
        )
        job_id = self._id_of(info, series)
        assert job_id is not None
        return job_id

    def _new_points(self, info: RunInfo, job: JobResult, points: Points) -> tuple[int | None, bytes | None]:
        """The id of the job's layout and its packed points.

        A reused result may repeat a stored measurement. It then has none, since that would hide the noise between runs.
        """
        if job.status in (Status.CANCELLED, Status.ERROR) or not points:
            return None, None
        packed, names = points.pack(), rows.to_text(points.layout)
        seen = f"SELECT 1 FROM jobs WHERE {SERIES} AND lane >= ? AND run != ? AND points = ? ORDER BY started DESC"
        if job.reused and self.database.value(f"{seen} LIMIT 1", *Series.of(job), Lane.of(info), info.id, packed):
            return None, None
        digest = hashlib.sha256(names.encode()).digest()
        self.database.execute("INSERT OR IGNORE INTO layouts VALUES (NULL, ?, ?)", digest, names)
        return self.database.value("SELECT id FROM layouts WHERE digest = ?", digest), packed

    def _expire_measurements(self, series: Series, lane: Lane) -> None:
        expired = self.database.execute(
            f"SELECT job, measured FROM results WHERE measured IS NOT NULL AND job IN (SELECT id FROM jobs "
            f"WHERE {SERIES} AND lane = ? AND status != 'cancelled' ORDER BY started DESC "
            f"LIMIT {KEEP_MEASUREMENTS} OFFSET {KEEP_MEASUREMENTS})",
            *series,
            lane,
        )
        for job_id, tests_id in expired:
            self.database.execute("UPDATE results SET measured = NULL WHERE job = ?", job_id)
            rows.drop_unused_tests(self.database, [tests_id])

    def _update_checkout(self, info: RunInfo, series: Series, job_id: int) -> None:
        if self._checkout:
            self.database.execute(
                "INSERT INTO last_in_checkout VALUES (?, ?, ?, ?, ?) ON CONFLICT (checkout, op, target) DO UPDATE "
                "SET started = excluded.started, job = excluded.job WHERE excluded.started >= started",
                *(self._checkout, *series.job, info.started, job_id),
            )

    def _update_hint(self, job: JobResult) -> None:
        """Keep what the job usually costs. Gates, retries, comparisons and the base's build are no part of that."""
        if job.status is Status.ERROR:
            return
        builds = [step for step in job.steps if step.role is Role.BUILD and step.cost and not step.of_gate]
        tests = [step for step in job.test_steps if step.cost and not job.compared]
        on_card = any(step.on_card for step in tests)
        self.database.execute(
            "INSERT INTO hints VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (op, target) DO UPDATE SET "
            "failed = excluded.failed, build_seconds = coalesce(excluded.build_seconds, build_seconds), "
            "test_seconds = coalesce(excluded.test_seconds, test_seconds), "
            "on_card = coalesce(excluded.on_card, on_card)",
            *Series.of(job).job,
            not job.ok,
            sum(step.cost for step in builds) if builds else None,
            sum(step.cost for step in tests if step.on_card == on_card) if tests else None,
            on_card if tests else None,
        )

    def _update_matrices(self, run: RunResult) -> None:
        """Keep the newest matrix of each lane up to the run's own."""
        cells = json.dumps([(readable(cell.op), cell.arch, cell.target) for cell in run.matrix])
        self.database.execute_many(
            "INSERT INTO matrices VALUES (?, ?, ?) ON CONFLICT (lane) DO UPDATE "
            "SET started = excluded.started, cells = excluded.cells WHERE excluded.started >= started",
            [(lane, run.info.started, cells) for lane in Lane if lane <= Lane.of(run.info)],
        )
