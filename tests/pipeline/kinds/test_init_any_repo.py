"""`init` on models of repos that fit no kind: it names only real ops, gives each test a job, and finds commands."""

import json

import pytest
from projects import cann_op, changed_ops, jobs, make, planned

from npuci.config.load import load_config
from npuci.kinds.cann_ops import scan_cmake
from npuci.plan.coverage import tests_of as listed_tests
from npuci.plan.project import Project
from npuci.plan.roots import Roots
from npuci.repo import scans
from npuci.scaffold.draft import Draft

KERNEL = 'extern "C" __global__ __aicore__ void {}(GM_ADDR x) {{}}\n'
TRITON = "import triton\n\n@triton.jit\ndef kernel(): ...\n\ndef {}(x): kernel()\n"
PASSES = "def test_it(): assert True\n"
RUNS_TESTS = """\
for arg in "$@"; do
    case $arg in
        --ops=*) ops=${arg#*=} ;;
        --soc=*) ;;
        --run) run=yes ;;
    esac
done
[ -z "$run" ] || for op in ${ops:-$(ls test)}; do grep -q right test/$op/*.cpp && echo "[PASS] $op" || exit 1; done
"""


def by_op(repo):
    project = Project(load_config(repo.root))
    found = {}
    for job in project.matrix:
        found.setdefault(job.op.name, set()).update(listed_tests(Roots(project), job))
    return found


def statuses(repo, *arguments):
    repo.configure(pools={name: {"device": "none"} for name in repo.pipeline["pools"]})
    return {op: job["status"] for (op, _), job in repo.npuci("ci", *arguments).jobs.items()}


def test_a_host_file_and_a_kernel_are_one_op_that_the_repos_script_tests(root):
    files = {"build.sh": RUNS_TESTS, "src/utils/handle.cpp": "", "src/utils/kernel/pad.hpp": KERNEL.format("pad")}
    for op, verdict in (("factor", "right"), ("factor_batched", "wrong")):
        files |= {f"src/{op}/{op}_host.cpp": "", f"src/{op}/{op}_kernel.cpp": KERNEL.format(op)}
        files |= {f"test/{op}/{op}_test.cpp": f"int main() {{}} // {verdict}", f"test/{op}/data/verify.py": ""}
    repo = make(root, files)
    assert by_op(repo) == {op: {f"test/{op}/{op}_test.cpp"} for op in ("factor", "factor_batched")}
    assert "# The commands are from the flags of build.sh." in (root / "pipeline.yaml").read_text()
    repo.append("test/factor/data/verify.py", "")
    assert changed_ops(repo) == {"factor"}
    assert statuses(repo) == {"factor": "passed", "factor_batched": "failed"}


def test_a_test_that_the_script_would_not_run_for_an_op_goes_to_the_whole_run(root):
    files = {"build.sh": RUNS_TESTS, "src/scale/scale.cpp": KERNEL.format("scale")}
    files |= {"test/scale/scale_test.cpp": "right", "test/wide_scale/wide_scale_test.cpp": "wrong"}
    assert statuses(make(root, files)) == {"scale": "passed", "other-tests": "failed"}


def test_ops_with_arch_folders_and_tests_inside_get_those_targets_and_tests(root):
    files = {
        "build.sh": RUNS_TESTS,
        "src/fft/arch32/dft/fft_dft_kernel.h": KERNEL.format("dft"),
        "src/fft/arch32/api.cpp": "",
        "src/fft/arch35/c2c/fft_c2c.cpp": KERNEL.format("c2c"),
        "src/fft/tests/fft_test_arch32.cpp": "",
        "src/rfft/arch32/rfft.cpp": KERNEL.format("rfft"),
        "src/rfft/tests/rfft_test_arch32.cpp": "",
        "tests/test_common.cpp": "void report() {}",
        "tests/test_common.h": "",
    }
    repo = make(root, files)
    assert jobs(repo) == {("fft", "atlas-a2"), ("fft", "ascend-950"), ("rfft", "atlas-a2")}
    assert by_op(repo) == {op: {f"src/{op}/tests/{op}_test_arch32.cpp"} for op in ("fft", "rfft")}
    assert not planned(repo).notes


