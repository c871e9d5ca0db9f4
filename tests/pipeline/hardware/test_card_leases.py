import os
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hardware_steps import Steps
from support.cards import DRIVER, FakeHost
from support.repo import is_running, wait_until

from npuci.config.pool import CardSettings
from npuci.errors import CancelledError, InfrastructureError
from npuci.execute.cards.leases import Leases
from npuci.execute.cards.ledger import Holder, Ledger
from npuci.execute.cards.survey import survey
from npuci.execute.specs import Control
from npuci.results.model import Status

SHOW = 'echo "sees $ASCEND_RT_VISIBLE_DEVICES."'


def lease(control=None, avoid=(), **settings):
    return Leases("lab", CardSettings(**settings)).lease("add", "ascend910b", avoid, control or Control())


def test_21_a_host_step_is_given_its_cards_logical_id(make_host, tmp_path, monkeypatch):
    make_host(cards=[3, 4, 5])
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "0,1,2")
    steps = Steps.on(tmp_path, cards={"ids": [5]}, pass_env=["*"])
    result = steps.test(SHOW, env={"ASCEND_RT_VISIBLE_DEVICES": "0"})
    assert "sees 2." in steps.log(result)
    assert (result.place.card, result.place.chip, result.place.driver) == ("5", "910B3", DRIVER)
    assert result.spans[0].on_card


def test_a_build_takes_no_card_and_leaves_the_driver_alone(host, tmp_path):
    host.runs("exit 1")
    steps = Steps.on(tmp_path)
    assert steps.log(steps.build("echo $TORCH_DEVICE_BACKEND_AUTOLOAD"), "build") == "0\n"


def test_busy_unhealthy_and_quarantined_cards_are_passed_over(make_host):
    host = make_host(cards=5)
    host.processes[0], host.memory[1], host.health[2] = 4242, 20000, "Alarm"
    host.update()
    Ledger().quarantine(3, "a test")
    with lease() as held:
        assert held.place.card == "4"
        assert not any(card.free for card in survey(CardSettings()))
    assert [card.id for card in survey(CardSettings()) if card.free] == [4]


def test_a_card_of_another_chip_is_never_used(host, tmp_path):
    with pytest.raises(InfrastructureError, match=r"no card for ascend950 .* 0 \(910B3\)"):
        Steps.on(tmp_path, soc="ascend950").test("")
    assert Steps.on(tmp_path, soc="ascend950", cards={"chips": "910B*"}).test("").status is Status.PASSED


def test_waiting_is_visible_and_bounded(host):
    host.processes[1] = 4242
    host.update()
    said = []
    with (
        lease(),
        pytest.raises(InfrastructureError, match=r"came free in 0\.3 s"),
        lease(Control(lambda event: said.append(event.text)), wait=0.3),
    ):
        pass
    assert said == ["waiting for a card (card 0 leased; card 1 in use by process 4242 python)"]
    assert not list(Ledger().folder.glob("*.waiting"))


def test_waiting_ends_when_a_stranger_leaves(make_host):
    host = make_host(cards=1)
    host.processes[0] = 4242
    host.update()

    def leave(_):
        host.processes.clear()
        host.update()

    with lease(Control(leave)) as held:
        assert held.place.card == "0"


def test_waiting_can_be_cancelled(make_host):
    make_host(cards=1)
    cancel = threading.Event()
    with lease(), pytest.raises(CancelledError), lease(Control(lambda _: cancel.set(), cancel)):
        pass


def test_nobody_waits_for_cards_that_need_mending(host):
    host.health[0] = "Critical"
    host.update()
    Ledger().quarantine(1, "it smokes")
    with pytest.raises(InfrastructureError, match=r"card 0 unhealthy \(Critical\); card 1 quar.*it smokes"), lease():
        pass


def test_a_waiter_goes_before_a_run_that_comes_straight_back(make_host):
    make_host(cards=1)
    order, waiting = [], threading.Event()

    def wait():
        with lease(Control(lambda _: waiting.set())):
            order.append("waiter")

    with ThreadPoolExecutor() as threads:
        with lease():
            waiter = threads.submit(wait)
            assert waiting.wait(60)
        with lease():
            order.append("holder")
        waiter.result()
    assert order == ["waiter", "holder"]


