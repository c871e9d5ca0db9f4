import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
from figures_support import accurate, benchmark, job, job_of, open_history, record, run, spans, step, timed

from npuci.errors import InfrastructureError
from npuci.history.records import Hint, Lane, Saving, Series
from npuci.history.store import KEEP_MEASUREMENTS, History
from npuci.report.dashboard import draw
from npuci.results.measurements import Timing
from npuci.results.model import Case, Outcome, Role, Status

HERE = Path(__file__).parent
ADD = Series("add", "atlas-a2", False)
WRITER = """
import os, signal, sys
from pathlib import Path
from npuci.results.model import Case, Outcome, Role
from figures_support import job_of, step, job, open_history, record, run, timed

class Fatal(tuple):
    def __iter__(self):
        os.kill(os.getpid(), signal.SIGKILL)

with open_history(Path(sys.argv[1])) as history:
    history.database.execute("PRAGMA cache_size = 1")  # so that an unfinished run reaches the file
    for day in map(int, sys.argv[3:]):
        jobs = [job(timed(100), op=f"op{number}") for number in range(40)]
        record(history, run(day, *jobs, kind="nightly", matrix=Fatal([1]) if sys.argv[2] == "die" else None))
"""


def writer(*args):
    return subprocess.Popen([sys.executable, "-c", WRITER, *map(str, args)], env=os.environ | {"PYTHONPATH": str(HERE)})


def test_a_run_loads_as_it_was_recorded(history):
    odd = Case("类", "nul\0\udc80", Outcome.FAILED, 1.5, "message", "detail", properties=(("a", "b"),))
    profile = (Timing("npuci.profile.kernels::add", "profiler", ((3.5,),)),)
    first = job(timed(9), odd, base_cases=(timed(8),), profile=profile, spans=spans(0), logs=(("test", "runs/x.log"),))
    result = run(0, first, job(op="算子", status="cancelled"), notes=("note",), uncovered=("a.py",), interrupted=True)
    assert replace(record(history, result), matrix=()) == history.load("run-0")
    assert history.load("run-1") is None
    assert ([each.info for each in history.runs()], history.runs(kind="nightly")) == ([result.info], [])


def test_an_infinite_figure_is_stored(history):
    record(history, run(0, job(Case("t", "test_endless", Outcome.PASSED, seconds=float("inf")))))
    assert history.load("run-0").jobs[0].cases[0].seconds == float("inf")


def on_card(day, seconds, op="add", **how):
    return job_of(step("test", spans(day, test=seconds)[1], **how), op=op)


def test_time_saved_by_reuse_and_by_selection(history):
    first = run(0, on_card(0, 40), on_card(0, 30, "mul"), on_card(0, 7, "abs"))
    record(history, first)
    record(history, run(1, on_card(1, 5), on_card(0, 30, "mul", reused=True), matrix=first.matrix))
    assert history.runs()[0].ending.saved_on_cards == Saving(reused=30, unselected=7)
    assert history.seconds_testing(["run-1"], "op", on_card=True) == [("add", 5)]


def test_a_jobs_cost_is_each_of_its_own_steps_time_for_each_card(history):
    build, test = spans(0, build=20, test=9)
    builds = [step(name, build, role=Role.BUILD) for name in ("gate-build", "build")]
    shards = [step(f"shard{n}-test", replace(test, start=test.start - n), role=Role.PART) for n in range(4)]
    sharded = job_of(*builds, step("base-build", build, role=Role.BASE), *shards, step("test"))
    first = record(history, run(0, sharded, job_of(step("test", replace(test, card="0,1")), op="mul")))
    hint = history.hints()[sharded.id]
    assert (hint.build_seconds, hint.test_seconds) == (20, 9 + 10 + 11 + 12)
    record(history, run(1, matrix=first.matrix))
    assert history.runs()[0].ending.saved_on_cards == Saving(unselected=42 + 2 * 9)


def test_gates_and_retries_do_not_count_as_saved(history):
    _, test = spans(0, test=40)
    gate = replace(test, start=test.start - 500, end=test.start, on_card=False)
    retry = replace(test, start=test.end, end=test.end + 30)
    first = record(history, run(0, job_of(step("gate-test", gate), step("test", test, retry))))
    record(history, run(1, job_of(step("gate-test", gate, status=Status.FAILED))))
    record(history, run(2, matrix=first.matrix))
    assert history.runs()[0].ending.saved_on_cards == Saving(unselected=30)


def test_every_attempt_counts_once(history):
    build, test = spans(0, test=40)
    later, trial = (replace(test, start=test.end + wait, end=test.end + wait + 5) for wait in (0, 10))
    killed = record(history, run(0, job(status="cancelled", spans=(build, test)), interrupted=True))
    record(history, run(0, job(spans=(later,))))
    history.record_trials(killed.info, [job(spans=(later, trial))])
    assert history.seconds_testing(["run-0"], "run", on_card=True) == [("run-0", 50)]


def test_hints_come_from_real_executions(history):
    build, test = spans(0, 20, 40)
    record(history, run(0, job_of(step("build", build, role=Role.BUILD), step("test", test))))
    record(history, run(1, on_card(1, 5, status=Status.FAILED)))
    record(history, run(2, on_card(2, 1, status=Status.CANCELLED)))
    assert history.hints() == {("add", "atlas-a2"): Hint(True, 20, 5, True)}
    record(history, run(3, job(reused=True)))
    assert history.hints() == {("add", "atlas-a2"): Hint(False, 20, 5, True)}


