"""Through a hub: jobs of several cards, and the steps that wait for none."""

import signal

import pytest
from support.cards import FakeHost
from support.repo import wait_until

pytestmark = pytest.mark.xdist_group("hub")


def host(lab, name, cards):
    return lab.runner(name, device="ascend", slots=cards, environ=FakeHost(lab.folder / name, cards=cards).env)


def on_cards(lab, repo, cards=1, **pool):
    repo.configure(pools={lab.pool: {"device": "ascend", **pool}})
    repo.set_step("test", cards=cards)
    return repo


def test_a_job_goes_to_a_host_with_enough_cards_and_to_another_if_that_dies(lab):
    host(lab, "small", 1)
    large = {name: host(lab, name, 2) for name in ("first", "second")}
    too_wide = on_cards(lab, lab.repo(name="wide"), cards=3).npuci("ci").expect(3).job
    assert "needs 3 cards of one host" in too_wide["message"]
    assert too_wide["logs"] == {}

    repo = on_cards(lab, lab.repo(held=True), cards=2)
    client = lab.start(repo)
    large.pop(lab.started().runner).signal(signal.SIGKILL)
    lab.release()
    (survivor,) = large
    assert repo.finish(client).expect(0).job["runner"] == f"{survivor}/{lab.pool}/card0,1"


def test_a_job_of_all_cards_is_not_starved_by_small_ones_that_came_later(lab):
    runner = host(lab, "only", 2)
    before = on_cards(lab, lab.repo("before", name="before", held=True))
    clients = {before: lab.start(before)}
    lab.started()
    wide = on_cards(lab, lab.repo("wide", name="wide"), cards=2)
    clients[wide] = lab.start(wide)
    wait_until(lambda: list(lab.folder.glob("only/state/cards/*.waiting")))
    after = on_cards(lab, lab.repo("a", "b", "c", name="after"))
    clients[after] = lab.start(after)
    wait_until(lambda: lab.queued() == 3)
    lab.release()
    for repo, client in clients.items():
        repo.finish(client).expect(0)
    assert [start.op for start in lab.starts[:2]] == ["before", "wide"], runner.log


@pytest.mark.parametrize("on_runner", [False, True], ids=["on the client", "on a runner"])
def test_host_tests_run_and_an_equal_build_reuses_its_pass_while_every_card_is_busy(lab, on_runner):
    host(lab, "only", 1)
    repo = on_cards(lab, lab.repo(), **{"build_pool": lab.pool} if on_runner else {})
    repo.write({"unit.sh": 'echo "on [$RUNNER] with [$ASCEND_RT_VISIBLE_DEVICES]"; echo all well\n'})
    repo.set_step("host_test", run="sh unit.sh", require="all well")
    repo.set_step("test", sources=False)
    repo.npuci("ci").expect(0)
    other = on_cards(lab, lab.repo("other", name="other", held=True))
    client = lab.start(other)
    lab.started(2)
    repo.append("build.sh", "# a comment")
    job = repo.npuci("ci").expect(0).job
    assert (job["build"], job["reused"], job["tests"]["passed"]) == ("built", True, 2)
    said = (repo.root / "reports" / job["logs"]["host-test"]).read_text()
    assert f"on [{'only' if on_runner else ''}] with []" in said
    assert repo.npuci("ci").expect(0).job["build"] == "cached"
    lab.release()
    other.finish(client).expect(0)


def test_a_runner_keeps_to_its_share_serves_two_jobs_on_an_a3_card_and_sees_a_hidden_fault(lab):
    environ = FakeHost(lab.folder / "a3", cards=2, chip="a3").env | {"ASCEND_RT_VISIBLE_DEVICES": "2,3"}
    lab.runner("a3", device="ascend", slots=4, environ=environ, cards={"probe": "true"})
    meet = f"""
        touch {lab.folder}/port-$HCCL_IF_BASE_PORT
        until [ $(ls {lab.folder} | grep -c ^port-) = 2 ]; do sleep 0.05; done
        [ $1 = add ] || echo 'Warning: NPU warning, error code is 507035'
    """
    repo = on_cards(lab, lab.repo("add", "mul", before=meet))
    repo.configure(targets={name: one | {"soc": "ascend910_93"} for name, one in repo.pipeline["targets"].items()})
    jobs = {job["op"]: (job["status"], job["card"]) for job in repo.npuci("ci").expect(1).summary["jobs"]}
    assert jobs == {"add": ("passed", "1"), "mul": ("failed", "1")}