def test_kernels_that_tests_reach_through_pybind_are_paired(root):
    files = {
        "pyproject.toml": "[project]\nname = 'acme'\n",
        "python/acme/__init__.py": "from .acme_ops import *\n",
        "csrc/kernel/kernel_abs.cpp": KERNEL.format("vabs"),
        "csrc/kernel/kernel_col_sweep.cpp": KERNEL.format("sweep_fp16"),
        "csrc/kernel/kernel_utils.h": "",
        "csrc/host/ops.h": "at::Tensor run_abs(const at::Tensor &x) { LAUNCH(vabs, x); }\n"
        "at::Tensor run_inverse(const at::Tensor &x) { LAUNCH(sweep_fp16, x); }",
        "csrc/host/module.cpp": 'PYBIND11_MODULE(acme_ops, m) { m.def("abs", &run_abs);'
        'm.def("invert", &run_inverse); }',
        "tests/test_abs.py": "import acme\ndef test(): acme.abs(1)",
        "tests/test_inverse.py": "import torch\nfrom acme import invert\ndef test(): torch.abs(invert(1))",
        "examples/demo/demo.cpp": KERNEL.format("demo"),
        "examples/demo/test_demo.py": PASSES,
    }
    repo = make(root, files)
    assert by_op(repo) == {
        "abs": {"tests/test_abs.py"},
        "col_sweep": {"tests/test_inverse.py"},
        "other-tests": {"examples/demo/test_demo.py"},
    }
    repo.append("csrc/kernel/kernel_abs.cpp")
    assert changed_ops(repo) == {"abs", "other-tests"}


def test_a_library_that_replaces_torchs_ops_selects_an_op_and_those_that_call_it(root):
    names = ("hypot", "norm", "add", "erf")
    enabled = "import lib, torch\ndef test(x):\n    with lib.enabled(): {}"
    files = {
        "pytest.ini": "[pytest]\npythonpath = src\n",
        "src/lib/__init__.py": "from lib import vendors\nfrom lib.ops import *\n"
        "LIB = torch.library.Library('aten', 'IMPL')\n"
        "ALL = (('hypot.out', hypot), ('norm', norm), ('add.Tensor', add), ('erf', erf))\ndef enabled(): return ALL",
        "src/lib/ops/__init__.py": "".join(f"from .{name} import {name}\n" for name in names),
        **{f"src/lib/ops/{name}.py": TRITON.format(name) for name in names},
        "src/lib/ops/norm.py": TRITON.format("norm") + "def slow(x): return x.abs().hypot(x)",
        "src/lib/vendors/__init__.py": "def load(name): return import_module(name)",
        "src/lib/vendors/ascend/erf.py": TRITON.format("erf"),
        **{f"tests/test_{name}.py": enabled.format(f"torch.{name}(x)") for name in names},
        "tests/test_erf.py": "import math\n" + enabled.format("torch.erf(x + math.hypot(1, 2))"),
    }
    repo = make(root, files)
    assert by_op(repo) == {name: {f"tests/test_{name}.py"} for name in names}
    assert "build" not in repo.pipeline["builders"][0]
    for path, chosen in [
        ("ops/hypot", {"hypot", "norm"}),
        ("ops/add", {"add", "erf"}),
        ("vendors/ascend/erf", {"erf"}),
    ]:
        repo.append(f"src/lib/{path}.py", "")
        assert changed_ops(repo) == chosen
        repo.commit()


def test_ops_that_are_cmake_projects_are_all_found_and_built_as_the_workflow_does(root):
    workflow = {
        "on": "push",
        "jobs": {"a": {"steps": [{"working-directory": "md/shake", "run": "cmake -B build\nmake"}]}},
    }
    files = {".gitcode/workflows/ops.yml": json.dumps(workflow), "small/test_fit.py": PASSES}
    for path in ("md/shake", "control/pid/tune"):
        files |= {f"{path}/op_kernel/k.cpp": KERNEL.format("k"), f"{path}/op_host/h.cpp": ""}
        files |= {f"{path}/CMakeLists.txt": "project(p)", f"{path}/tests/ut/op_kernel/test_k.cpp": KERNEL.format("k")}
    repo = make(root, files)
    assert by_op(repo) == {
        "shake": {"md/shake/tests/ut/op_kernel/test_k.cpp"},
        "tune": {"control/pid/tune/tests/ut/op_kernel/test_k.cpp"},
        "other-tests": {"small/test_fit.py"},
    }
    assert repo.pipeline["builders"][0]["build"]["run"] == "cd {path} && cmake -B build && make"


