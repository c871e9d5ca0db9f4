"""The shapes of change that the selectors of CANN's own repos get wrong."""

import random
import shutil

import pytest
from projects import cann_op, changed_ops, edit, jobs, make, planned
from support.samples import ROOT

from npuci.config.load import load_config
from npuci.plan.diff import TreeDiff
from npuci.plan.inputs import Inputs
from npuci.plan.project import Project
from npuci.plan.select import select

BOTH = ("ascend910b", "ascend950")


def includes(*names):
    return "".join(f'#include "{name}"\n' for name in names)


def depends(op, *paths):
    return f'set({op}_depends {" ".join(paths)} CACHE INTERNAL "For {op}")'


FILES = (
    cann_op("attention/prolog", kernel=includes("split.h"), op_kernel__split_h=includes("comm.h"), op_kernel__comm_h="")
    | cann_op("attention/prolog_v2", kernel=includes("../../prolog/op_kernel/split.h"))
    | cann_op("attention/prompt", kernel=f"#if __CCE_AICORE__ == 200\n{includes('old.h')}#endif", op_kernel__old_h="")
    | cann_op("attention/step", cmake=depends("step", "attention/prompt", "attention/common"))
    | cann_op(
        "attention/fused",
        ("ascend910b", "ascend910_93"),
        depends("fused", "attention/prompt", "attention/common"),
        kernel=includes("../prompt/prompt.cpp", "../common/arch32/latent.h"),
    )
    | {"attention/common/op_kernel/arch32/latent.h": "", "attention/common/op_host/shapes.cpp": ""}
    | cann_op("mc2/reduce", kernel=includes("common.h"), op_kernel__common_h="")
    | cann_op("mc2/reduce_norm", kernel=includes("../reduce/common.h"), op_kernel__more_h="")
    | cann_op("mc2/dispatch", kernel=includes("common.h"), op_kernel__common_h="")
    | cann_op("moe/gate", kernel=includes("common.h"))
    | {"common/include/kernel/common.h": "", "common/src/log.cpp": "", "cmake/func.cmake": ""}
    | {"mc2/3rd/op_host/unused.h": "", "attention/common/op_kernel/unused.h": ""}
    | {"mc2/3rd/op_host/CMakeLists.txt": "", "cmake/custom.cmake": "if(MC2 AND EXISTS mc2/3rd/op_host/CMakeLists.txt)"}
    | cann_op("norm/rms", BOTH, "add_modules_sources(DEPENDENCIES norm_common)", op_host__arch35__tiling_cpp="")
    | cann_op("norm/add_rms", BOTH, "set(USED rms)\nadd_modules_sources(DEPENDENCIES ${USED}\n ACLNNTYPE gate)")
    | cann_op("norm/layer", op_host__arch35__tiling_cpp="", tests__ut__test_layer_cpp="")
    | cann_op(
        "norm/group", BOTH, "f(COMPUTE_UNIT ascend910b ascend950 TILING_DIR arch35 arch35)", op_host__arch35__x_cpp=""
    )
    | {"norm/norm_common/op_host/limits.cpp": "", "norm/norm_common/op_host/CMakeLists.txt": ""}
)


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUCI_CACHE", str(tmp_path_factory.mktemp("cache")))
        return make(tmp_path_factory.mktemp("cann") / "repo", FILES)


@pytest.fixture
def repo(pristine, root):
    return type(pristine)(shutil.copytree(pristine.root, root))


