"""An edit of a Python op selects its own tests and its users', though a package's `__init__.py` imports every op."""

import pytest

from npuci.plan.inputs import Inputs

EVERY_OP = {"add_norm", "norm", "relu"}


def test_an_edit_selects_the_op_and_its_users(ops):
    assert ops.chosen_by("kernels/relu.py") == {"relu"}
    assert ops.chosen_by("kernels/norm.py") == {"norm", "add_norm"}
    assert ops.chosen_by("kernels/relu.py", "tests/test_norm.py") == {"relu", "norm"}
    assert ops.chosen_by("kernels/__init__.py") == EVERY_OP


def test_a_job_still_gets_all_that_it_loads(ops):
    project = ops.project()
    assert "kernels/relu.py" in Inputs(project).for_test(project.job("norm", "atlas-a2"))


USES = {
    "an attribute": {"test": "import kernels\ndef test(): kernels.relu(1)"},
    "an alias": {"test": "import kernels as k\ndef test(): k.relu(1)"},
    "a star": {"test": "from kernels import *\ndef test(): relu(1)"},
    "getattr": {"test": "import kernels\ndef test(name): getattr(kernels, name)(1)"},
    "a late import": {"test": "def test():\n    from kernels.relu import relu"},
    "a patch": {"test": "import kernels\ndef test(): patch('kernels.relu.relu')"},
    "a computed import": {"test": "import kernels\ndef test(name): import_module('kernels.' + name)"},
    "a computed import in an op": {
        "test": "from kernels import norm\ndef test(): norm(1)",
        "kernels/norm.py": "def norm(x): return import_module('kernels.re' + 'lu').relu(x)",
    },
    "a helper's function": {
        "test": "from helper import check\ndef test(): check()",
        "tests/helper.py": "def check(): inner()\ndef inner():\n    from kernels import relu\n    relu(1)",
    },
    "a helper's import, which a rename would break": {
        "test": "from helper import ONE",
        "tests/helper.py": "from kernels.relu import relu\nONE = 1",
    },
    "another package's import": {"test": "import layers.dense", "layers/__init__.py": "from kernels.relu import relu"},
    "a fixture": {
        "test": "def test(outer): pass",
        "tests/conftest.py": "from kernels import relu\n@fixture\ndef inner(): relu\n@fixture\ndef outer(inner): pass",
    },
    "an automatic fixture": {"tests/conftest.py": "import kernels\n@fixture(autouse=True)\ndef on(): kernels.relu(1)"},
    "a table": {"test": "from kernels import ALL", "init": "ALL = []\nALL.append(relu)"},
    "a registry": {"test": "from kernels import get\ndef test(): get('relu')", "init": "def get(name): pass"},
    "torch.ops": {
        "test": "import kernels\nops = torch.ops.acme\ndef test(): ops.rectify(1)",
        "kernels/relu.py": "@torch.library.custom_op('acme::rectify')\ndef relu(x): pass",
    },
    "a script": {
        "test": "def test(): run('tests/go.sh')",
        "tests/go.sh": "python tests/go.py",
        "tests/go.py": "from kernels import relu",
    },
    "a helper that does not parse": {"test": "import helper", "tests/helper.py": "import kernels\ndef ("},
}
SHARED = {"test": "import kernels, lib.run\ndef test(): lib.run.run()", "lib/names.py": "NAMES = ['relu']"}
RUNS = "from lib.names import NAMES\ndef run():\n    for name in NAMES: "
USES |= {
    f"a name in shared code, and {lookup}": SHARED | {"lib/run.py": RUNS + lookup}
    for lookup in (
        "import_module(f'kernels.{name}')",
        "import_module('kernels.' + name)",
        "import_module(f'{HOME}.{name}')",
        "import_module('.' + name, HOME)",
        "run_path(HOME / 'kernels' / name)",
        "getattr(torch.ops.acme, name)(1)",
        "getattr(torch, name)(1)",
        "Op.__subclasses__()",
    )
}
USES["a name in shared code, and the package's own names"] = SHARED | {
    "lib/run.py": f"import kernels\n{RUNS}kernels.get(name)",
    "init": "def get(name): return globals()[name]",
}
NO_USES = {
    "a name in shared code that nothing looks up": SHARED
    | {"lib/run.py": RUNS + "tune(name, getattr(torch, dtype), import_module(f'vendors.{chip}'))"},
    "another package that the op's own tests load too": {
        "tests/conftest.py": "import layers",
        "test": "import layers",
        "layers/__init__.py": "from kernels.relu import relu",
    },
    "another name of the package": {"test": "import kernels\ndef test(): kernels.norm(torch.relu(1))"},
    "a helper's other function": {
        "test": "from helper import one",
        "tests/helper.py": "def one(): pass\ndef two():\n    from kernels import relu",
    },
    "another test's fixture": {"tests/conftest.py": "from kernels import relu\n@fixture\ndef inner(): relu"},
    "a star": {"test": "from kernels import *\ndef test(): norm(1)"},
    "modules that import each other": {
        "test": "from a import x\nx.y",
        "a.py": "from b import x",
        "b.py": "from a.x import x",
    },
}


