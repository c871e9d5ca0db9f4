"""The merge queue, on a fake forge whose main branch requires the check."""

import asyncio
from contextlib import closing

import pytest
from busy_forge import JOINS, armed, busy_forge
from forge.fake_forge import Reply
from hosted import ENVIRON
from support import require
from support.dockerd import BUSYBOX, private_dockerd
from support.server import BEARER, Server, eventually

from npuci.engine.resources import Resources
from npuci.server.core import Server as Core
from npuci.server.home import ServerHome
from npuci.server.queue.merger import Merger


@pytest.fixture
def forge(tmp_path):
    with busy_forge(tmp_path) as forge:
        yield forge


@pytest.fixture
def server(forge, tmp_path):
    pools = {"cpu": {"device": "none", "slots": 8}}
    with Server(tmp_path / "server", {"ops": forge.settings()}, ENVIRON, pools=pools) as server:
        forge.shows(forge.tip(), "success")
        yield server


def queue(forge, server, *numbers):
    for number in numbers:
        forge.shows(number, "success")
    for number in numbers:
        forge.say(number, "/npuci merge")
        eventually(lambda number=number: any(run.in_queue for run in server.runs(pr=number)))


def jobs_in_queue(server, number):
    return [job for run in server.runs(pr=number) if run.in_queue for job in server.jobs(run)]


def test_a_failure_drops_that_entry_alone_and_a_kill_loses_nothing(forge, server):
    first, breaks, last = forge.open(armed("WRONG")), forge.open({"mul": JOINS}), forge.open({"add": "// a"})
    forge.interfere = lambda request: Reply(503, {"message": "Try again"}) if request.method == "PUT" else None
    queue(forge, server, first, breaks, last)
    server.kill()
    forge.interfere = lambda request: None
    server.start()
    assert "1 failed (mul)" in forge.said(breaks, "has left the merge queue")
    forge.shows(breaks, "failure")
    eventually(lambda: forge.merged == [first, last])
    assert jobs_in_queue(server, first) == jobs_in_queue(server, last) == []
    forge.shows(forge.tip(), "success")


def test_an_entry_that_shares_no_job_does_not_wait_and_a_push_takes_one_out(forge, server):
    slow, apart = forge.open({"mul": JOINS}), forge.open({"add": "// a"})
    behind = forge.open({"tests/mul/test_mul.py": "# more"})
    for number in (slow, apart, behind):
        forge.shows(number, "success")
    forge.say(apart, "/npuci merge", "reader")
    holds = forge.open({"relu": "HOLD"})  # so that the cards are never idle
    server.reaches("running", pr=holds)
    forge.push(armed("HOLD"))
    forge.shows(slow, "pending", "Out of date")
    forge.say(slow, "/npuci merge")
    eventually(lambda: jobs_in_queue(server, slow))
    queue(forge, server, behind, apart)
    eventually(lambda: forge.merged == [apart])
    eventually(lambda: jobs_in_queue(server, behind))  # side by side with the one ahead

    forge.update(behind, {"tests/mul/test_mul.py": "# and more"})
    forge.said(behind, "It was pushed to")
    forge.held.unlink()
    eventually(lambda: forge.merged == [apart, slow])
    assert jobs_in_queue(server, slow) == [("mul", "a2")]
    forge.shows(behind, "success")
    assert forge.merged == [apart, slow]


def test_a_step_of_the_whole_repo_runs_again_for_each_entry_and_no_job_does(forge, server):
    forge.push(lambda repo: repo.configure(steps={"size": {"run": "test $(ls docs | wc -l) -lt 2"}}))
    forge.shows(forge.tip(), "success", "4 passed")
    one, other = (forge.open({op: "// a", f"docs/{op}.md": "new"}) for op in ("add", "mul"))
    forge.interfere = lambda request: Reply(503, {"message": "Try again"}) if request.method == "PUT" else None
    queue(forge, server, one, other)
    forge.interfere = lambda request: None
    assert "1 failed (size), 1 passed" in forge.said(other, "has left the merge queue")
    assert (forge.merged, set(jobs_in_queue(server, other))) == ([one], {("size", "@repo")})