@pytest.mark.parametrize(
    ("path", "ops"),
    [
        pytest.param("attention/prolog/op_kernel/comm.h", "prolog prolog_v2", id="through two includes"),
        pytest.param("mc2/reduce/op_kernel/common.h", "reduce reduce_norm", id="one of many namesakes"),
        pytest.param("attention/prompt/op_kernel/old.h", "prompt fused", id="conditional, through a .cpp"),
        pytest.param("attention/common/op_kernel/arch32/latent.h", "fused", id="a shared arch folder"),
        pytest.param("common/include/kernel/common.h", "gate", id="a header of the root's"),
        pytest.param("attention/prompt/op_host/prompt_def.cpp", "prompt step fused", id="<op>_depends"),
        pytest.param("norm/rms/op_kernel/rms.cpp", "rms add_rms", id="DEPENDENCIES"),
        pytest.param("norm/norm_common/op_host/limits.cpp", "rms add_rms", id="DEPENDENCIES of DEPENDENCIES"),
        pytest.param("attention/common/op_host/shapes.cpp", "prolog prolog_v2 prompt step fused", id="category"),
        pytest.param("mc2/3rd/op_host/CMakeLists.txt", "reduce reduce_norm dispatch", id="named by the root's CMake"),
        pytest.param("mc2/3rd/op_host/unused.h", "reduce reduce_norm dispatch", id="a header that none includes"),
        pytest.param("attention/common/op_kernel/unused.h", "prolog prolog_v2 prompt step fused", id="with no CMake"),
        pytest.param("norm/layer/tests/ut/test_layer.cpp", "layer", id="a test"),
    ],
)
def test_an_edit_selects_the_ops_that_it_reaches(path, ops, repo):
    repo.append(path)
    assert changed_ops(repo) == set(ops.split())


CONFIG, MODES = (f"scripts/kernel/binary_config/{name}" for name in ("ascendc_config.json", "all_ops_impl_mode.ini"))
TABLES = {
    CONFIG: '[\n  {"name":"Rms", "sync":true},\n  {"name":"Gone"},\n  {"name":"Layer",\n   "modes": {"a": 1}}\n]\n',
    MODES: "# by op\nGate=high_precision\nLayer=high_precision\n",
}


@pytest.mark.parametrize(
    ("table", "old", "new", "ops"),
    [
        pytest.param(CONFIG, "true", "false", "rms add_rms", id="with the ops that it is built into"),
        pytest.param(CONFIG, '"a": 1', '"a": 2', "layer", id="on two lines"),
        pytest.param(CONFIG, '"name":"Layer"', '"name": "Layer"', "layer", id="spacing that grep minds"),
        pytest.param(CONFIG, "}}\n", '}},\n  {"name":"Gate"}\n', "gate", id="a new last entry"),
        pytest.param(MODES, "Gate=high_precision\n", "", "gate", id="a removed line"),
        pytest.param(MODES, "by op", "by type", "", id="no entry"),
        pytest.param(CONFIG, '"Gone"', '"Gone", "auto_sync":true', "", id="no known op"),
        pytest.param(CONFIG, "true},", "false}", "", id="no JSON"),
        pytest.param(CONFIG, '"name":"Rms"', '"nmae":"Rms"', "", id="no name"),
    ],
)
def test_an_entry_of_a_table_selects_its_op_and_anything_else_there_selects_everything(table, old, new, ops, repo):
    for op in ("norm/rms", "norm/layer", "moe/gate"):
        name = op.partition("/")[2]
        edit(repo, f"{op}/op_host/{name}_def.cpp", "OP_ADD(Op)", f"OP_ADD({name.title()})")
    repo.write(TABLES)
    repo.commit()
    repo.write({table: TABLES[table].replace(old, new)})
    plan = planned(repo, changed=True)
    assert {job.op.name for job in plan.jobs} == (set(ops.split()) or {op for op, _ in jobs(repo)})
    assert all(table in job.reasons[0] for job in plan.jobs)
    assert plan.uncovered == ()


def test_the_unit_tests_cmake_file_is_built_with_every_op_and_takes_no_card(repo):
    repo.write({"cmake/ut.cmake": ""})
    assert {job.id: job.host_only for job in planned(repo, changed=True).jobs} == dict.fromkeys(jobs(repo), True)