@pytest.mark.parametrize(("way", "is_user"), [*((way, True) for way in USES), *((way, False) for way in NO_USES)])
def test_each_way_to_use_an_op_is_followed(ops, way, is_user):
    files = dict((USES if is_user else NO_USES)[way])
    ops.append("kernels/__init__.py", files.pop("init", ""))
    if "test" in files:
        files["tests/test_norm.py"] = files.pop("test")
    ops.write(files)
    assert ("norm" in ops.chosen_by("kernels/relu.py")) == is_user


def test_all_that_load_an_op_run_where_its_own_tests_would_not_show_a_broken_import(ops):
    ops.configure(allow_untested=["relu"])
    assert ops.chosen_by("kernels/relu.py") == EVERY_OP
    ops.configure(allow_untested=[])
    ops.write({"tests/test_relu.py": "def test(): exec(open('kernels/relu.py').read())"})
    assert ops.chosen_by("kernels/relu.py") == EVERY_OP


@pytest.mark.parametrize("call", ["torch.ops.acme.rectify(1)", "kernels.relu.relu(1)", "kernels.load('relu')"])
def test_an_op_that_no_import_names_is_an_input_of_its_callers(ops, call):
    ops.write(
        {
            "kernels/__init__.py": "for found in pkgutil.iter_modules(__path__): import_module(found.name)",
            "kernels/relu.py": "def relu(x): pass\nlibrary.impl('rectify', relu)",
            "tests/test_relu.py": "import kernels\ndef test(): torch.ops.acme.rectify(1)",
            "tests/test_add_norm.py": f"import kernels\ndef test(): {call}",
        }
    )
    assert ops.chosen_by("kernels/relu.py") == {"relu", "add_norm"}
    project = ops.project()
    assert "kernels/relu.py" in Inputs(project).for_test(project.job("add_norm", "atlas-a2"))


@pytest.fixture
def wheel(ops):
    """Compiled ops beside the Python ones, all in one build, with tests that are not named after them."""
    ops.write(
        {
            "csrc/tri_inv/host.cpp": "at::Tensor sweep(const at::Tensor &x) { return x; }",
            "csrc/top_k/host.cpp": "OP_ADD(TopK);",
            "csrc/idle/host.cpp": "at::Tensor idle(const at::Tensor &x) { return x; }",
            "csrc/bindings.cpp": """
                at::Tensor best(const at::Tensor &x) { EXEC_NPU_CMD(aclnnTopK, x); return x.idle(); }
                TORCH_LIBRARY_IMPL(npu, PrivateUse1, m) {
                    m.impl("inverse", TORCH_FN(acme::sweep));
                    m.impl("npu_best", [](const at::Tensor &x) { return best(x); });
                    m.impl("idle", &idle);
                }
            """,
            "kernels/tiles.py": "def tile(x): return x",
            "kernels/solve.py": "from .tiles import tile\ndef solve(x): return torch.ops.npu.inverse(tile(x))",
            "tests/test_linear_systems.py": "from kernels.solve import solve\ndef test(): solve(1)",
            "tests/test_inverse.py": "def test(): torch.ops.npu.inverse(1)",
            "tests/test_sampling.py": "def test(): torch.ops.npu.npu_best(1)",
        }
    )
    build = {"run": "sh wheel.sh", "artifacts": "dist/*.whl", "shared": True}
    ops.set_builder(ops=["kernels/{op}.py", "csrc/{op}"], tests=[], tests_by_use="tests", build=build)
    return ops


def test_tests_go_to_the_ops_that_they_use(wheel):
    assert wheel.tests_by_op() == {
        **{name: [f"tests/test_{name}.py"] for name in EVERY_OP},
        "solve": ["tests/test_linear_systems.py"],
        "tri_inv": ["tests/test_inverse.py"],
        "top_k": ["tests/test_sampling.py"],
        "idle": [],
    }


def test_an_edit_of_a_compiled_op_or_a_helper_selects_its_callers(wheel):
    assert wheel.chosen_by("csrc/tri_inv/host.cpp") == {"tri_inv", "solve"}
    assert wheel.chosen_by("csrc/top_k/host.cpp") == {"top_k"}
    assert wheel.chosen_by("kernels/tiles.py") == {"solve"}


