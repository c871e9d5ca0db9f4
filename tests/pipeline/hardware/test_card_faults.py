import json
import random
import shutil
import sys

import pytest
from hardware_steps import Steps
from support.repo import Repo

from npuci.execute.cards.faults import Blame, diagnose, hidden_faults
from npuci.execute.cards.ledger import Ledger
from npuci.results.model import Case, Outcome, Status

ON_0 = '[ "$ASCEND_RT_VISIBLE_DEVICES" = 0 ]'
SOUND, BROKEN_0, CANNOT_TELL = {"probe": "true"}, {"probe": f"! {ON_0}"}, {"probe": "exit 77"}


def fails(text, where="true"):
    return f"if {where}; then echo 'RuntimeError: {text}'; exit 1; fi"


def quarantined():
    return [card for card in range(4) if Ledger().quarantined(card)]


def failed(message, detail="a traceback"):
    return Case("op", "test", Outcome.FAILED, message=message, detail=detail)


def cause(cases=(), output="", plog="", message=""):
    earliest = diagnose(message, cases, output, plog).earliest
    return earliest and earliest.cause


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("error code is 507015", Blame.KERNEL),
        ("aclrtSynchronizeStream failed: 507034", Blame.KERNEL),
        ("there is a Vector Core exception", Blame.KERNEL),
        ("error code is 507018", Blame.UNCLEAR),
        ("NPU out of memory. Tried to allocate 2 GiB", Blame.MEMORY),
        ("retCode=507899", Blame.CARD),
        ("TsdOpen failed. devId=0", Blame.CARD),
        ("reason=[hbm Multi-bit ECC error]", Blame.HARDWARE),
        ("ACL error: 107001", Blame.DEVICE_ID),
        ("EE1015: not supported", Blame.DRIVER),
        ("Mismatched elements: 507054 / 1000000", Blame.UNCLEAR),
        ("AssertionError: 507033 != 3", Blame.UNCLEAR),
        ("error code is 507048", Blame.UNCLEAR),
        ("call aclnnAdd failed, detail:EZ9999: Inner Error!", Blame.UNCLEAR),
        ("[ERROR] 2026-01-02-03:04:05 (PID:7, Device:0, RankID:-1) ERR00100 PTA call acl api failed", Blame.UNCLEAR),
        ("EZ9999: Inner Error! there is an aivec error exception, core id is 3", Blame.KERNEL),
        ("the difference is 0.507899, at index 15070330", None),
    ],
)
def test_signs(text, expected):
    assert cause([failed(text)]) == cause(output=text) == expected


@pytest.mark.parametrize("seed", range(20))
def test_19_the_earliest_error_decides_whatever_follows(seed):
    dice = random.Random(seed)
    causes = {
        507015: Blame.KERNEL,
        507899: Blame.CARD,
        507018: Blame.UNCLEAR,
        507054: Blame.HARDWARE,
    }
    codes = dice.choices(list(causes), k=dice.randint(1, 50))
    lines = [f"error code is {code}" for code in codes]
    assert cause(output="\n".join(lines)) == cause(list(map(failed, lines))) == causes[codes[0]]


def test_a_wrong_result_stays_the_ops_fault_though_the_card_broke_later():
    assert cause([failed("assert 1 == 2"), failed("error code is 507899")], "error code is 507899") is None


def test_the_plog_is_read_by_time_and_can_reveal_a_kernels_fault():
    plog = (
        "[ERROR] DRV(507054,python):2026-01-02-03:04:09.000.001 halMemFree failed, ret=507899\n"
        "[ERROR] RUNTIME(507054,python):2026-01-02-03:04:05.000.001 fault kernel_name=add_kernel\n"
    )
    diagnosis = diagnose("", [failed("error code is 507899")], "", plog)
    assert diagnosis.earliest.cause is Blame.KERNEL
    assert Blame.HARDWARE not in {fault.cause for fault in diagnosis.faults}


def test_19_a_kernels_fault_is_never_retried_and_the_other_tests_still_run(host, make_repo):
    repo = make_repo(host=host, cards=BROKEN_0)
    repo.set_step("test", run=f"{sys.executable} -m pytest {{tests}} --junitxml={{junit}}")
    tests = """
        import os
        poisoned = []

        def test_faults():
            poisoned.append(True)
            assert os.environ["ASCEND_RT_VISIBLE_DEVICES"] == "1", "error code is 507015"

        def test_after():
            assert not poisoned, "error code is 507899"
    """
    repo.write({"tests/add/test_add.py": tests})
    job = repo.npuci("ci").expect(1).job
    assert (job["status"], job["card"], job["tests"]["passed"], job["tests"]["failed"]) == ("failed", "0", 1, 1)
    assert quarantined() == [0]