PROTOTYPES, PLUGIN = "common/inc/op_graph/op_x_proto_extend.h", "common/src/framework/pool_onnx_plugin.cpp"
BUILT_BY_ALL = {
    PROTOTYPES: "namespace ge {\n"
    + "".join(
        f"// Of {op}\nREG_OP({op})\n  .ATTR(of_{op})\n  .OP_END_FACTORY_REG({op})\n" for op in ("Gate", "Far", "Idle")
    )
    + "}\n",
    PLUGIN: includes("op_x_proto_extend.h", "attrs.h"),
    "common/src/framework/attrs.h": "// attrs",
    "cmake/merge.cmake": f"set(headers ${{CMAKE_SOURCE_DIR}}/{PROTOTYPES})",
    ".gitcode/scripts/compile.sh": "# for the forge",
    "torch_extension/csrc/gate.cpp": "// binding",
    "torch_extension/tests/utils.py": "# helper",
    "mc2/dispatch/examples/test_geir_dispatch.cpp": "auto node = op::Far();",
    "mc2/dispatch/op_host/attrs.cpp": includes("../../../common/src/framework/attrs.h"),
    "norm/layer/tests/st/arch22/ttk_e2e_layer.csv": "",
    "moe/__init__.py": "# gathers",
    "moe/gate/torch_extension/gate.py": "",
    "experimental/extension/setup.py": "# package",
    "scripts/package/ops_x/rpm_deb/prerm.sh": "# hook",
    "scripts/package/ops_x/scripts/install.sh": "# installer",
    "version.cmake": 'set_cann_package(ops-x VERSION "9.1.0")',
    "common/src/tiling_sink/sink.cpp": includes("../../../norm/layer/op_host/shapes.h")
    + "DEVICE_IMPL_OP_OPTILING(Gate)",
    "common/src/tiling_sink/CMakeLists.txt": "add_library(opmaster SHARED sink.cpp)",
    "common/CMakeLists.txt": "add_subdirectory(src/tiling_sink)",
    "norm/layer/op_host/shapes.h": "// shapes",
}


@pytest.mark.parametrize(
    ("path", "old", "on_cards"),
    [
        pytest.param(PROTOTYPES, "of_Gate", "gate", id="an op's prototype"),
        pytest.param(PROTOTYPES, "of_Far", "dispatch", id="a prototype that an example uses"),
        pytest.param(PROTOTYPES, "of_Idle", "", id="a prototype that no op uses"),
        pytest.param(PROTOTYPES, "Of Gate", "", id="a comment"),
        pytest.param(PROTOTYPES, "namespace ge", None, id="other code"),
        pytest.param(PLUGIN, "\n", "", id="a plugin"),
        pytest.param("common/src/framework/attrs.h", "attrs", "dispatch", id="a plugin's header that an op includes"),
        pytest.param(".gitcode/scripts/compile.sh", "forge", "", id="a script of the forge's"),
        pytest.param("torch_extension/tests/utils.py", "helper", "", id="the extension's tests"),
        pytest.param("torch_extension/csrc/gate.cpp", "binding", "layer", id="the extension"),
        pytest.param("moe/__init__.py", "gathers", "layer", id="a category's part of the extension"),
        pytest.param("experimental/extension/setup.py", "package", "layer", id="an experimental extension"),
        pytest.param("scripts/package/ops_x/rpm_deb/prerm.sh", "hook", "", id="a hook for rpm"),
        pytest.param("version.cmake", "9.1", "", id="the package's version"),
        pytest.param("scripts/package/ops_x/scripts/install.sh", "installer", None, id="an installer"),
        pytest.param("common/src/tiling_sink/sink.cpp", "\n", "gate", id="tiling on the device"),
        pytest.param("norm/layer/op_host/shapes.h", "shapes", "gate layer", id="an op's header that this includes"),
    ],
)
def test_a_file_that_all_ops_build_takes_a_card_only_for_those_that_load_it(path, old, on_cards, repo):
    edit(repo, "moe/gate/op_host/gate_def.cpp", "OP_ADD(Op)", "OP_ADD(Gate)")
    repo.write(BUILT_BY_ALL)
    repo.commit()
    repo.write({path: BUILT_BY_ALL[path].replace(old, f"{old} ;" if on_cards is None else f"{old}  ")})
    plan, everything = planned(repo, changed=True), {op for op, _ in jobs(repo)}
    assert {job.op.name for job in plan.jobs} == everything or path.startswith(
        (".gitcode", "exp", "moe")
    )  # unread by builds
    expected = everything if on_cards is None else set(on_cards.split())
    assert {job.op.name for job in plan.jobs if not job.host_only} == expected

    repo.set_step("test", run="sh convert_a_model.sh")
    repo.git("commit", "-qm", "Test by a script", "pipeline.yaml")
    assert not any(job.host_only for job in planned(repo, changed=True).jobs)