def test_an_op_gets_only_the_tests_that_can_reach_it(wheel):
    wheel.append("kernels/relu.py", "def unused(x): return torch.ops.npu.idle(x)")
    wheel.write({"kernels/slow.py": "def slow(x): pass"})
    wheel.append("tests/test_relu.py", "from kernels.slow import slow\ndef test_both(): slow(1)")
    tests = wheel.tests_by_op()
    assert (tests["idle"], tests["slow"]) == ([], ["tests/test_relu.py"])


def test_a_test_that_uses_no_op_is_reported(wheel):
    wheel.write({"tests/test_weather.py": "def test(): pass"})
    (problem,) = wheel.after_editing("tests/test_weather.py").uncovered
    assert "no op owns its tests" in problem


def test_a_change_cannot_take_a_test_from_its_op_and_leave_it_to_none(wheel):
    wheel.write({"kernels/norm.py": "def norm(x): pass", "tests/test_norm.py": "from kernels.norm import norm"})
    wheel.write({"tests/shortcuts.py": "from kernels.norm import norm\ndef run(): norm(1)"})
    wheel.write({"tests/test_weather.py": "from shortcuts import run\ndef test(): run()"})
    wheel.commit()
    assert "tests/test_weather.py" in wheel.tests_by_op()["norm"]
    wheel.git("rm", "-q", "kernels/norm.py", "tests/test_norm.py")
    (problem,) = wheel.planned(changed=True, base="HEAD").uncovered
    assert problem.startswith("tests/test_weather.py ran as a test of 'norm'")
    wheel.git("rm", "-q", "tests/test_weather.py")
    assert not wheel.planned(changed=True, base="HEAD").uncovered


def test_nor_can_an_edit_of_the_package_that_the_test_calls_it_through(wheel):
    wheel.write({"kernels/norm.py": "def norm(x): pass", "tests/test_norm.py": "from kernels.norm import norm"})
    wheel.write({"tests/test_weather.py": "import kernels\ndef test(): kernels.scale(1)"})
    wheel.append("kernels/__init__.py", "from .norm import norm as scale")
    wheel.commit()
    wheel.git("checkout", "-q", "HEAD~", "kernels/__init__.py")
    (problem,) = wheel.planned(changed=True, base="HEAD").uncovered
    assert problem.startswith("tests/test_weather.py ran as a test of 'norm'")


REGISTRY = "OPS = {}\ndef register(key):\n    return lambda f: OPS.setdefault(key, f)\ndef get(key): return OPS[key]\n"
ENTRIES = {
    "a decorator": "@register('silu')\ndef relu(x): pass",
    "a call": "def relu(x): pass\nregister('silu')(relu)",
    "a store": "def relu(x): pass\nOPS['silu'] = relu",
    "a lambda": "def relu(x): pass\nregister('silu')(lambda x: x)",
    "another's function": "def relu(x): pass\nOPS['silu'] = abs",
    "a constant": "KEY = 'silu'\n@register(KEY)\ndef relu(x): pass",
}
LOOKUPS = {
    "OPS['silu']": True,
    "get('silu')": True,
    "OPS[x]": True,
    "get(x)": True,
    "OPS.values()": True,
    "get('gelu')": False,
}


@pytest.mark.parametrize("loaded", ["by name", "by listing"])
@pytest.mark.parametrize(
    ("entry", "lookup"), [*((entry, "OPS['silu']") for entry in ENTRIES), *(("a decorator", way) for way in LOOKUPS)]
)
def test_an_op_that_may_be_taken_from_a_registry_is_used(ops, loaded, entry, lookup):
    imports = "from registry import OPS, get, register\n"
    ops.write(
        {
            "registry.py": REGISTRY,
            "kernels/relu.py": imports + ENTRIES[entry],
            "kernels/add_norm.py": f"{imports}def add_norm(x): return {lookup}",
            "kernels/norm.py": f"{imports}@register('gelu')\ndef norm(x): pass",
            "tests/test_relu.py": "import kernels, registry\ndef test(): registry.get('silu')(1)",
            "tests/test_norm.py": "import kernels, registry\ndef test(): registry.get('gelu')(1)",
        }
    )
    if loaded == "by listing":
        ops.write({"kernels/__init__.py": "for found in pkgutil.iter_modules(__path__): import_module(found.name)"})
    assert ops.chosen_by("kernels/relu.py") == ({"relu", "add_norm"} if LOOKUPS[lookup] else {"relu"})
    ops.write({"kernels/relu.py": "def relu(x): pass"})  # so it leaves the registry
    assert ("add_norm" in {job.op.name for job in ops.planned(changed=True, base="HEAD").jobs}) == LOOKUPS[lookup]