def test_an_avoided_card_is_used_only_if_no_other_is_fit(host):
    with lease() as first:
        pass
    with lease(avoid=[first.place.runner]) as second:
        assert (first.place.card, second.place.card) == ("0", "1")
        with pytest.raises(InfrastructureError, match="came free"), lease(avoid=[first.place.runner], wait=0.1):
            pass
    Ledger().quarantine(1, "a test")
    with lease(avoid=[first.place.runner]) as third:
        assert third.place.card == "0"


def test_the_ledger_is_open_to_every_user_whatever_the_umask(host):
    previous = os.umask(0o077)
    try:
        with lease():
            Ledger().quarantine(1, "a test")
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [host.state, *host.state.rglob("*")]}
    finally:
        os.umask(previous)
    assert modes == {"state": 0o777, "cards": 0o777, "0.lock": 0o644, "0.holder": 0o644, "1.quarantine": 0o644}


AS_NOBODY = """
import os
from npuci.config.pool import CardSettings
from npuci.execute.cards.leases import Leases
from npuci.execute.specs import Control

leases = Leases("lab", CardSettings())
leases.cards()  # all is imported by now, wherever Python is installed
os.setuid(65534)
leases.ledger.release(1)
with leases.lease("mul", "ascend910b", (), Control()) as held:
    print(held.place.card)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_heeds_a_lease_and_can_end_a_quarantine(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        for name, value in FakeHost(folder).env.items():
            monkeypatch.setenv(name, value)
        Ledger().quarantine(1, "a test")
        with lease():
            assert subprocess.check_output([sys.executable, "-c", AS_NOBODY], text=True, cwd=folder) == "1\n"


def test_a_damaged_record_does_not_end_a_quarantine(host):
    Ledger().quarantine(0, "a test")
    (Ledger().folder / "0.quarantine").write_text("")
    with lease() as held:
        assert held.place.card == "1"


def test_a_card_whose_dead_jobs_container_cannot_be_reached_is_not_reused(host):
    Ledger().hold("0", Holder("add", 1, "session/step", "some daemon"))
    with lease() as held:
        assert held.place.card == "1"


def test_eight_runs_on_two_cards_never_share_one(host, make_repo, tmp_path):
    claim = f"{tmp_path}/on-$ASCEND_RT_VISIBLE_DEVICES"
    repos = [
        make_repo(f'mkdir "{claim}" || exit 1; sleep 0.3; rmdir "{claim}"', host=host, name=f"repo{number}")
        for number in range(8)
    ]
    with lease(), lease():  # so that all eight want a card at the same moment
        runs = [repo.start("ci") for repo in repos]
        wait_until(lambda: len(list(Ledger().folder.glob("*.waiting"))) == 8, 200)
    jobs = [repo.finish(run).expect(0).job for repo, run in zip(repos, runs, strict=True)]
    assert {job["card"] for job in jobs} == {"0", "1"}
    assert all(card.free for card in survey(CardSettings()))


def test_22_a_killed_runs_processes_are_gone_before_its_card_is_reused(make_host, make_repo, tmp_path):
    host, pid = make_host(cards=1), tmp_path / "pid"
    repo = make_repo(f"setsid sh -c 'echo $$ > {pid}; exec sleep 600' & sleep 600", host=host)
    run = repo.start("ci")
    stray = int(wait_until(lambda: pid.exists() and pid.read_text()))
    supervisor = stray
    while b"supervisor.py" not in Path(f"/proc/{supervisor}/cmdline").read_bytes():
        supervisor = int(Path(f"/proc/{supervisor}/stat").read_text().rpartition(")")[2].split()[1])
    run.send_signal(signal.SIGSTOP)  # each of the two ends the stray process when the other dies
    os.waitid(os.P_PID, run.pid, os.WSTOPPED)
    os.kill(supervisor, signal.SIGKILL)
    run.send_signal(signal.SIGKILL)
    repo.finish(run)
    assert is_running(stray)
    assert "which died" in survey(CardSettings())[0].state
    with lease():
        assert not is_running(stray)
    assert survey(CardSettings())[0].free