def test_20_a_wedged_card_is_quarantined_and_the_job_passes_on_another(host, make_repo):
    plog = 'mkdir -p $ASCEND_PROCESS_LOG_PATH/debug/plog; echo "on $ASCEND_RT_VISIBLE_DEVICES" > $ASCEND_PROCESS_LOG_PATH/debug/plog/plog-1_2.log'  # noqa: E501
    repo = make_repo(f"{plog}\n{fails('error code is 507033', ON_0)}", host=host, cards=BROKEN_0)
    (host.root / "cann").mkdir()
    (host.root / "cann/version.info").write_text("Version=9.1.0\n")
    repo.env["ASCEND_HOME_PATH"] = str(host.root / "cann")
    job = repo.npuci("ci").expect(0).job
    assert (job["card"], job["flaky"], job["cann"], job["emulated"]) == ("1", True, "9.1.0", False)
    logs = {name: (repo.root / "reports" / path).read_text() for name, path in job["logs"].items()}
    assert "on 0" in logs["attempt1-plog"]
    assert "on 1" in logs["plog"]

    shutil.rmtree(repo.cache)
    first, second = json.loads(repo.npuci("cards", "--json").expect(0).stdout)["cards"]
    assert (first["health"], first["free"], second["free"]) == ("OK", False, True)
    assert "507033" in first["quarantine"]
    assert "Card 0 is out of quarantine" in repo.npuci("cards", "--release", "0").expect(0).stdout
    assert quarantined() == []


@pytest.mark.parametrize(
    ("text", "cards", "status", "card", "taken_out"),
    [
        ("error code is 507899", SOUND, Status.PASSED, "1", []),
        ("error code is 507899", CANNOT_TELL, Status.PASSED, "1", [0]),
        ("error code is 507054", SOUND, Status.PASSED, "1", [0]),
        ("error code is 507018", BROKEN_0, Status.PASSED, "1", [0]),
        ("error code is 507048", BROKEN_0, Status.PASSED, "1", [0]),
        ("error code is 507048", SOUND, Status.FAILED, "0", []),
        ("error code is 361001", BROKEN_0, Status.PASSED, "1", [0]),
        ("error code is 507018", SOUND, Status.FAILED, "0", []),
        ("error code is 507018", CANNOT_TELL, Status.FAILED, "0", []),
        ("error code is 507015", CANNOT_TELL, Status.FAILED, "0", []),
        ("NPU out of memory", SOUND, Status.FAILED, "0", []),
        ("error code is 107001", SOUND, Status.FAILED, "0", []),
        ("error code is 107001", BROKEN_0, Status.PASSED, "1", []),
        ("EE1015", BROKEN_0, Status.ERROR, "0", []),
        ("a wrong result", BROKEN_0, Status.FAILED, "0", []),
        ("error code is 507899", BROKEN_0 | {"retries": 0}, Status.ERROR, "0", [0]),
    ],
)
def test_what_follows_from_a_failure_on_the_first_card(host, tmp_path, text, cards, status, card, taken_out):
    result = Steps.on(tmp_path, cards=cards).test(fails(text, ON_0))
    assert (result.status, result.place.card, quarantined()) == (status, card, taken_out)
    assert result.retried == (status is Status.PASSED)


def test_a_probe_that_hangs_has_failed(host, tmp_path, monkeypatch):
    monkeypatch.setattr("npuci.execute.cards.probe.TIMEOUT", 3)
    result = Steps.on(tmp_path, cards={"probe": f"! {ON_0} || sleep 600"}).test(fails("error code is 507018", ON_0))
    assert (result.status, result.place.card, result.retried, quarantined()) == (Status.PASSED, "1", True, [0])


def logs(line):
    stamped = f"[ERROR] RUNTIME(77,python):2026-01-02-03:04:05.678.901 [engine.cc:12]77 {line}"
    return f"mkdir -p $ASCEND_PROCESS_LOG_PATH/debug; echo '{stamped}' > $ASCEND_PROCESS_LOG_PATH/debug/plog-77.log"


@pytest.mark.parametrize(
    ("command", "status", "card", "taken_out"),
    [
        ("echo '[W NPUStream.cpp] Warning: NPU warning, error code is 507035[Error]'", Status.FAILED, "0", [0]),
        (logs("there is an aivec error exception, core id is 3"), Status.FAILED, "0", [0]),
        ("echo 'Warning: NPU warning, error code is 507048'", Status.PASSED, "1", [0]),
        (logs("halMemFree failed, ret=507054"), Status.PASSED, "1", [0]),
        ("echo 'compared 507035 elements'", Status.PASSED, "0", []),
        (logs("rtMalloc failed, ErrCode=207001, and the allocator frees its cache"), Status.PASSED, "0", []),
        (logs("rtCtxGetCurrent failed, ErrCode=107002"), Status.PASSED, "0", []),
    ],
)
def test_a_device_error_counts_though_the_command_exits_0(host, tmp_path, command, status, card, taken_out):
    result = Steps.on(tmp_path, cards=BROKEN_0).test(f"if {ON_0}; then {command}; fi")
    assert (result.status, result.place.card, quarantined()) == (status, card, taken_out)


