"""The tests that no op has make the job `other-tests`."""

import json

import pytest

from npuci.config.builder import Build, Builder
from npuci.kinds import KINDS
from npuci.kinds.base import Op
from npuci.plan.all_ops import build_of_all

PASSES = "def test_it(): assert True\n"


@pytest.fixture
def rest(ops):
    ops.write({"tests/test_weather.py": PASSES, "tests/deep/test_climate.py": PASSES, "README.md": ""})
    ops.set_builder(unpaired_tests="tests")
    ops.configure(ignore=["*.md"])
    return ops


def statuses(run):
    return {op: job["status"] for (op, _), job in run.jobs.items()}


def test_any_ops_change_selects_it_and_its_own_change_only_itself(rest):
    assert rest.chosen_by("kernels/relu.py") == {"relu", "other-tests"}
    assert rest.chosen_by("tests/test_weather.py") == {"other-tests"}
    assert rest.chosen_by("tests/test_relu.py") == {"relu"}
    assert rest.chosen_by("README.md") == set()


def test_plan_lists_each_jobs_tests_and_says_what_would_move_the_most(rest):
    rest.write({"layers/weather.py": "", "layers/climate.py": ""})
    plan = json.loads(rest.npuci("plan", "--json").expect(0).stdout)
    assert {job["op"]: job["tests"] for job in plan["jobs"]} == {
        **{name: [f"tests/test_{name}.py"] for name in ("add_norm", "norm", "relu")},
        "other-tests": ["tests/deep/test_climate.py", "tests/test_weather.py"],
    }
    (note,) = plan["notes"]
    assert note.startswith("2 of 5 test files belong to no op.")
    assert "2 are named like the files of 'layers/{op}.py'" in note


def test_it_is_no_job_while_every_test_has_an_op(ops):
    ops.write({"tests/test_helpers.py": "ONE = 1"})
    ops.append("tests/test_relu.py", "from test_helpers import ONE")
    ops.set_builder(unpaired_tests="tests")
    assert "other-tests" not in ops.project().ops


def test_it_does_not_cover_for_an_op_that_has_no_job(rest):
    rest.write({"csrc/old/arch20/old.cpp": ""})
    rest.configure(builders=[*rest.pipeline["builders"], {"kind": "generic", "ops": "csrc/{op}"}])
    rest.configure(ops={"old": {"targets": []}})
    assert rest.after_editing("csrc/old/arch20/old.cpp").uncovered


def test_it_builds_every_op_and_fails_where_no_import_shows_the_use(rest):
    rest.write({"tests/test_weather.py": "def test(): assert 'max' in open('out/relu.txt').read()"})
    rest.set_builder(build={"run": "mkdir -p out && cp {path} out/{op}.txt", "artifacts": "out/{op}.txt"})
    rest.commit()
    assert statuses(rest.npuci("ci", "--ops", "other-tests")) == {"other-tests": "passed"}
    rest.write({"kernels/relu.py": "def relu(x):\n    return abs(x)\n"})
    assert statuses(rest.npuci("ci", "--changed", "--base", "HEAD")) == {"relu": "passed", "other-tests": "failed"}


def test_it_builds_each_op_by_the_users_own_command_and_keeps_what_the_next_build_removes(rest):
    script = 'op=${1#--ops=}; rm -rf out; mkdir -p "out/$op dir" && cp "kernels/${op:?}.py" "out/$op dir/lib"'
    test = "import os\ndef test(): assert sorted(os.listdir('out')) == ['add_norm dir', 'norm dir', 'relu dir']"
    rest.write({"build.sh": script, "tests/test_weather.py": test})
    rest.set_builder(build={"run": "sh build.sh --ops={op}", "artifacts": "out/{op} dir/**"})
    rest.npuci("ci", "--ops", "other-tests").expect(0)
    rest.set_builder(build={"run": "test {op} != norm\nsh build.sh --ops={op}", "artifacts": "out/{op} dir/**"})
    assert statuses(rest.npuci("ci", "--ops", "other-tests")) == {"other-tests": "blocked"}


@pytest.mark.parametrize(("artifact", "calls"), [("dist/*.whl", 1), ("lib/{op}.so", 2)])
def test_only_a_kinds_own_command_for_one_package_is_called_without_an_op(artifact, calls):
    builder = Builder(kind="torch-extension", build=Build(run=KINDS["torch-extension"].packing[0], artifacts=artifact))
    ops = [Op(name, name, builder, (name,), ()) for name in ("add", "mul")]
    run = build_of_all(builder, ops, {"add": ["a2"], "mul": ["a2"]}).run
    assert (run.count("bash build.sh"), run.count("--ops=")) == (calls, 0 if calls == 1 else calls)


def test_tests_that_one_pytest_could_not_load_together_all_run(rest):
    option = "def pytest_addoption(parser): parser.addoption('--record')\n"
    rest.write({"tests/conftest.py": option, "bench/conftest.py": option, "bench/test_speed.py": PASSES})
    rest.write({"tests/deep/test_weather.py": "def test_it(): assert False"})
    rest.set_builder(unpaired_tests=["tests", "bench"])
    (job,) = rest.npuci("ci", "--ops", "other-tests").expect(1).jobs.values()
    assert (job["tests"]["passed"], job["tests"]["failed"]) == (3, 1)


def test_a_test_in_cpp_is_run_as_the_program_that_the_build_made(rest):
    rest.write({"tests/test_native.cpp": "", "native": "#!/bin/sh\necho '[PASS] native'"})
    build = {"run": "install -D native build/bin/test_native", "artifacts": "build/**", "shared": True}
    rest.set_builder(build=build)
    (job,) = rest.npuci("ci", "--ops", "other-tests").expect(0).jobs.values()
    assert job["tests"]["passed"] == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"unpaired_tests": "test"}, "'test' matches no file"),
        ({"test": {"run": "pytest tests/test_{op}.py"}}, "Move the key to a generic builder that has no 'ops'"),
    ],
)
def test_a_mistake_is_named(rest, keys, message):
    rest.set_builder(**keys)
    assert message in rest.mistake()


@pytest.mark.parametrize(
    ("test", "op"),
    [
        ("tests/Relu_test.py", "relu"),
        ("tests/test_npu_add_norm_fp16.py", "add_norm"),
        ("tests/ut/norm/test_shapes.py", "norm"),
        ("tests/test_relu_then_norm.py", "other-tests"),
    ],
)
def test_a_test_that_calls_no_op_is_paired_by_name_or_place_unless_two_fit(ops, test, op):
    ops.write({test: PASSES})
    ops.set_builder(tests=[], tests_by_use="tests", unpaired_tests="tests")
    assert ops.project().owner(test) == op


@pytest.mark.parametrize(
    "text", ["from upstream.test_config import *", "from upstream.test_config import (\n  test_a,\n)"]
)
def test_a_file_that_only_imports_its_tests_is_no_helper(rest, text):
    rest.write({"tests/test_config.py": text, "tests/more/test_more.py": "import upstream.test_config"})
    assert rest.project().owner("tests/test_config.py") == "other-tests"


def test_an_op_with_no_test_of_its_own_gets_that_of_its_family_if_it_is_named_there(ops):
    ops.write({"kernels/relu_backward.py": "", "kernels/relu_forward.py": ""})
    ops.append("tests/test_relu.py", "def test_backward(): torch.ops.aten.relu_backward(1)")
    ops.set_builder(tests_by_use="tests")
    tests = ops.tests_by_op()
    assert (tests["relu_backward"], tests["relu_forward"]) == (["tests/test_relu.py"], [])
