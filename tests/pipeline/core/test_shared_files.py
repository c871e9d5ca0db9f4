"""Files that no op owns: which jobs get them, and which changes no job covers."""

import shutil

import pytest
from support.repo import BUILD, Repo

from npuci.config.load import load_config
from npuci.errors import UsageError
from npuci.plan.inputs import Inputs
from npuci.plan.project import Project
from npuci.plan.select import Selection, make_plan

FAILING = "def test_more():\n    assert False\n"


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return Repo.create(tmp_path_factory.mktemp("shared") / "repo", {op: ["arch22"] for op in ("add", "mul", "sub")})


@pytest.fixture
def ops(pristine, tmp_path, monkeypatch):
    """A repo of three ops, to be planned in this process."""
    monkeypatch.setenv("NPUCI_CACHE", str(tmp_path / "cache"))
    return Repo(shutil.copytree(pristine.root, tmp_path / "ops"))


def given(repo, files):
    repo.write(files)
    repo.commit()


def planned(repo):
    return make_plan(Project(load_config(repo.root)), Selection(changed=True))


def users(repo, path):
    """The ops that an edit of the file selects, which must be those whose workspace holds it."""
    repo.append(path, "# edited")
    inputs = Inputs(Project(load_config(repo.root)))
    holders = {job.op.name for job in inputs.project.matrix if path in inputs.for_test(job)}
    plan = planned(repo)
    assert ({job.op.name for job in plan.jobs}, plan.uncovered) == (holders, ())
    return " ".join(sorted(holders))


def test_a_new_case_that_a_glob_finds_fails_as_by_hand(project):
    source = """
        import glob, pytest

        @pytest.mark.parametrize("path", glob.glob("tests/golden/*.json"))
        def test_case(path):
            assert "WRONG" not in open(path).read()
    """
    project.set_step("test", run="python -m pytest {tests} --junitxml={junit}")
    given(project, {"tests/add/test_golden.py": source})
    project.write({"tests/golden/large.json": "WRONG"})
    job = project.npuci("ci", "--changed").expect(1).job
    assert (job["status"], job["tests"]["failed"]) == ("failed", 1)


def test_settings_of_pytest_at_the_root_reach_the_tests(project):
    project.set_step("test", run="python -m pytest {tests} --junitxml={junit}")
    given(project, {"tests/add/check_more.py": FAILING})
    project.write({"pytest.toml": '[pytest]\npython_files = ["test_*.py", "check_*.py"]\n'})
    assert project.npuci("ci", "--changed").expect(1).job["tests"]["failed"] == 1


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("tests/mul/test_mul.py", "", "add"),
        ("tests/mul/test_mul.py", "open(f'{name}.json'); import_module('json')", "add"),
        ("tests/mul/test_mul.py", "glob.glob(pattern)", "add mul"),
        ("tests/mul/test_mul.py", "os.listdir(folder)", "add mul"),
        ("tests/mul/test_mul.py", "import_module('sha' + name)", "add mul"),
        ("tests/mul/test_mul.py", "run_path(name + '.py')", "add mul"),
        ("tests/mul/test_mul.py", "run_path(f'shapes/{name}')", "add mul"),
        ("tests/mul/test_mul.py", "run_path(ROOT / 'shapes' / name)", "add mul"),
        ("tests/mul/more.sh", 'for file in "$ROOT"/shapes/*; do :; done', "add mul"),
        ("applications/llm/mul/CMakeLists.txt", "file(GLOB_RECURSE SCRIPTS ${ROOT}/*.py)", "add mul"),
        ("tests/mul/cases.yaml", "- {golden: ../../shapes/table.py, atol: 1.5e3}", "add mul"),
        ("tests/mul/cases.yaml", "- {golden: other.py, atol: 1.5e3}", "add"),
        ("tests/mul/test_mul.cpp", 'system("python3 " + root + "/table.py");', "add mul"),
        ("tests/mul/more.sh", "python -m shapes.table", "add mul"),
        ("tests/mul/more.sh", 'cat $(find shapes -name "$1.*")', "add mul"),
        ("tests/mul/more.sh", 'folder=shapes\ncat "$folder/$1"', "add mul"),
        ("tests/mul/more.sh", "shapes --all", "add"),
        ("pytest.toml", 'addopts = ["-p", "shapes.table"]', "add mul sub"),
        ("tools/untraced.py", "import shapes.table", "add mul sub"),
    ],
)
def test_a_file_that_one_op_names_also_goes_to_those_that_could_find_it(ops, file, text, expected):
    given(ops, {"shapes/table.py": "", "tests/add/test_add.py": "import shapes.table", file: text})
    assert users(ops, "shapes/table.py") == expected


def test_a_wildcard_in_a_command_finds_a_file_for_every_op(ops):
    ops.set_step("build", run="cat shapes/*.py; sh build.sh {op} {arch}")
    given(ops, {"shapes/table.py": "", "tests/add/test_add.py": "import shapes.table"})
    assert users(ops, "shapes/table.py") == "add mul sub"


