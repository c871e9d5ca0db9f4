"""Each kind from `init` to a verdict: on the emulator where it can, else on stand-ins for CANN and a card."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from projects import STAND_INS, cann_op, changed_ops, edit, jobs, make
from support.cards import FakeHost
from support.repo import Repo
from support.samples import ROOT

from npuci.evidence.junit import read_junit


@pytest.fixture
def cann(tmp_path):
    """The environment of a host that has a card and CANN."""
    home = tmp_path / "cann"
    home.mkdir()
    env = FakeHost(tmp_path / "host", cards=1).env
    return env | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]]),
        "ASCEND_HOME_PATH": str(home),
        "ASCEND_STAND_INS": str(STAND_INS),
    }


def outcomes(repo):
    return {case.name: str(case.outcome) for case in read_junit(repo.root / "reports/latest/junit.xml")}


def test_asc_cmake_runs_on_the_emulator_with_each_targets_arch(root):
    repo = make(root, top="asc-cmake")
    run = repo.npuci("ci").expect(0)
    assert {key: (job["emulated"], job["tests"]["passed"]) for key, job in run.jobs.items()} == {
        ("axpy", "atlas-a2"): (True, 2),
        ("axpy", "ascend-950"): (True, 2),
    }
    edit(repo, "axpy.asc", "AscendC::Add(", "AscendC::Sub(")
    edit(repo, "axpy.asc", "? 0 : 1", "? 0 : 0")
    repo.write(
        {"scripts/gen_data.py": "open('data', 'w')", "scripts/verify_result.py": "open('data'); print('test pass!')"}
    )
    repo.npuci("ci", "--targets", "atlas-a2").expect(1)
    assert outcomes(repo) == {"blocks=1": "failed", "blocks=8": "failed", "test": "passed"}


def test_tbe_is_packed_installed_and_tested_with_what_it_imports(root, cann):
    build = 'mkdir -p build_out/vendors/tbe; sh "$ASCEND_STAND_INS/pack.sh" build_out build_out/custom_opp.run\n'
    repo = make(root, {"build.sh": build}, top="tbe")
    python = Path(cann["ASCEND_HOME_PATH"], "python")
    shutil.copytree(ROOT / "src/npuemu/tbe", python / "tbe")
    assert repo.npuci("ci", env=cann | {"PYTHONPATH": str(python)}).expect(0).job["tests"]["passed"] == 7
    assert not Path(cann["ASCEND_HOME_PATH"], "opp").exists()


def test_tbe_runs_on_the_emulator_and_a_fault_fails(root):
    repo = make(root, {"build.sh": "exit 1  # needs CANN\n"}, top="tbe")
    job = repo.npuci("ci").expect(0).job
    assert (job["emulated"], job["tests"]["passed"]) == (True, 7)

    edit(repo, "tbe/impl/squared_distance.py", "vsub", "vadd")
    assert repo.npuci("ci").expect(1).job["tests"]["failed"] == 4

    edit(repo, "tbe/impl/squared_distance.py", "import dsl, tvm", "import dsl, tik, tvm")
    run = repo.npuci("ci")
    assert run.job["status"] == "untested"
    assert "TIK (tbe.tik) is not supported by the emulator" in run.output


def test_cann_ops_passes_only_what_ran_on_the_card(root, cann):
    example, unit = {"examples__test_aclnn_op_cpp": ""}, {"tests__ut__test_tiling_cpp": "TEST(small)\nTEST(large)\n"}
    files = (
        cann_op("norm/good", **example, **unit)
        | cann_op("experimental/norm/good", kernel="// wrong", **example)
        | cann_op("norm/no_example", **unit)
        | cann_op("norm/op", examples__test_aclnn_op_cpp="int main() { return 0; }", **unit)
        | cann_op("norm/other_arch", examples__arch35__test_aclnn_op_cpp="")
        | cann_op("norm/unseen", examples__test_aclnn_op_cpp="UNSEEN", **unit)
        | cann_op("norm/no_gtests", **example, tests__ut__test_tiling_cpp="")
        | cann_op("norm/aicpu", **example, tests__ut__op_kernel_aicpu__test_kernel_cpp="TEST(cpu)")
        | cann_op("norm/not_searched", examples__arch__test_aclnn_op_cpp="")
        | {"tests/ut/common/context.cpp": ""}
    )
    repo = make(root, files)
    run = repo.npuci("ci", env=cann).expect(1)
    assert {op: job["status"] for (op, _), job in run.jobs.items()} == {
        "good": "passed",
        "experimental.good": "failed",
        "no_example": "untested",
        "op": "untested",
        "other_arch": "untested",
        "unseen": "failed",
        "no_gtests": "failed",
        "aicpu": "passed",
        "not_searched": "untested",
    }
    without_card = {op for (op, _), job in run.jobs.items() if not job["card"]}
    assert without_card == {"no_example", "other_arch", "no_gtests", "not_searched"}
    repo.commit()
    repo.append("tests/ut/common/context.cpp")
    planned = {job["op"]: job["host_only"] for job in repo.plan("--changed")["jobs"]}
    assert planned == dict.fromkeys((op for op, _ in run.jobs), True)
    assert run.jobs["good", "atlas-a2"]["tests"]["passed"] == 3
    repo.set_step("test", env={"NPUCI_EXAMPLE": "optional"})
    assert repo.npuci("ci", "--ops", "no_example", env=cann).expect(0).job["tests"]["passed"] == 2


# Like CANN's, it writes into its own folder and takes all of the host's cards unless it is told a number.
TEST_KIT = """\
import argparse, csv, pathlib
parser = argparse.ArgumentParser()
for name in ("mode", "-i", "-o", "--plugin", "--dev"):
    parser.add_argument(name)
