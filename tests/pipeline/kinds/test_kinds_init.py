"""What `init` recognises, and what each kind then selects."""

import pytest
from projects import cann_op, changed_ops, edit, findings, jobs, make, planned
from support.repo import Repo
from support.samples import ROOT

from npuci.config.load import load_config
from npuci.plan.inputs import Inputs
from npuci.plan.project import Project
from npuci.scaffold.draft import Draft


@pytest.mark.parametrize("kind", ["asc-cmake", "catlass", "msopgen", "tbe"])
def test_an_example_has_the_configuration_that_init_writes_and_no_findings(kind, root):
    repo = make(root, top=kind)
    assert (repo.root / "pipeline.yaml").read_text() == (ROOT / "examples" / kind / "pipeline.yaml").read_text()
    assert [builder["kind"] for builder in repo.pipeline["builders"]] == [kind]
    assert findings(repo) == []
    assert repo.pipeline["precision"] == {"small_values": True}


def test_init_overwrites_nothing(root):
    repo = Repo(root)
    repo.write({"pipeline.yaml": "mine", "tasks.py": "mine"})
    assert repo.npuci("init").expect(0).stdout.count("Kept") == 2
    assert (root / "pipeline.yaml").read_text() == (root / "tasks.py").read_text() == "mine"


def test_init_says_what_it_looked_for(root):
    repo = Repo(root)
    repo.write({"main.c": ""})
    assert "find_package(ASC)" in repo.npuci("init").expect(2).stderr
    assert [path.name for path in root.iterdir()] == ["main.c"]


def test_one_repo_may_mix_kinds(root):
    files = {"applications/llm/add/arch22/add.asc": "", "applications/driving/ops/voxel/arch35/voxel.asc": ""}
    repo = make(root, files, custom="msopgen", demo="asc-cmake", legacy="tbe", top="catlass")
    assert {job.op.name: job.op.builder.kind for job in planned(repo).jobs} == {
        "add": "torch-extension",
        "voxel": "torch-extension",
        "square_custom": "msopgen",
        "demo": "asc-cmake",
        "squared_distance": "tbe",
        "catlass_matmul": "catlass",
    }
    for path, op in [
        ("custom/test/device.h", "square_custom"),
        ("demo/axpy.asc", "demo"),
        ("legacy/tbe/impl/checks.py", "squared_distance"),
    ]:
        repo.append(path, "")
        assert changed_ops(repo) == {op}
        repo.commit()


def test_pools_that_runners_define_are_not_defined_again(root):
    repo = make(root, {"runners/atlas-a2.yaml": "device: ascend\n"}, top="tbe")
    assert jobs(repo) == {("squared_distance", "atlas-a2")}


def test_a_rare_soc_gets_a_target_only_for_an_op_that_has_no_other(root):
    repo = Repo(root)
    repo.write(cann_op("norm/a", ["ascend910b", "kirinx90"]) | cann_op("norm/b", ["ascend310b"]))
    text = Draft(root).text()
    assert "soc: ascend310b" in text
    assert "# Ops also support: kirinx90" in text


@pytest.mark.parametrize(
    ("old", "new", "targets"),
    [
        ("--npu-arch=${NPU_ARCH}", "--npu-arch=dav-3510", {"ascend-950"}),
        ('dav-2201 CACHE STRING "The chip to compile for: dav-2201 or dav-3510"', "dav-2201", {"atlas-a2"}),
        ("NPU_ARCH", "CHIP", {"atlas-a2", "ascend-950"}),
    ],
)
def test_a_program_runs_only_where_its_npu_arch_can_match(old, new, targets, root):
    repo = make(root, top="asc-cmake")
    edit(repo, "CMakeLists.txt", old, new)
    assert {target for _, target in jobs(repo)} == targets


def test_each_op_of_an_msopgen_project_has_its_own_socs_and_programs(root):
    files = {
        "op_host/cube_custom.cpp": 'AddConfig("ascend950"); // AddConfig("ascend910b")\nOP_ADD(CubeCustom);',
        "test_cube.cpp": "int main() { aclnnCubeCustomGetWorkspaceSize(); }",
    }
    project = Project(load_config(make(root, files, top="msopgen").root))
    found = {job.id: Inputs(project).values(job)["tests"] for job in project.matrix}
    assert found == {
        ("cube_custom", "ascend-950"): ["test_cube.cpp"],
        ("square_custom", "atlas-a2"): ["test/test_square_custom.cpp"],
        ("square_custom", "ascend-950"): ["test/test_square_custom.cpp"],
    }


def test_the_catlass_submodule_is_an_input_and_its_examples_are_no_ops(root):
    library = make(root / "catlass", {"include/catlass/arch.hpp": ""}, examples="asc-cmake")
    repo = make(root, other="tbe", top="catlass")
    assert {op for op, _ in jobs(repo)} == {"catlass_matmul", "squared_distance"}
    library.append("include/catlass/arch.hpp")
    library.commit()
    assert changed_ops(repo) == {"catlass_matmul"}


def test_a_tbe_op_is_selected_by_its_imports_alone(root):
    files = {"tbe/impl/negate.py": "", "tbe/op_info_cfg/ai_core/ascend310p/neg.ini": "[Neg]\nopFile.value=negate\n"}
    repo = make(root, files, top="tbe")
    assert jobs(repo) == {("negate", "ascend-310p"), ("squared_distance", "atlas-a2")}
    repo.append("tbe/impl/checks.py", "")
    assert changed_ops(repo) == {"squared_distance"}


def test_a_lone_tbe_module_is_an_op(root):
    repo = make(root, {"kernels/add.py": "import tbe\n\ndef add():\n    return tbe.build(None)\n"})
    assert jobs(repo) == {("add", "atlas-a2")}


def test_pre_commit_becomes_a_step_where_the_repo_has_it(root):
    assert "steps" not in make(root / "without", top="tbe").pipeline
    repo = make(root / "with", {".pre-commit-config.yaml": "repos: []\n"}, top="tbe")
    assert repo.pipeline["steps"] == {"pre-commit": {"run": "pre-commit run --all-files"}}
