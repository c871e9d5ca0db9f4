"""A run as a library call, and what a run leaves behind however it ends."""

import asyncio
import json
import shlex
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from support.repo import QUICK_TEST, Repo, wait_until

from npuci.config.load import load_config
from npuci.engine.resources import Resources
from npuci.history.store import History
from npuci.results.events import JobFinished, LogChunk, Phase, Progress, RunFinished, RunStarted
from npuci.results.model import JobId, Status, Verdict
from npuci.run.reading.staging import Stager
from npuci.run.request import Request
from npuci.run.run import run

ADD = JobId("add", "atlas-a2")
TIMED_TEST = """\
import os
from pathlib import Path


def test_speed(record_property):
    slow = "SLOW" in Path("out", "libadd.so").read_text()
    level = 1000 if slow else 100
    record_property("npu.timing.clock", "wall")
    record_property("npu.timing.samples_us", " ".join(str(level + step) for step in range(12)))
"""


def request_for(repo, resources=None):
    return Request(load_config(repo.root), resources or Resources(repo.cache))


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUCI_CACHE", str(tmp_path / "own-cache"))
    monkeypatch.chdir(tmp_path)


def test_two_runs_go_at_once_off_the_main_thread_and_outside_their_repos(tmp_path):
    """Each test waits for the other repo's, so neither run can end unless both are going."""
    repos = [Repo.create(tmp_path / name, {"add": ["arch22"]}) for name in ("sound", "broken")]
    for repo, other in zip(repos, repos[::-1], strict=True):
        meet = f"touch {repo.root}.here; until [ -f {other.root}.here ]; do sleep 0.05; done\n"
        repo.write({"check.sh": meet + QUICK_TEST})
        repo.set_step("test", timeout=60)
    repos[1].append(repos[1].kernel("add"), "WRONG")
    resources, results = Resources(tmp_path / "cache"), []

    async def both():
        results.extend(await asyncio.gather(*(run(request_for(repo, resources)) for repo in repos)))

    thread = threading.Thread(target=asyncio.run, args=(both(),))
    thread.start()
    thread.join()
    assert [result.verdict for result in results] == [Verdict.PASSED, Verdict.FAILED]
    assert results[1].jobs[0].message.endswith("the kernel is wrong")
    assert [json.loads((repo.root / "reports/latest/summary.json").read_text())["verdict"] for repo in repos] == [
        "passed",
        "failed",
    ]


def test_events_and_logs_come_while_a_step_runs_and_a_stop_keeps_them(tmp_path):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"], "mul": ["arch22"]})
    repo.write({"check.sh": '[ "$1" = mul ] || { echo 还在跑; sleep 600; }\n' + QUICK_TEST})
    request, events, stored = request_for(repo), [], []

    async def main():
        stop = asyncio.Event()

        def follow(event):
            events.append(event)
            if isinstance(event, JobFinished) and not stop.is_set():
                with History.open(request.history) as history:
                    stored.extend(job.op for job in history.load(events[0].info.id).jobs)
            if {LogChunk, JobFinished} <= set(map(type, events)):
                stop.set()

        return await run(request, [follow], stop)

    result = asyncio.run(main())
    assert (type(events[0]), type(events[-1]), stored) == (RunStarted, RunFinished, ["mul"])
    assert LogChunk(ADD, "test", "还在跑\n") in events
    assert [e.phase for e in events if isinstance(e, Progress) and e.job == ADD] == [Phase.BUILDING, Phase.TESTING]
    add, mul = result.jobs
    assert (result.interrupted, add.status, mul.status) == (True, Status.CANCELLED, Status.PASSED)
    assert (request.reports / dict(add.logs)["test"]).read_text() == "还在跑\n"
    assert [span.step for span in add.spans] == ["build", "test"]


def test_a_fault_of_npucis_own_in_one_job_leaves_the_others_their_results(repo, monkeypatch):
    stage = Stager.stage

    def faulty(self, job, *args, **keywords):
        if job.op.name == "mul":
            raise KeyError("unforeseen")
        return stage(self, job, *args, **keywords)

    monkeypatch.setattr(Stager, "stage", faulty)
    request = request_for(repo)
    result = asyncio.run(run(request))
    assert [job.status for job in result.jobs] == [Status.PASSED, Status.PASSED, Status.ERROR]
    assert result.exit_status == 3
    assert "KeyError: 'unforeseen'" in (request.reports / dict(result.jobs[2].logs)["npuci"]).read_text()