def test_a_known_failure_accounts_for_a_device_error_only_if_it_shows_one():
    printed = "error code is 507035"
    assert hidden_faults([failed("assert 1 == 2")], printed, "").earliest.cause is Blame.KERNEL
    excused = hidden_faults([failed(printed)], printed, "")
    assert (excused.earliest, bool(excused.faults)) == (None, True)


def test_a_crash_is_the_ops_fault_unless_the_card_is_wedged(host, tmp_path):
    crash = f"if {ON_0}; then kill -SEGV $$; fi"
    assert Steps.on(tmp_path, cards=SOUND).test(crash).status is Status.FAILED
    assert Steps.on(tmp_path, cards=BROKEN_0).test(crash).status is Status.PASSED


def test_tests_that_skip_on_a_wedged_card_run_on_another(host, tmp_path):
    skipped = "<testsuite><testcase name='test'><skipped message='no NPU'/></testcase></testsuite>"
    skip = f'if {ON_0}; then echo "{skipped}" > {{junit}}; exit; fi'
    assert Steps.on(tmp_path, cards=SOUND).test(skip).status is Status.UNTESTED
    assert Steps.on(tmp_path, cards=BROKEN_0).test(skip).status is Status.PASSED


def test_the_default_probe_blames_no_card_where_torch_npu_is_missing(host, tmp_path):
    result = Steps.on(tmp_path).test(fails("error code is 507018"))
    assert (result.status, quarantined()) == (Status.FAILED, [])
    assert "the probe could not run" in result.notes[0]


def test_retries_are_bounded_and_a_jobs_word_alone_takes_out_one_card(make_host, tmp_path):
    make_host(cards=4)
    result = Steps.on(tmp_path, cards=SOUND).test(fails("error code is 507054"))
    assert (result.status, len(result.spans), quarantined()) == (Status.ERROR, 3, [0])


def test_an_op_that_wedges_each_card_fails_on_the_second(make_host, tmp_path):
    make_host(cards=4)
    wedged = f"{tmp_path}/wedged-$ASCEND_RT_VISIBLE_DEVICES"
    result = Steps.on(tmp_path, cards={"probe": f"[ ! -e {wedged} ]"}).test(f"touch {wedged}; {fails('ret=507018')}")
    assert (result.status, quarantined()) == (Status.FAILED, [0, 1])


def test_with_no_other_card_the_fault_is_an_error_that_names_the_card(make_host, tmp_path):
    make_host(cards=1)
    result = Steps.on(tmp_path, cards=BROKEN_0).test(fails("error code is 507033"))
    assert (result.status, result.place.card) == (Status.ERROR, "0")
    assert "507033" in result.message
    assert "npuci cards --release" in result.message


def test_a_neighbour_is_blamed_for_the_memory_only_when_npu_smi_shows_one(host, tmp_path):
    host.processes[0] = 4242
    (tmp_path / "crowded.txt").write_text(host.table())
    arrives = f"if {ON_0}; then cp {tmp_path}/crowded.txt {host.root}/info.txt; fi"
    result = Steps.on(tmp_path, cards=SOUND).test(f"{arrives}\n{fails('NPU out of memory', ON_0)}")
    assert (result.status, result.place.card, quarantined()) == (Status.PASSED, "1", [])
    assert "process 4242" in result.notes[0]


def test_a_pool_that_outlives_an_upgrade_of_cann_reuses_nothing_from_before(host, tmp_path, monkeypatch):
    cann = Repo(tmp_path / "cann")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(cann.root))
    monkeypatch.setattr("npuci.execute.environments.host._IDENTITY_LIFE", 0)
    steps, results = Steps.on(tmp_path), []
    for version in ("9.0.0", "9.1.0"):
        cann.write({"version.info": f"Version={version}"})
        results += [steps.test("", reuse=True) for _ in range(2)]
    assert [result.place.cann for result in results] == ["9.0.0", "9.0.0", "9.1.0", "9.1.0"]
    assert [result.reused for result in results] == [False, True, False, True]


def test_a_result_is_not_reused_after_the_driver_changes(host, tmp_path):
    assert [Steps.on(tmp_path).test("", reuse=True).reused for _ in range(2)] == [False, True]
    host.prints(host.table().replace("25.9.0", "26.0.0"))
    assert not Steps.on(tmp_path).test("", reuse=True).reused