@pytest.mark.parametrize(("guard", "on_cards"), [("GATE", {"gate"}), ("FAR", None)])
def test_a_prototypes_own_guard_is_part_of_its_entry(guard, on_cards, repo):
    edit(repo, "moe/gate/op_host/gate_def.cpp", "OP_ADD(Op)", "OP_ADD(Gate)")
    repo.write(BUILT_BY_ALL)
    repo.commit()
    macro = f"OPS_PROTO_DEF_{guard}"
    edit(repo, PROTOTYPES, "REG_OP(Gate)", f"#ifndef {macro}\n#define {macro}\nREG_OP(Gate)")
    edit(repo, PROTOTYPES, "FACTORY_REG(Gate)", "FACTORY_REG(Gate)\n#endif")
    due = {job.op.name for job in planned(repo, changed=True).jobs if not job.host_only}
    assert due == (on_cards or {op for op, _ in jobs(repo)})


SEARCHED = 'list(FIND FLAT "${name}" AT)\nif(NOT AT EQUAL -1)\nendif()'


@pytest.mark.parametrize(
    ("use", "added", "on_cards"),
    [
        pytest.param(SEARCHED, '"rms;"', "rms add_rms", id="an op, on which another depends"),
        pytest.param("if(name IN_LIST FLAT)\nendif()", "layer", "layer", id="asked with IN_LIST"),
        pytest.param(SEARCHED, '"to_come;"', "", id="an op that is yet to come"),
        pytest.param(SEARCHED, '"norm_common;"', None, id="a shared folder"),
        pytest.param(SEARCHED, '"rms;")\nset(FLAGS "fast"', None, id="with another change"),
        pytest.param(f"{SEARCHED}\nlist(GET MODES ${{AT}} mode)", '"rms;"', None, id="its order counts"),
        pytest.param(f"{SEARCHED}\nadd_definitions(${{FLAT}})", '"rms;"', None, id="it is used whole"),
        pytest.param("", '"rms;"', None, id="its use is not seen"),
    ],
)
def test_a_name_in_a_list_that_cmake_only_searches_takes_a_card_for_that_op(use, added, on_cards, repo):
    repo.write({"cmake/func.cmake": 'set(FLAT "gate;"\n  "step;")', "cmake/copy.cmake": use})
    repo.commit()
    repo.write({"cmake/func.cmake": f'set(FLAT "gate;"\n  "step;"\n  {added})'})
    plan, everything = planned(repo, changed=True), {op for op, _ in jobs(repo)}
    assert {job.op.name for job in plan.jobs} == everything
    expected = everything if on_cards is None else set(on_cards.split())
    assert {job.op.name for job in plan.jobs if not job.host_only} == expected


def test_a_list_that_is_not_of_ops_takes_every_card(repo):
    repo.write({"cmake/func.cmake": "set(SOCS ascend910b)\nif(soc IN_LIST SOCS)\nendif()"})
    repo.commit()
    edit(repo, "cmake/func.cmake", "ascend910b", "ascend910b ascend950")
    assert {job.id for job in planned(repo, changed=True).jobs if not job.host_only} == set(jobs(repo))