def test_a_module_beside_ops_is_none_without_evidence(root):
    files = {
        "app/common/ops/ball_query.py": "import torch",
        "app/common/ops/operator_registry.py": "lib.define('ball_query(Tensor x) -> Tensor')",
        "app/common/ops/nms.py": "def nms(x): pass\nlib.impl('nms', nms)",
        "app/common/ops/tables.py": "",
        "tests/ball_query/test_ball_query.py": PASSES,
        "tests/test_operator_registry.py": PASSES,
    }
    assert by_op(make(root, files)).keys() == {"ball_query", "nms", "other-tests"}


def test_a_repo_with_no_op_is_one_job_that_any_change_selects(root):
    repo = make(
        root, {"lib/maths.py": "ONE = 1\n", "checks/test_all.py": "from lib.maths import ONE\ndef test(): assert ONE"}
    )
    assert statuses(repo) == {"other-tests": "passed"}
    repo.commit()
    repo.write({"lib/maths.py": "ONE = 0\n"})
    assert statuses(repo, "--changed") == {"other-tests": "failed"}


def test_an_example_with_the_name_of_an_op_keeps_its_own_job(root):
    files = {"examples/fast/setup.py": "", "examples/fast/csrc/demo/demo.cpp": KERNEL.format("demo")}
    repo = make(root, files | {"examples/fast/tests/test_demo.py": PASSES}, demo="asc-cmake")
    assert by_op(repo) == {"demo": set(), "examples.demo": {"examples/fast/tests/test_demo.py"}}


WORKFLOW = """\
on: [pull_request]
env: {STYLE: google, TOKEN: "${{ secrets.TOKEN }}"}
jobs:
  style:
    steps:
      - uses: actions/checkout@v4
      - run: pip install black
      - run: |
          pip install -q ruff
          ruff check \\
            {src}
      - {working-directory: csrc, run: 'clang-format --style=$STYLE -n *.cpp'}
      - run: pre-commit run --show-diff-on-failure
      - run: mypy ${{ matrix.package }}
      - {run: pylint src, continue-on-error: true}
      - run: tools/gpu_check.sh
"""


