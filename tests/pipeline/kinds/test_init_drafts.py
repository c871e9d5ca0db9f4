"""`init` on repos that fit no kind exactly. What it writes plans, says what is a guess, and hides no source code."""

import random
import re
import shutil

import pytest
from projects import cann_op, changed_ops, jobs, make, planned
from support.repo import Repo

from npuci.config.load import load_config
from npuci.errors import UsageError
from npuci.plan.coverage import tests_of as listed_tests
from npuci.plan.project import Project
from npuci.plan.roots import Roots
from npuci.repo.references import is_test_file
from npuci.scaffold.init import init

TRITON = "import triton\n\n@triton.jit\ndef kernel(): ...\n\ndef run(): kernel()\n"
TAKES_FLAGS = {"build.sh": "# --pkg --ops --soc\n"}
PROGRAM = "find_package(ASC)\nproject(p LANGUAGES ASC)\nadd_executable(demo demo.asc)\n"


def text_of(repo):
    return (repo.root / "pipeline.yaml").read_text()


def said_by_init(repo):
    (repo.root / "pipeline.yaml").unlink()
    return "\n".join(init(repo.root))


def registered(path, **files):
    return {name: text for name, text in cann_op(path, **files).items() if name != "build.sh"}


def test_an_arch_folder_of_an_unknown_chip_gets_a_draft_target(root):
    files = TAKES_FLAGS | {"算子/add/arch32/add.asc": "", "算子/add/arch99/add.asc": ""}
    repo = make(root, files, demo="asc-cmake")
    assert {job.arch for job in planned(repo, ops=("add",)).jobs} == {"arch32", "arch99"}
    assert "DRAFT. Set 'soc'" in text_of(repo)
    assert "The chip of arch99 is unknown" in said_by_init(repo)


def test_the_second_of_two_namesakes_is_left_out_in_plain_sight_and_not_ignored(root):
    repo = make(root, one="msopgen", two="msopgen")
    assert {job.op.name: job.op.path for job in planned(repo).jobs} == {"square_custom": "one", "other-tests": ""}
    repo.append("two/op_kernel/square_custom.cpp")
    assert "two/op_kernel/square_custom.cpp" in planned(repo, changed=True).uncovered[0]
    assert "Not built, since other ops have the same names: two." in said_by_init(repo)


def test_source_code_among_the_documents_is_not_ignored(root):
    files = {"docs/guide/CMakeLists.txt": PROGRAM, "docs/guide/demo.asc": "", "docs/a.png": "", "tasks.py": "mine"}
    repo = make(root, files | {".github/gen.py": "", ".github/workflows/ci.yml": ""})
    assert jobs(repo) == {("guide", "atlas-a2")}
    ignored = Project(load_config(root)).ignored
    assert set(filter(ignored, repo.git("ls-files").split())) == {"docs/a.png", ".github/workflows/ci.yml"}


def test_the_workflows_that_init_writes_select_no_job(root):
    repo = make(root, top="asc-cmake")
    (root / "pipeline.yaml").unlink()
    list(init(root, "gitea"))
    repo.commit()
    repo.append(".gitea/workflows/npuci.yml", "# edited")
    assert changed_ops(repo) == set()


def test_python_ops_are_found_and_run_as_init_wrote_them(root):
    files = {
        "lib/__init__.py": "",
        "lib/ops/__init__.py": "",
        "lib/ops/double.py": "def double(x): return 2 * x\n",
        "lib/ops/halve.py": "def halve(x): return x / 2\n",
        "lib/cli.py": "",
        "tests/test_double.py": "from lib.ops.double import double\ndef test_it(): assert double(1) == 2\n",
        "tests/test_division.py": "from lib.ops.halve import halve\ndef test_it(): assert halve(2) == 1\n",
    }
    repo = make(root, files)
    assert "DRAFT. Only a test's name says that these are ops: lib/ops/double.py." in text_of(repo)
    repo.append("lib/ops/halve.py", "def halve(x): return x")
    repo.configure(pools={"atlas-a2": {"device": "none"}})
    run = repo.npuci("ci").expect(1)
    assert {op: job["status"] for (op, _), job in run.jobs.items()} == {"double": "passed", "other-tests": "failed"}


def test_a_package_that_the_root_cannot_import_is_tested_as_a_wheel(root):
    files = {"pyproject.toml": "[project]\nname = 'lib'\n", "src/lib/norm.py": TRITON, "tests/test_norm.py": ""}
    (builder,) = make(root, files).pipeline["builders"]
    assert builder["build"]["shared"]
    assert "pip wheel" in builder["build"]["run"]


def test_python_ops_beside_compiled_ones_get_a_builder_of_their_own(root):
    files = TAKES_FLAGS | {
        "applications/llm/abs/arch22/abs.asc": "",
        "applications/driving/common/ops/ball_query.py": "",
        "applications/driving/model/train.py": "",
        "applications/llm/layer_norm.py": "import torch\n",
        "tests/layer_norm/test_layer_norm.py": "",
        "guide/{op}/arch22/{op}.asc": "",
        "tests/abs/test_abs.py": "",
        "tests/ball_query/test_ball_query.py": "",
    }
    repo = make(root, files)
    assert {job.op.name: job.op.builder.kind for job in planned(repo).jobs} == {
        "abs": "torch-extension",
        "ball_query": "generic",
        "layer_norm": "generic",
    }