def test_a_header_goes_to_its_includers_whatever_lists_folders(ops):
    files = {"common/tiling.h": "", "common/unused.h": '#include "tiling.h"', "tests/conftest.py": "os.walk(top)"}
    given(ops, files | {ops.kernel("add"): '#include "tiling.h"'})
    assert users(ops, "common/tiling.h") == "add"
    ops.commit()
    assert users(ops, "common/unused.h") == "add mul sub"


def test_a_pattern_with_a_placeholder_gives_a_file_to_one_op(ops):
    ops.set_step("test", inputs=["data/{op}"])
    given(ops, {"data/mul/cases.bin": "", "tests/conftest.py": "os.walk(top)"})
    assert users(ops, "data/mul/cases.bin") == "mul"


def test_a_tool_that_names_an_ops_file_does_not_spread_it(ops):
    given(ops, {"tools/plot.py": "import tests.mul.test_mul"})
    assert users(ops, "tests/mul/test_mul.py") == "mul"


def test_deleting_an_untraced_file_selects_everything(ops):
    given(ops, {"flags.txt": "", "tests/mul/test_mul.py": "os.listdir()"})
    (ops.root / "flags.txt").unlink()
    assert len(planned(ops).jobs) == 3


def test_a_cmake_file_may_add_a_category_that_is_not_the_ops(one_op):
    vision = "applications/vision"
    one_op.write({f"{vision}/CMakeLists.txt": "", f"{vision}/resize/arch22/resize.asc": ""})
    one_op.write({"applications/CMakeLists.txt": "add_subdirectory(llm)\nadd_subdirectory(vision)\n"})
    one_op.write({"build.sh": f'(cd applications && cd vision && ls "$(echo CMake)Lists.txt") || exit 1\n{BUILD}'})
    one_op.npuci("ci", "--ops", "add").expect(0)


STRAY = {
    "pyops/query.py": "",
    "tests/query/test_query.py": "import pyops.query",
    "tests/query/cases/small.json": "",
}


@pytest.mark.parametrize(
    ("path", "text", "words"),
    [
        ("pyops/query.py", "# edited", "only tests that no op owns use it, such as tests/query/test_query.py"),
        ("pyops/query.py", None, "was deleted, but only tests that no op owns use it"),
        ("tests/query/cases/large.json", "", "only tests that no op owns use it"),
        ("tests/query/test_query.py", "# edited", "Add them to a builder's 'tests'"),
        ("tests/test_all.py", "", "no op owns its tests"),
        ("applications/llm/new/new.asc", "", "a kernel that no op owns"),
        ("csrc/new.cpp", 'extern "C" __global__ __aicore__ void run() {}', "a kernel that no op owns"),
        ("tests/mul/arch35/test_more.py", "", "'mul' has no job on a target for arch35"),
    ],
)
def test_a_change_that_no_job_covers_is_named_with_its_remedy(ops, path, text, words):
    given(ops, STRAY)
    if text is None:
        (ops.root / path).unlink()
    else:
        ops.write({path: text})
    (line,) = planned(ops).uncovered
    assert line.startswith(path)
    assert words in line
    ops.configure(ignore=["tests/query", path])
    assert planned(ops).uncovered == ()


def test_what_a_job_does_use_or_nobody_changed_is_not_held_against_a_change(ops):
    given(ops, STRAY | {"tests/test_utils.py": "", "tests/add/test_add.py": "import test_utils, pyops.query"})
    for path in ("tests/test_utils.py", "pyops/query.py", ops.kernel("mul")):
        ops.append(path, "# edited")
    ops.write({"tools/new.cfg": "", "csrc/host.cpp": "// no __global__ here"})
    assert planned(ops).uncovered == ()
    ops.commit()
    shutil.rmtree(ops.root / "tests/query")
    assert planned(ops).uncovered == ()


def test_an_uncovered_change_fails_the_run_and_shows_in_the_plan(one_op):
    one_op.write({"applications/llm/new/new.asc": "", "tests/new/test_new.py": FAILING})
    run = one_op.npuci("ci", "--changed").expect(1)
    assert run.job["status"] == "passed"
    assert [line.split()[0] for line in run.summary["uncovered"]] == [
        "applications/llm/new/new.asc",
        "tests/new/test_new.py",
    ]
    assert one_op.plan("--changed")["uncovered"] == run.summary["uncovered"]
    assert "Not covered: tests/new/test_new.py was added" in one_op.npuci("plan", "--changed").expect(0).stdout


def test_a_builder_that_could_never_apply_is_refused(ops):
    (general,) = ops.pipeline["builders"]
    special = general | {"ops": "applications/llm/mul", "test": {"timeout": 7200}}
    ops.configure(builders=[general, special])
    with pytest.raises(UsageError, match=r"already has 'mul'.*move this one up"):
        planned(ops)
    ops.configure(builders=[special, general])
    assert {job.op.name: job.op.builder.test.timeout for job in planned(ops).jobs} == {
        "add": 600,
        "mul": 7200,
        "sub": 600,
    }
