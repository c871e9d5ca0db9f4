"""How long a large run takes to store and draw, on top of months of simulated nightlies.

Usage: python -m benchmarks history [--ops 500] [--cases 100] [--nights 90] [--keep FOLDER]
"""

from __future__ import annotations

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from npuci.analysis.assessor import Assessor
from npuci.config.figures import Performance
from npuci.history.store import History
from npuci.results.measurements import Accuracy, Timing
from npuci.results.model import Built, Case, Cell, JobResult, Outcome, Place, RunInfo, RunResult, Span, Status

if TYPE_CHECKING:  # `one_op` fills a history with the last release, which has no such module
    from npuci.sqlite import Database

TARGETS = {"atlas-a2": "arch22", "ascend-950": "arch35"}
DTYPES = ("float16", "bfloat16", "float32")
DAY = 86400
FILE = "history.sqlite3"
CARDS = 16
GOAL_SECONDS, GOAL_MEGABYTES = 30, 1024
RECORDED_NIGHTS = 5  # as many as keep every sample; the nights before them are copies


def simulated_case(number: int, rng: random.Random) -> Case:
    dtype, shape = DTYPES[number % 3], f"{1 + number // 3}x4096"
    samples = tuple(float(f"{(20 + number) * rng.gauss(1, 0.03):.6g}") for _ in range(30))
    share = 0.3 * rng.gauss(1, 0.03)
    accuracy = Accuracy("", share * 2**-10, share * 2**-8, share * 2**-7, share, 2**-10, "mere-mare", dtype, shape)
    test = Case("tests.test_op", f"test_op[{shape}-{dtype}]", Outcome.PASSED, 0.1)
    return replace(test, accuracies=(accuracy,), timings=(Timing("", "device", (samples,)),))


def simulated_night(night: int, ops: int, cases: int) -> RunResult:
    rng, started = random.Random(night), 1.7e9 + night * DAY
    matrix = tuple(Cell(f"op_{op:04}", arch, target) for op in range(ops) for target, arch in TARGETS.items())
    jobs = []
    for number, cell in enumerate(matrix):
        runner, start = f"host/a2/{number % CARDS}", started + 60 * (number // CARDS)
        jobs.append(
            JobResult(
                cell.op,
                cell.arch,
                cell.target,
                Status.PASSED,
                Built.BUILT,
                tuple(simulated_case(case, rng) for case in range(cases)),
                place=Place(runner, "host", str(number % CARDS), "910B3", cann="8.5.0"),
                spans=(Span("build", runner, start, start + 20), Span("test", runner, start + 20, start + 59, True)),
            )
        )
    info = RunInfo(f"night-{night:04}", "nightly", started, f"{rng.getrandbits(160):040x}", baseline=True)
    return RunResult(info, started + 3600, tuple(jobs), matrix)


def fill(reports: Path, ops: int, cases: int, nights: int) -> None:
    """Recording every night would take longer than what is measured, so the old ones copy the rows of the last."""
    recorded = min(nights, RECORDED_NIGHTS)
    with History.open(reports / FILE) as history, history.database.transaction():
        for night in range(nights - recorded, nights):
            Assessor(history, Performance(), reports).record_run(simulated_night(night, ops, cases))
        for night in range(nights - recorded):
            source = f"night-{nights - 1 - night % recorded:04}"
            copy_night(history.database, source, f"night-{night:04}", 1.7e9 + night * DAY)


def copy_night(database: Database, source: str, run: str, started: float) -> None:
    """Each copy gets outcomes of its own, as a real night does, whose tests never take just the same time."""
    statements = (
        "INSERT INTO runs SELECT ?2, ?3, json_set(info, '$.id', ?2, '$.started', ?3), kind, ending "
        "FROM runs WHERE id = ?1",
        "INSERT INTO jobs SELECT NULL, ?2, op, target, emulated, ?3, lane, status, ok, flaky, setup, layout, points "
        "FROM jobs WHERE run = ?1",
        "INSERT INTO attempts SELECT ?2, step, op, target, runner, ?3, ?3 + end - start, status, on_card, card "
        "FROM attempts WHERE run = ?1",
    )
    for statement in statements:
        database.execute(statement, source, run, started)
    copies = (
        "FROM jobs new JOIN jobs old USING (op, target, emulated) JOIN results ON job = old.id "
        "JOIN tests ON tests.id = outcomes WHERE old.run = ? AND new.run = ?"
    )
    database.execute(f"INSERT INTO tests SELECT -new.id, randomblob(32), tests.body {copies}", source, run)
    database.execute(
        f"INSERT INTO results SELECT new.id, -new.id, NULL, synopsis, failed_tests, results.body {copies}", source, run
    )


def measure(reports: Path, ops: int, cases: int, night: int, only_one_op: bool) -> dict[str, float]:
    """Runs in a process of its own, so that its peak memory and its imports are those of a real run."""
    run = simulated_night(night, 1 if only_one_op else ops, cases)
    if only_one_op:
        run = replace(run, info=replace(run.info, kind="ci"), matrix=simulated_night(night, ops, 0).matrix)
    began, cpu = time.perf_counter(), time.process_time()
    from npuci.report.dashboard import draw

    with History.open(reports / FILE) as history:
        history.hints()
        Assessor(history, Performance(), reports).record_run(run)
        stored = time.perf_counter()
        draw(reports, history, {job.op for job in run.jobs})
    return {
        "store": stored - began,
        "draw": time.perf_counter() - stored,
        "cpu": time.process_time() - cpu,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def main(argv: Sequence[str] | None = None) -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ops", type=int, default=500)
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--nights", type=int, default=90)
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the history and the pages")
    parser.add_argument("--step", choices=("fill", "all", "one"), help=argparse.SUPPRESS)
    options = parser.parse_args(argv)
    size = options.ops, options.cases
    if options.step == "fill":
        fill(options.keep, *size, options.nights)
    elif options.step:
        one = options.step == "one"
        print(json.dumps(measure(options.keep, *size, options.nights + one, one)))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            return report(options.keep or Path(scratch), *size, options.nights)
    return False


def report(reports: Path, ops: int, cases: int, nights: int) -> bool:
    command = [sys.executable, __file__, f"--ops={ops}", f"--cases={cases}", f"--nights={nights}", f"--keep={reports}"]
    subprocess.run([*command, "--step=fill"], check=True)
    print(f"{ops} ops x {len(TARGETS)} targets x {cases} cases, on {nights} nights of history")
    missed = False
    for step, title in (("all", "a nightly"), ("one", "a one-op run")):
        found = json.loads(subprocess.check_output([*command, f"--step={step}"]))
        print(
            f"{title:>14}: {found['store'] + found['draw']:.2f} s "
            f"(store {found['store']:.2f}, draw {found['draw']:.2f}), "
            f"{found['cpu']:.2f} s of CPU, peak {found['megabytes']:.0f} MB"
        )
        missed |= found["store"] + found["draw"] > GOAL_SECONDS or found["megabytes"] > GOAL_MEGABYTES
    pages = sum(path.stat().st_size for path in reports.rglob("*.html"))
    print(f"{'on disk':>14}: history {(reports / FILE).stat().st_size >> 20} MB, pages {pages >> 20} MB")
    print(f"goal: at most {GOAL_SECONDS} s and {GOAL_MEGABYTES} MB a run{' MISSED' if missed else ''}")
    return missed


if __name__ == "__main__":
    sys.exit(main())