def test_a_builder_of_another_kind_reads_a_table_whole_and_costs_the_other_ops_nothing(repo):
    edit(repo, "moe/gate/op_host/gate_def.cpp", "OP_ADD(Op)", "OP_ADD(Gate)")
    other = {"kind": "generic", "ops": "tools/{op}.py", "test": {"run": f"cat {MODES}"}}
    repo.configure(builders=[*repo.pipeline["builders"], other], steps={"sorted": {"run": "true", "inputs": MODES}})
    repo.write(TABLES | {"tools/check.py": ""})
    repo.commit()
    repo.write({MODES: TABLES[MODES].replace("Gate=high_precision", "Gate=fast")})
    plan = planned(repo, changed=True)
    assert ({job.op.name for job in plan.jobs}, len(plan.steps)) == ({"gate", "check"}, 1)


def test_a_renamed_op_is_built_and_its_old_name_retired(repo):
    repo.git("mv", "mc2/dispatch", "mc2/dispatch_v2")
    plan = planned(repo, changed=True)
    assert ({job.op.name for job in plan.jobs}, plan.removed) == ({"dispatch_v2"}, ("dispatch",))


def test_deleting_what_an_op_depends_on_selects_it(repo):
    shutil.rmtree(repo.root / "norm/norm_common")
    assert changed_ops(repo) == {"rms", "add_rms"}


@pytest.mark.parametrize("path", ["cmake/func.cmake", "common/src/log.cpp", "mystery.cfg"])
def test_what_every_build_reads_or_no_rule_explains_selects_everything(path, repo):
    repo.append(path)
    assert jobs(repo, changed=True) == jobs(repo)


@pytest.mark.parametrize(
    ("path", "selected"),
    [
        ("norm/rms/op_host/arch35/tiling.cpp", {("rms", "ascend-950"), ("add_rms", "ascend-950")}),
        ("norm/layer/op_host/arch35/tiling.cpp", {("layer", "atlas-a2")}),
        ("norm/group/op_host/arch35/x.cpp", {("group", "atlas-a2"), ("group", "ascend-950")}),
    ],
    ids=["its own SoC", "none of the op's SoCs", "paired by CMake"],
)
def test_a_deep_arch_folder_goes_to_the_socs_that_may_read_it(path, selected, repo):
    repo.append(path)
    assert jobs(repo, changed=True) == selected


def test_socs_come_from_add_config_and_the_arch_map_from_the_repo(repo):
    assert repo.pipeline["targets"]["atlas-a3"]["arch"] == "arch32"
    assert {key for key in jobs(repo) if key[0] in ("fused", "layer")} == {
        ("fused", "atlas-a2"),
        ("fused", "atlas-a3"),
        ("layer", "atlas-a2"),
    }


def test_a_job_with_a_changed_input_is_always_selected(repo):
    """A shared file that loses its last known user goes to every job. That alone changes no result."""
    repo.configure(builders=[{"kind": "cann-ops", "ops": "*/{op}", "workspace": "inputs"}])
    config, chance = load_config(repo.root), random.Random(7)
    before = Project(config).at(repo.commit())
    earlier = {job.id: Inputs(before).for_job(job) for job in before.matrix}
    for _ in range(25):
        for path in chance.sample(sorted(FILES), 2):
            if chance.random() < 0.5:
                (repo.root / path).unlink()
            else:
                repo.write({path: chance.choice(list(FILES.values()))})
        after = Project(config)
        diff, inputs = TreeDiff.between(before, after), Inputs(after)
        due = {job.id for job in after.matrix if diff.paths & (inputs.for_job(job) | earlier.get(job.id, diff.paths))}
        assert due <= {job.id for job in select(diff).jobs}
        repo.write(FILES)


def test_the_replay_agrees_with_its_own_scan(repo, capsys, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import replay

    for path in ("attention/prolog/op_kernel/comm.h", "mc2/reduce/op_kernel/common.h"):
        repo.append(path)
        repo.commit()
    replay.main([str(repo.root)])
    assert "ops that the scan reached: 4; missed: 0" in capsys.readouterr().out