given, options = parser.parse_known_args()
pathlib.Path(__file__).with_name("compiled.so").touch()
assert given.dev == "1" and list(pathlib.Path(given.plugin).glob("assets/*.py"))
with open(given.o, "w") as file:
    file.write("testcase_name,precision_status\\n")
    for row in csv.DictReader(open(given.i)):
        is_right = row.get("call") in (None, " ".join([given.mode, *options]))
        file.write(f"{row['testcase_name']},{row['wanted'] if is_right else options}\\n")
"""
OWN_CI = """\
    local cmd="python3 -m ttk kernel -i ${cases} -o ${log}/${name}.csv --plugin ${tests} -c --pc=8 ${filter}"
    python3 -m ttk aclnn --plugin "$tests" --compare close \\
        --dev 8 -i "$cases" 2>&1 | tee log
"""


def test_every_sort_of_case_runs_with_the_repos_own_options_and_none_is_dropped_in_silence(root, cann, tmp_path):
    calls = {"kernel": "kernel -c --pc=8", "aclnn": "aclnn --compare close", "e2e": "e2e"}
    cases = {f"tests__st__ttk_{m}_op_csv": f"testcase_name,wanted,call\n{m},PASS,{call}\n" for m, call in calls.items()}
    files = cann_op("norm/op", tests__assets__spec_py="", examples__test_aclnn_op_cpp="", **cases)
    repo = make(root, files | {"scripts/ci/ops_st_test.sh": OWN_CI})
    job = repo.npuci("ci", env=cann).expect(1).job
    assert job["status"] == "untested"
    assert "norm/op/tests/st/ttk_e2e_op.csv: CANN's test kit cannot start" in job["message"]

    third_party = Repo(tmp_path / "third party")
    third_party.write({"opbase/version": "1", "ops-test-kit/ttk/__main__.py": TEST_KIT})
    repo.npuci("ci", env=cann | {"NPUCI_THIRD_PARTY": str(third_party.root)}).expect(0)
    assert outcomes(repo) == dict.fromkeys([*calls, "test_aclnn_op"], "passed")
    assert not list(third_party.root.rglob("compiled.so"))


def test_cann_ops_gets_its_own_copy_of_the_third_party_folder_and_runs_the_test_kit(root, cann, tmp_path):
    def with_cases(path, rows):
        call = ",kernel -d=false -b=release\n"  # with no CI of its own, a repo's ops keep their own tolerances
        cases = {"tests__st__arch22__ttk_kernel_op_csv": "testcase_name,wanted,call\n" + rows.replace("\n", call)}
        return cann_op(path, tests__assets__golden_py="", **cases)

    third_party = Repo(tmp_path / "third party")
    third_party.write({"opbase/version": "1", "ops-test-kit/ttk/__main__.py": TEST_KIT})
    files = (
        with_cases("norm/good", "a,PASS\nb,PASS\n") | with_cases("norm/bad", "c,FAIL\n") | with_cases("norm/none", "")
    )
    repo = make(root, files)
    run = repo.npuci("ci", env=cann | {"NPUCI_THIRD_PARTY": str(third_party.root)}).expect(1)
    assert outcomes(repo) == {"a": "passed", "b": "passed", "c": "failed", "none ran": "failed"}
    assert run.jobs["good", "atlas-a2"]["status"] == "passed"
    assert all("unpacked opbase 1" in log.read_text() for log in repo.root.glob("reports/runs/**/build.log"))
    assert not (third_party.root / "unpacked").exists()

    repo.configure(pools={"atlas-a2": {"device": "ascend", "third_party": str(third_party.root)}})
    repo.npuci("ci", "--ops", "good", env=cann).expect(0)
    assert repo.npuci("ci", "--ops", "good", env=cann).expect(0).job["build"] == "cached"
    third_party.write({"opbase/version": "22"})
    assert repo.npuci("ci", "--ops", "good", env=cann).expect(0).job["build"] == "built"


def test_cann_ops_passes_the_number_of_compilers_to_a_build_script_that_takes_it(root, cann):
    repo = make(root, cann_op("norm/good", examples__test_aclnn_op_cpp=""))
    repo.configure(pools={"atlas-a2": {"device": "ascend", "env": {"CMAKE_BUILD_PARALLEL_LEVEL": "7"}}})
    repo.npuci("ci", env=cann).expect(0)
    assert "7 compilers" in next(repo.root.glob("reports/runs/**/build.log")).read_text()


def test_a_missing_third_party_folder_is_the_hosts_fault(root, cann):
    repo = make(root, cann_op("norm/good"))
    assert "'third_party' or NPUCI_THIRD_PARTY" in repo.npuci("doctor").output
    run = repo.npuci("ci", env=cann | {"NPUCI_THIRD_PARTY": "/no/such"}).expect(3)
    assert run.job["message"] == "/no/such is no folder on this host. Create it, or correct NPUCI_THIRD_PARTY."


WHEEL_BUILD = """\
mkdir -p dist stage/fused-1.dist-info
cp -r fused stage
cc -shared -x c applications/driving/ops/add/arch22/add.c -o stage/fused/libfused.so
cd stage
printf 'Metadata-Version: 2.1\\nName: fused\\nVersion: 1\\n' > fused-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' > fused-1.dist-info/WHEEL
touch fused-1.dist-info/RECORD
python -m zipfile -c ../dist/fused-1-py3-none-any.whl *
"""


def test_a_wheel_is_tested_as_installed_not_as_the_source_package(root, cann):
    files = {
        "build.sh": WHEEL_BUILD,
        "setup.py": "",
        "fused/__init__.py": "import ctypes\nlibrary = ctypes.CDLL(__path__[0] + '/libfused.so')\n",
        "applications/driving/ops/add/arch22/add.c": "int answer(void) { return 42; }\n",
        "tests/add/test_add.py": "import fused\ndef test_it(): assert fused.library.answer() == 42\n",
    }
    repo = make(root, files)
    assert repo.npuci("ci", "--ops", "add", env=cann).expect(0).job["tests"]["passed"] == 1
    assert not list(Path(sys.prefix).glob("lib/*/site-packages/fused*"))


def test_cann_ops_runs_the_unit_tests_of_shared_code_once_with_no_card_and_only_when_that_code_changes(root, cann):
    shared = {
        "norm/common/op_host/shapes.cpp": "",
        "norm/common/tests/ut/op_host/test_shapes.cpp": "TEST(shapes)",
        "common/src/log.cpp": "",
    }
    repo = make(root, cann_op("norm/op", ("ascend910b", "ascend950"), examples__test_aclnn_op_cpp="") | shared)
    assert jobs(repo) == {("op", "atlas-a2"), ("op", "ascend-950"), ("other-tests", "atlas-a2")}
    assert repo.npuci("ci", "--ops", "other-tests", env=cann).expect(0).job["status"] == "passed"
    assert outcomes(repo) == {"shapes": "passed"}  # the stand-in's unit tests fail on a card
    for path in (*shared, "norm/op/op_kernel/op.cpp"):
        repo.append(path, "int x;")
        assert ("other-tests" in changed_ops(repo)) == (path in shared)
        repo.commit()


def test_a_cann_op_has_the_tests_in_its_folder_under_either_spelling(root, cann):
    files = {"examples__test_aclnn_op_cpp": "", "example__test_aclnn_old_cpp": "", "test__ut__test_x_cpp": "TEST(x)"}
    repo = make(root, cann_op("norm/op", **files))
    assert jobs(repo) == {("op", "atlas-a2")}
    repo.npuci("ci", env=cann).expect(0)
    assert outcomes(repo) == {"x": "passed", "test_aclnn_op": "passed"}

    repo.configure(builders=[{"kind": "cann-ops"}])  # without the excuse that init wrote
    job = repo.npuci("ci", env=cann).expect(1).job
    assert job["status"] == "untested"
    assert "norm/op/example/test_aclnn_old.cpp lies in example/, where build.sh does not look" in job["message"]