def test_reports_can_go_outside_the_checkout(repo, tmp_path):
    asyncio.run(run(replace(request_for(repo), reports_folder=tmp_path / "elsewhere")))
    assert {"index.html", "history.sqlite3", "latest"} <= {path.name for path in (tmp_path / "elsewhere").iterdir()}
    assert not (repo.root / "reports").exists()


def test_an_older_run_that_ends_late_does_not_cover_a_newer_failure(repo, tmp_path):
    hold = f'[ "$1" = add ] || {{ touch {tmp_path}/held; until [ -f {tmp_path}/go ]; do sleep 0.05; done; }}\n'
    repo.write({"check.sh": hold + QUICK_TEST})
    older = repo.start("ci", "--ops", "mul")
    wait_until((tmp_path / "held").exists)
    repo.append(repo.kernel("add"), "WRONG")
    newer = repo.npuci("ci", "--ops", "add").expect(1)
    (tmp_path / "go").touch()
    assert repo.finish(older).expect(0).summary == newer.summary
    assert "<failure" in (repo.root / "reports/latest/junit.xml").read_text()
    assert len(list(repo.root.glob("reports/runs/*/summary.json"))) == 2


@pytest.mark.parametrize("obstacle", ["lock", "flag", "configuration"])
def test_a_run_that_cannot_start_leaves_no_earlier_pass_standing(repo, obstacle):
    repo.npuci("ci", "--ops", "mul").expect(0)
    if obstacle == "lock":
        (repo.root / "reports/.lock").unlink()
        (repo.root / "reports/.lock").mkdir()
    if obstacle == "configuration":
        repo.append("pipeline.yaml", "nonsense: 1")
    failed = repo.npuci("ci", *(["--jobs", "none"] if obstacle == "flag" else []))
    assert failed.status in (2, 3)
    assert failed.summary["verdict"] == "error"
    assert not (repo.root / "reports/latest/junit.xml").exists()


def as_printed(repo, command):
    """Runs a suggested command in a shell whose PATH has no npuci."""
    process = subprocess.Popen(
        command,
        shell=True,
        cwd=repo.root,
        env=repo.env | {"PATH": "/usr/bin:/bin"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    return repo.finish(process)


def test_the_rerun_command_runs_as_printed_and_reproduces_a_slowdown(one_op):
    one_op.write({"tests/add/test_add.py": TIMED_TEST.replace("record_property)", "record_property, npu_benchmark)")})
    one_op.configure(performance={"rounds": 1})
    one_op.commit()
    one_op.git("checkout", "-qb", "topic")
    one_op.append(one_op.kernel("add"), "SLOW")
    failed = one_op.npuci("ci", "--changed", "--compare", env={"PATH": "/usr/bin:/bin"}).expect(1).job
    assert "Slower than" in failed["message"]
    assert "Slower than" in as_printed(one_op, failed["rerun"]).expect(1).job["message"]


def test_a_wrapper_scripts_name_is_in_the_rerun_command(repo):
    job = repo.npuci("ci", "--ops", "mul", "--fresh", env={"NPUCI_PROGRAM": "./inv"}).job
    assert job["rerun"] == "./inv ci --ops mul --targets atlas-a2 --fresh"


def test_timings_whose_base_does_not_build_are_not_a_pass(one_op):
    one_op.write({"tests/add/test_add.py": TIMED_TEST})
    one_op.append(one_op.kernel("add"), "#error broken")
    one_op.commit()
    one_op.write({one_op.kernel("add"): "SLOW\n"})
    job = one_op.npuci("ci", "--compare").expect(3).job
    assert "the base does not build" in job["message"]

    one_op.write({"tests/add/test_add.py": "def test_nothing_is_timed(): pass\n"})
    one_op.npuci("ci", "--compare").expect(0)


@pytest.mark.parametrize("redirection", [">&-", "| true"])
@pytest.mark.parametrize(("task", "status"), [("plan", 0), ("ci", 1), ("--list", 0)])
def test_output_that_nobody_reads_changes_no_exit_status(repo, redirection, task, status):
    repo.append(repo.kernel("mul"), "WRONG")
    command = f"set -o pipefail; {shlex.quote(sys.executable)} -m npuci {task} {redirection}"
    done = subprocess.run(["bash", "-c", command], cwd=repo.root, env=repo.env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, "")
