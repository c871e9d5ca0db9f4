import pytest
from support.cards import FakeHost

from npuemu import UNSUPPORTED


@pytest.fixture
def gated(repo, tmp_path):
    """A card host. A test that runs on a card leaves the file `on-card`."""
    repo.env |= FakeHost(tmp_path / "host", cards=1).env
    targets = {name: target | {"gate": "emulator"} for name, target in repo.pipeline["targets"].items()}
    repo.configure(targets=targets, pools={"cpu": {"device": "ascend"}})
    repo.set_step("test", run=f'[ "$NPUCI_EMULATED" ] || touch {tmp_path}/on-card; sh check.sh {{op}} {{junit}}')
    return repo


def test_a_job_that_passes_emulation_is_then_proved_on_the_card(gated, tmp_path):
    job = gated.npuci("ci", "--ops", "mul").expect(0).job
    assert (job["emulated"], job["card"], (tmp_path / "on-card").exists()) == (False, "0", True)


@pytest.mark.parametrize(("fault", "status"), [("WRONG", "failed"), ("#error typo", "blocked")])
def test_a_job_that_fails_emulation_takes_no_card(gated, tmp_path, fault, status):
    gated.append(gated.kernel("mul"), fault)
    job = gated.npuci("ci", "--ops", "mul").expect(1).job
    assert (job["status"], job["emulated"], (tmp_path / "on-card").exists()) == (status, True, False)


@pytest.mark.parametrize("step", ["build", "test"])
def test_an_unsupported_job_goes_straight_to_the_card(gated, step):
    command = gated.pipeline["builders"][0][step]["run"]
    gated.set_step(step, run=f'if [ "$NPUCI_EMULATED" ]; then echo "Matmul is {UNSUPPORTED}"; exit 1; fi; {command}')
    job = gated.npuci("ci", "--ops", "mul").expect(0).job
    assert (job["status"], job["emulated"], job["card"]) == ("passed", False, "0")
    assert f"Matmul is {UNSUPPORTED}" in job["notes"][-1]


@pytest.mark.parametrize("step", ["build", "test"])
def test_a_step_that_needs_a_part_of_cann_which_the_emulator_lacks_is_untested(one_op, step):
    one_op.configure(pools={"cpu": {"device": "emulator"}})
    one_op.set_step(step, run="atc --model=add.onnx")
    job = one_op.npuci("ci").expect(1).job
    assert job["status"] == "untested"
    assert f"the program atc is {UNSUPPORTED}" in job["message"]


def test_a_failed_test_that_only_mentions_a_missing_part_of_cann_stays_failed(one_op):
    one_op.configure(pools={"cpu": {"device": "emulator"}})
    one_op.write({"tests/add/test_add.py": "import os\ndef test_a():\n    os.system('atc')\n    assert 0\n"})
    assert one_op.npuci("ci").expect(1).job["status"] == "failed"


def test_a_warning_of_the_emulator_is_a_note_of_a_job_that_passes(one_op):
    one_op.configure(pools={"cpu": {"device": "emulator"}})
    line = "$PWD/add.asc:3: warning: it writes padding [gm-padding] (launched at /a b/builds/79642bb5dd/work/add.asc:9)"
    tidied = "add.asc:3: warning: it writes padding [gm-padding] (launched at add.asc:9)"
    source = f"import os\ndef test_a(): os.system('for _ in 1 2; do echo \"{line}\"; done >> $NPUEMU_WARNINGS')\n"
    one_op.write({"tests/add/test_add.py": source})
    assert one_op.npuci("ci").expect(0).job["notes"].count(tidied) == 1


def test_with_only_the_emulator_an_unsupported_op_is_untested(one_op):
    one_op.configure(pools={"cpu": {"device": "emulator"}})
    source = f"def test_a(): pass\ndef test_b(): raise RuntimeError('Sort is {UNSUPPORTED}')\n"
    one_op.write({"tests/add/test_add.py": source})
    job = one_op.npuci("ci").expect(1).job
    assert (job["status"], job["tests"]["failed"]) == ("untested", 0)
    assert UNSUPPORTED in job["message"]

    one_op.append("tests/add/test_add.py", "def test_c(): assert 0")
    assert one_op.npuci("ci").expect(1).job["status"] == "failed"