def test_each_checkout_has_its_own_last_results(tmp_path):
    with open_history(tmp_path, tmp_path / "a") as mine, open_history(tmp_path, tmp_path / "b") as theirs:
        record(mine, run(1, job(status="failed"), job(op="mul", status="failed"), pull_request="7"))
        record(mine, run(2, job(op="mul", emulated=True), job(status="cancelled"), pull_request="7"))
        record(mine, run(0, job()))  # an older run that finished later
        record(theirs, run(3, job()))
        assert {job_id.op: last.ok for job_id, last in mine.last_results().items()} == {"add": False, "mul": True}
        assert [last.info.id for last in theirs.last_results().values()] == ["run-3"]


def test_each_tests_seconds_come_from_its_last_run_on_the_device(history):
    def took(outcome=Outcome.PASSED, **seconds):
        return [Case("t", name, outcome, each) for name, each in seconds.items()]

    record(history, run(0, job(*took(a=1, b=2))))
    record(history, run(1, job(*took(a=3), *took(Outcome.ERROR, b=0))))
    record(history, run(2, job(*took(Outcome.FAILED, a=900), gate=Status.FAILED)))
    assert history.test_seconds(ADD) == {"t::a": 3, "t::b": 2}


def test_a_reused_result_is_stored_once(history):
    cases = [replace(accurate(0.5, name=f"test_{number}"), seconds=number / 7919) for number in range(3000)]
    sizes = []
    for day in range(4):
        record(history, run(day, job(*cases, timed(100), reused=day > 0)))
        sizes.append(history.database.path.stat().st_size)
    assert sizes[-1] - sizes[0] <= 8192
    assert len(history.load("run-3").jobs[0].cases) == 3001


def test_a_reused_measurement_counts_once(history):
    record(history, run(0, job(timed(100)), pull_request="7"))
    for day in (1, 2):
        record(history, run(day, job(timed(100), reused=True)))
    assert len(history.last_measured(ADD, Lane.MAIN, 2e9, 10)) == 1


def test_recording_again_replaces_jobs_but_not_with_cancelled_ones(history):
    record(history, run(0, job(), job(timed(5), op="mul", status="cancelled")))
    record(history, run(0, job(status="cancelled"), job(op="mul")))
    assert [(each.op, each.status) for each in history.load("run-0").jobs] == [("add", "passed"), ("mul", "passed")]
    assert history.database.value("SELECT count(*) FROM tests") == 1


def test_old_results_keep_outcomes_and_points_but_not_samples(history):
    record(history, run(0, job(timed(100))))
    for day in range(1, KEEP_MEASUREMENTS + 3):
        record(history, run(day, job(timed(100, seed=day - 1)), pull_request="7"))
    assert history.load("run-0").jobs[0].cases == (timed(100),)
    assert history.load("run-1").jobs[0].cases == (replace(timed(100), timings=()),)
    assert all(row.points for row in history.trend(ADD, Lane.ANY, 99))
    assert history.database.value("SELECT count(*) FROM tests") == 1 + 1 + KEEP_MEASUREMENTS


def test_simultaneous_writers_and_a_kill_lose_nothing(tmp_path):
    assert [each.wait() for each in [writer(tmp_path, "live", day, day + 10) for day in range(3)]] == [0, 0, 0]
    assert writer(tmp_path, "die", 50).wait() == -9
    assert (tmp_path / "history.sqlite3-journal").exists()
    with open_history(tmp_path) as history:
        assert [len(history.load(each.info.id).jobs) for each in history.runs()] == [40] * 6
        assert history.database.value("PRAGMA integrity_check") == "ok"


def test_threads_and_a_process_write_and_draw_at_once(history, tmp_path):
    def work(number):
        with nullcontext(history) if number % 2 else open_history(tmp_path) as own:
            for day in range(100 + number, 112, 4):
                for status in ("failed", "passed"):  # a nightly replaces a flaky job's result
                    record(own, run(day, job(timed(100, seed=day), status=status, spans=spans(day))))
                draw(tmp_path / f"pages-{number}", own, ["add"])

    process = writer(tmp_path, "live", 1)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert process.wait() == 0
    assert [each.ending.verdict for each in history.runs()] == ["passed"] * 13
    assert history.database.execute("PRAGMA foreign_key_check") == []


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("PRAGMA user_version = 99", "newer npuci"),
        ("PRAGMA application_id = 1", "another program"),
        ("", "Restore a copy"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_alone(tmp_path, statement, words):
    path = tmp_path / "kept/past.db"
    with History.open(path) as history:
        history.database.execute(statement)
    if not statement:
        path.write_text("not a database " * 100)
    content = path.read_bytes()
    with pytest.raises(InfrastructureError, match=f"past.db: .*{words}"), History.open(path):
        pass
    assert path.read_bytes() == content


def test_the_benchmark_stores_every_night(tmp_path, capfd):
    benchmark("history").main(["--ops=2", "--cases=3", "--nights=8", f"--keep={tmp_path}"])
    assert "a nightly" in capfd.readouterr().out
    with open_history(tmp_path) as history:
        assert [len(history.load(each.info.id).jobs) for each in history.runs(kind="nightly")] == [4] * 9