@pytest.mark.parametrize("dress", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_the_checks_of_pull_requests_become_steps(root, dress):
    files = {
        ".github/workflows/lint.yml": dress(WORKFLOW),
        ".github/workflows/nightly.yml": "on: schedule\njobs: {a: {steps: [{run: flake8}]}}",
        ".github/workflows/broken.yml": "jobs: [",
        ".gitlab-ci.yml": "spell: {script: [!reference [.a, b], codespell]}",
        ".pre-commit-config.yaml": "",
    }
    repo = make(root, files, top="tbe")
    assert repo.pipeline["steps"] == {
        "pre-commit": {"run": "pre-commit run --all-files"},
        "ruff": {"run": "bash -ec 'ruff check {{src}}'"},
        "clang-format": {"run": "bash -ec 'cd csrc\nclang-format --style=$STYLE -n *.cpp'", "env": {"STYLE": "google"}},
        "codespell": {"run": "codespell"},
    }
    assert "# From the job style of .github/workflows/lint.yml." in (root / "pipeline.yaml").read_text()
    assert "variables: mypy in .github/workflows/lint.yml." in "".join(Draft(root).remarks())


def test_a_wheel_is_built_as_the_job_does_that_installs_it(root):
    files = {
        ".gitlab-ci.yml": "test: {script: [make wheel, pip install out/acme*.whl, pytest]}",
        "csrc/abs.cpp": KERNEL.format("abs"),
        "tests/test_abs.py": PASSES,
    }
    assert make(root, files).pipeline["builders"][0]["build"] == {
        "run": "make wheel",
        "artifacts": "out/*.whl",
        "shared": True,
    }


def test_a_tested_module_that_only_uses_torch_is_no_op(root):
    repo = make(root, {"cache/engine.py": "import torch", "tests/test_engine.py": PASSES})
    assert by_op(repo) == {"other-tests": {"tests/test_engine.py"}}


def test_a_kernel_behind_a_python_wrapper_gets_the_wrappers_test(root):
    files = {
        "setup.py": "",
        "lib/ops/hypot.py": "import lib._C\ndef hypot(x): return lib._C.npu_hypot(x)",
        "lib/csrc/bind.cpp": 'void add_all(py::module &m) { m.def("npu_hypot", &run); }\n'
        "at::Tensor run(const at::Tensor &x) { EXEC_NPU_CMD(aclnnHypotV2, x); }",
        "kernels/hypot_v2/op_kernel/k.cpp": KERNEL.format("k"),
        "tests/test_hypot.py": "from lib.ops.hypot import hypot\ndef test(): hypot(1)",
    }
    assert by_op(make(root, files)) == {name: {"tests/test_hypot.py"} for name in ("hypot", "hypot_v2")}


def test_tests_in_python_are_not_left_to_a_script_that_may_run_only_cpp(root):
    files = {"build.sh": RUNS_TESTS, "src/scale/scale.cpp": KERNEL.format("scale"), "tests/test_scale.py": PASSES}
    (builder,) = make(root, files).pipeline["builders"]
    assert "test" not in builder
    assert builder["build"]["run"] == "bash build.sh --soc={soc} --ops={op}"


def test_a_host_file_that_registers_its_kernel_is_no_second_op(root):
    files = {"op/add_host.cpp": "OP_ADD(Add);", "op/add_kernel.cpp": KERNEL.format("add"), "tests/test_add.py": PASSES}
    assert by_op(make(root, files)) == {"add": {"tests/test_add.py"}}


def test_an_examples_package_and_experimental_torch_ops_each_get_their_own_build_beside_cann_ops(root):
    files = {
        "examples/fast/setup.py": "",
        "examples/fast/csrc/demo/demo.cpp": KERNEL.format("demo"),
        "examples/fast/tests/demo/test_demo.py": PASSES,
        "experimental/norm/wide/CMakeLists.txt": "add_sources()",
        "experimental/norm/wide/wide.cpp": KERNEL.format("wide"),
        "experimental/norm/wide/tests/test_wide.py": PASSES,
    }
    repo = make(root, cann_op("norm/op") | files)
    assert by_op(repo) == {
        "op": set(),
        "demo": {"examples/fast/tests/demo/test_demo.py"},
        "wide": {"experimental/norm/wide/tests/test_wide.py"},
    }
    _, torch_ops, example = (builder.get("build", {}).get("run") for builder in repo.pipeline["builders"])
    assert torch_ops == "bash build.sh --pkg --experimental --soc={soc} --ops={op}"
    assert example.endswith("./examples/fast")


def test_a_wrapper_and_its_kernel_are_one_op_and_a_triton_namesake_is_another(root):
    files = {"setup.py": "", "lib/__init__.py": "from .ops import npu_hypot, scan"}
    files |= {f"kernels/{op}/op_kernel/k.cpp": KERNEL.format(op) for op in ("hypot", "scan")}
    files |= {"lib/ops/npu_hypot.py": "def npu_hypot(x): pass", "lib/ops/scan.py": TRITON.format("scan")}
    files |= {f"tests/test_{op}.py": f"import lib\ndef test(): lib.{op}.{op}(1)" for op in ("npu_hypot", "scan")}
    repo = make(root, files)
    assert by_op(repo).keys() == {"hypot", "kernels.scan", "ops.scan"}
    assert by_op(repo)["hypot"] == {"tests/test_npu_hypot.py"}
    for path in ("lib/ops/npu_hypot.py", "kernels/hypot/op_kernel/k.cpp"):
        repo.append(path, "x = 1")
        assert changed_ops(repo) == {"hypot"}
        repo.commit()


def test_a_tests_name_makes_no_op_of_an_engines_own_modules(root):
    files = {
        "engine/fused.py": TRITON.format("fused"),
        **{f"engine/{name}.py": "import torch\ndef get(): pass" for name in ("platform", "context", "config")},
        "engine/meta_registration.py": "lib.impl('fused', shapes, 'Meta')",
        "engine/ops/dispatcher.py": "class Dispatcher:\n    def send(self): pass",
        "engine/ops/linear.py": "class Dense:\n    def forward(self): pass",
        "engine/ops/fla/fused.py": "def offsets(): pass",
    }
    files |= {f"tests/test_{name}.py": PASSES for name in ("fused", "platform", "context", "dispatcher", "linear")}
    assert by_op(make(root, files)).keys() == {"fused", "linear", "other-tests"}


def test_a_library_that_holds_many_kernels_is_no_op_itself(root):
    files = {f"src/comm/{name}.cpp": KERNEL.format(name) for name in ("comm_entry", "gather", "scatter", "reduce")}
    assert by_op(make(root, files)).keys() == {"gather", "scatter", "reduce"}


@pytest.mark.parametrize(("also", "status"), [("", "error"), ("scale.cpp:1:1: error: no such name", "blocked")])
def test_a_build_that_cannot_download_is_not_the_changes_fault(root, also, status):
    script = f"echo 'curl: (6) Could not resolve host: example.org'; echo '{also}'; exit 6\n{RUNS_TESTS}"
    files = {"build.sh": script, "src/scale/scale.cpp": KERNEL.format("scale"), "test/scale/scale_test.cpp": "right"}
    assert statuses(make(root, files)) == {"scale": status}


def test_what_was_read_out_of_cmake_is_read_again_by_another_reader(monkeypatch):
    before = scans._identity.__wrapped__(scan_cmake)
    checksum = scans._checksum
    monkeypatch.setattr(scans, "_checksum", lambda module: checksum(module) + (module == "npuemu.cmake"))
    assert scans._identity.__wrapped__(scan_cmake) != before


def test_an_op_in_a_folder_named_as_the_compiler_names_a_chip_runs_only_there(root):
    files = {"setup.py": "", "tests/test_add.py": PASSES, "tests/test_gelu.py": PASSES}
    files |= {f"csrc/{op}/{arch}/{op}.cpp": KERNEL.format(op) for op, arch in (("add", "dav-2201"), ("gelu", "arch35"))}
    make(root, files)
    matrix = Project(load_config(root)).matrix
    assert {(job.op.name, job.target_name) for job in matrix} == {("add", "atlas-a2"), ("gelu", "ascend-950")}


def test_what_binds_converts_or_registers_an_op_is_no_second_op(root):
    files = {
        "ops/src/clip/op_kernel/clip.cpp": KERNEL.format("clip"),
        "ops/extension/setup.py": "",
        "ops/extension/csrc/npu_clip.cpp": "TORCH_LIBRARY_IMPL(custom, PrivateUse1, m) {}",
        "ops/extension/converter/npu_clip.py": "@impl(m, 'npu_clip', 'Functionalize')\ndef convert_npu_clip(): pass",
        "models/model.py": "@torch.library.impl(lib, 'clip', 'Meta')\ndef shape(): pass",
        "models/int_mm.py": "lib.impl('_int_mm', multiply, 'CPU')",
        "tests/test_npu_clip.py": PASSES,
    }
    assert by_op(make(root, files)) == {"clip": {"tests/test_npu_clip.py"}, "int_mm": set()}


def test_a_project_that_defines_many_ops_is_none_itself(root):
    files = {f"csrc/older/op_host/{op}.cpp": f"OP_ADD({op});" for op in ("scan", "sort", "pad")}
    files |= {"setup.py": "", "csrc/scan/op_host/scan_def.cpp": "OP_ADD(Scan);", "tests/test_scan.py": PASSES}
    assert by_op(make(root, files)).keys() == {"scan"}


def test_a_module_that_builds_a_described_tbe_ops_kernel_is_part_of_it(root):
    files = {
        "tbe/impl/attention.py": "from .forward import compute",
        "tbe/op_info_cfg/ai_core/ascend910b/attention.ini": "",
    }
    files |= {f"tbe/impl/{name}.py": "from tbe import tik\ndef compute(): it.BuildCCE()" for name in ("forward", "pad")}
    repo = make(root, files)
    assert by_op(repo).keys() == {"attention", "pad"}
    repo.append("tbe/impl/forward.py", "x = 1")
    assert changed_ops(repo) == {"attention"}


def test_a_wheels_build_gets_the_documents_that_its_settings_name(root):
    settings = '[project]\nreadme = "README.md"\nlicense = {file = "LICENSE"}\n[tool.ruff]\nexclude = ["docs"]\n'
    files = {"pyproject.toml": settings, "README.md": "", "LICENSE": "", "docs/guide.md": ""}
    repo = make(root, files | {"csrc/abs/abs.cpp": KERNEL.format("abs"), "tests/test_abs.py": PASSES})
    for path, selected in (("README.md", {"abs"}), ("LICENSE", {"abs"}), ("docs/guide.md", set())):
        repo.append(path, "More.")
        assert changed_ops(repo) == selected
        repo.commit()


def test_a_program_that_writes_kernels_is_none(root):
    writes = 'void emit() { out << "extern \\"C\\" __global__ void " << name; }'
    files = {"src/codegen.cpp": writes, "src/scan.cpp": KERNEL.format("scan"), "tests/test_scan.py": PASSES}
    assert by_op(make(root, files)).keys() == {"scan"}