def test_registered_ops_that_one_script_packs_into_a_wheel_get_a_draft(root):
    """As in sgl-kernel-npu: the folders are those of CANN's repos, and build.sh takes none of their flags."""
    files = {
        "build.sh": "getopts a: flag; python setup.py bdist_wheel; mv dist/*.whl output/\n",
        **registered("csrc/lora"),
        **registered("csrc/deepep/ops2"),
        "csrc/deepep/ops2/build.sh": "",
        "python/lib/setup.py": "",
        "python/lib/lib/norm/rms.py": TRITON,
        "python/lib/lib/moe/gate.py": TRITON,
        "tests/python/test_rms.py": "from lib.norm.rms import run\ndef test_it(): run()\n",
        "tests/python/test_gate.py": "from lib.moe.gate import run\ndef test_it(): init_process_group(run())\n",
    }
    repo = make(root, files)
    (builder,) = repo.pipeline["builders"]
    assert (builder["kind"], builder["build"]["artifacts"]) == ("generic", "output/*.whl")
    assert {op for op, _ in jobs(repo)} == {"lora", "deepep", "rms", "gate"}
    assert '#   "gate": {cards: 2}' in text_of(repo)
    repo.append("python/lib/lib/norm/rms.py", "# edited")
    assert changed_ops(repo) == {"rms"}
    assert re.search("No tests for deepep, lora.*is a draft", said_by_init(repo), re.DOTALL)


def test_nested_ops_below_a_sub_folder_are_found(root):
    """As in vllm-ascend."""
    files = {
        "setup.py": "",
        "csrc/build.sh": TAKES_FLAGS["build.sh"],
        **registered("csrc/moe/gating"),
        **registered("csrc/attention/sparse/select", socs=("ascend910b", "ascend910_93")),
        "csrc/moe/common/op_host/shared.cpp": "",
        "csrc/kernels/bgmv.cpp": "__global__ void bgmv() {}",
        "tests/e2e/ops/test_gating.py": "",
    }
    repo = make(root, files)
    assert jobs(repo) == {(op, target) for op in ("gating", "select", "bgmv") for target in ("atlas-a2", "atlas-a3")}
    assert "pip wheel" in repo.pipeline["builders"][0]["build"]["run"]


def test_a_guess_beside_a_sure_builder_is_a_draft_that_runs(root):
    repo = make(root, registered("extra/deep/gating") | {"tests/test_gating.py": ""}, demo="asc-cmake")
    assert {op for op, _ in jobs(repo)} == {"demo", "gating"}
    assert "DRAFT. The build is a guess" in text_of(repo)


@pytest.mark.parametrize(("files", "test"), [({}, {"sources": False}), ({"applications/llm/abs/cases.json": ""}, None)])
def test_tests_do_without_the_sources_unless_they_might_read_them(root, files, test):
    repo = make(root, TAKES_FLAGS | {"applications/llm/abs/arch22/abs.asc": ""} | files)
    assert repo.pipeline["builders"][0].get("test") == test


def test_a_build_script_that_lacks_the_kinds_flags_is_pointed_out(root):
    repo = make(root, {"build.sh": "make --soc=$1", "applications/llm/abs/arch22/abs.asc": ""})
    assert "passes --ops to a build.sh, and none here names that" in said_by_init(repo)


def random_files(chance):
    names = ["add", "ops", "common", "tests", "docs", "null", "1.10", "a b", "算子", "x:y", "#1", "it's", "{op}", "*"]
    shapes = [
        lambda at: {f"{at}/{chance.choice(['arch22', 'arch35', 'arch20', 'arch77'])}/k.asc": ""},
        lambda at: {f"{at}/CMakeLists.txt": PROGRAM, f"{at}/demo.asc": ""},
        lambda at: registered(at, socs=chance.sample(["ascend910b", "ascend310b", "ascend950"], 1)),
        lambda at: registered(at) | {f"{at}/build.sh": ""},
        lambda at: {f"{at}.py": TRITON, f"tests/test_{at.rpartition('/')[2]}.py": ""},
        lambda at: {f"{at}.cpp": "__global__ void k() {}"},
    ]
    files = dict(chance.choice([{}, TAKES_FLAGS, {"build.sh": ""}, {"setup.py": ""}]))
    for _ in range(chance.randint(1, 5)):
        files |= chance.choice(shapes)("/".join(chance.choices(names, k=chance.randint(1, 3))))
    return files


@pytest.mark.parametrize("seed", range(30))
def test_whatever_init_writes_plans_gives_each_test_a_job_and_ignores_no_source(root, seed):
    repo, files = Repo(root), random_files(random.Random(seed))
    repo.write(files)
    try:
        list(init(root))
    except UsageError:
        assert not (root / "pipeline.yaml").exists()
        return
    assert planned(repo).jobs
    project = Project(load_config(root))
    specimens = {file for file in files if "{" in file and is_test_file(file)}
    assert not any(map(project.ignored, files.keys() - specimens))
    with_job = {test for job in project.matrix for test in listed_tests(Roots(project), job)}
    assert with_job >= set(filter(is_test_file, files)) - specimens


def test_what_would_stop_the_first_run_is_named(root):
    make(root / "library", top="asc-cmake")
    files = {
        "CMakeLists.txt": "find_package(ASC)\n",
        "demo/CMakeLists.txt": "add_executable(demo demo.asc)\n",
        "demo/demo.asc": "",
        "plugin/CMakeLists.txt": "file(DOWNLOAD ${URL} json.zip)\n",
    }
    repo = make(root, files)
    shutil.rmtree(root / "library")
    (root / "library").mkdir()
    said = said_by_init(repo)
    assert "library is a submodule that is not checked out" in said
    assert "configures plugin/CMakeLists.txt, which downloads" in said