def test_a_forks_pull_request_is_merged_and_proves_nothing_for_main_or_for_another(forge, tmp_path):
    require("bwrap")
    target = {"arch": "arch22", "soc": "ascend910b", "pool": "cpu", "image": BUSYBOX}
    forge.push(lambda repo: repo.configure(targets={"a2": target}))

    def outcomes(**tests):
        runs = server.runs(**tests)
        return [(job.op, job.result.status, job.result.reused) for run in runs for job in server.jobs(run).values()]

    with private_dockerd() as docker:
        docker.image(BUSYBOX)
        with Server(tmp_path / "server", {"ops": forge.settings()}, ENVIRON | docker.env) as server:
            forge.shows(forge.tip(), "success")
            fork, behind = forge.open(armed("care"), fork=True), forge.open({"relu": "// a"})
            forge.shows(fork, "pending", "approve")
            forge.say(fork, "/npuci merge")
            forge.said(fork, "It cannot be merged yet")
            forge.say(fork, f"/npuci approve {forge.head_of(fork)}")
            forge.interfere = lambda request: Reply(503, {"message": "Try again"}) if request.method == "PUT" else None
            queue(forge, server, fork, behind)
            assert server.ended(pr=behind).is_confined
            owners = server.read(lambda store: store.database.execute("SELECT owner FROM evidence WHERE op = 'relu'"))
            assert sorted(owners) == [
                (0,),
                (0,),
                (fork,),
                (behind,),
            ]  # only main's and the pull request's own are all's

            forge.interfere = lambda request: None
            eventually(lambda: forge.merged == [fork, behind])
            forge.shows(forge.tip(), "success")
            assert outcomes(pr=fork) == [("relu", "passed", False)]
            assert outcomes(commit=forge.tip()) == [("relu", "passed", False)]


def test_a_conflict_and_the_branchs_protection_drop_an_entry(forge, server):
    first, conflicts, unreviewed = forge.open({"mul": "// a"}), forge.open({"mul": "// b"}), forge.open({"add": "// c"})
    refusal = Reply(405, {"message": "At least 1 approving review is required"})
    forge.interfere = lambda request: refusal if request.path.endswith(f"/{unreviewed}/merge") else None
    forge.shows(conflicts, "success")
    queue(forge, server, first)
    forge.say(conflicts, "/npuci merge")
    assert "onflicts with" in forge.said(conflicts, "has left the merge queue")
    queue(forge, server, unreviewed)
    assert "approving review" in forge.said(unreviewed, "has left the merge queue")
    assert forge.merged == [first]


def test_an_entry_is_tested_again_if_a_squash_of_the_one_ahead_changes_what_it_would_merge(forge, server):
    def disarms_and_joins(repo):
        repo.write({"common/tile.h": "// tile\n"})
        repo.append(repo.kernel("mul"), JOINS)

    forge.merges_by = "--squash"
    arms = forge.open(armed("WRONG"))
    stacked = forge.open(disarms_and_joins, onto=forge.head_of(arms))
    forge.interfere = lambda request: Reply(503, {"message": "Try again"}) if request.method == "PUT" else None
    queue(forge, server, arms, stacked)
    eventually(lambda: not any(run.is_open for run in server.runs(pr=stacked)))
    forge.interfere = lambda request: None
    eventually(lambda: forge.merged == [arms, stacked] or forge.check(stacked)["state"] == "failure")
    assert forge.merged == [arms]


def test_a_push_that_lands_while_the_queue_looks_at_an_entry_still_outdates_its_check(forge, server):
    number, tested_on = forge.open({"mul": "// a"}), forge.tip()
    forge.interfere = lambda request: Reply(503, {"message": "Try again"}) if request.method == "PUT" else None
    queue(forge, server, number)
    eventually(lambda: any(request.method == "PUT" for request in forge.requests))
    server.stop()

    core = Core(ServerHome.of_team(server.home), Resources(server.home / "cache"), ENVIRON)
    repo = core.repos["ops"]

    class Interrupted(Merger):
        async def _trial_on(self, *arguments):
            forge.push({"mul": "// b"})
            await repo.refresh()
            return await super()._trial_on(*arguments)

    async def look():
        await repo.refresh()
        merger = Interrupted(core, repo)
        with repo.connected() as merger._forge:
            await merger._advance("main")

    with closing(core.database):
        asyncio.run(look())
        assert core.verdicts["ops"].offers.get(number).onto == tested_on
    server.start()
    forge.shows(number, "failure", "Conflicts")


def test_an_entry_behind_a_change_of_its_host_tests_takes_no_card(forge, server):
    def with_host_tests(repo):
        repo.write({"unit/mul/cases.txt": "one\n"})
        repo.set_step("host_test", run="sh check.sh {op} {junit}", tests=["unit/{op}"])

    forge.shows(forge.push(with_host_tests), "success")
    ahead, behind = forge.open({"unit/mul/cases.txt": "two"}), forge.open({"mul": "// b"})
    forge.interfere = lambda request: Reply(503, {"message": "Try again"}) if request.method == "PUT" else None
    queue(forge, server, ahead, behind)
    forge.interfere = lambda request: None
    eventually(lambda: forge.merged == [ahead, behind])
    runs = (server.get(f"/api/v1/runs/{run.id}", headers=BEARER) for run in server.runs(pr=behind) if run.in_queue)
    steps = [step["name"] for run in runs for job in run.json()["jobs"] for step in job["steps"]]
    assert steps == ["lint", "build", "host-test"]
