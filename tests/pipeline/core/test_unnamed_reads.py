"""A step that would pass where a file is absent gets the file, and a change to it selects the job."""

import pytest
from support.repo import Repo

from npuci.config.load import load_config
from npuci.plan.inputs import Inputs
from npuci.plan.project import Project
from npuci.plan.select import Selection, make_plan

BOTH = {"add", "mul"}
ADD = "applications/llm/add"
READER = '#include <cstdio>\nFILE* table(const char* op) {{ char name[99]; {}; return fopen(name, "r"); }}\n'


@pytest.fixture
def two_ops(tmp_path, monkeypatch):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"], "mul": ["arch22"]})
    monkeypatch.setenv("NPUCI_CACHE", str(repo.cache))
    return repo


def selected_and_given(repo, path):
    """Return the ops that the uncommitted change selects, and those whose jobs get the path."""
    project = Project(load_config(repo.root))
    plan, inputs = make_plan(project, Selection(changed=True)), Inputs(project)
    return {job.op.name for job in plan.jobs}, {job.op.name for job in project.matrix if path in inputs.for_job(job)}


@pytest.mark.parametrize(
    ("files", "path", "readers"),
    [
        ({"build.sh": "cat docs/tables/*.csv"}, "docs/tables/sizes.csv", BOTH),
        ({"build.sh": '[ ! -f docs/limits.md ] || cat "$TOP/docs/limits.md"'}, "docs/limits.md", BOTH),
        ({"build.sh": "sh tools/pack.sh", "tools/pack.sh": "cp -r docs out"}, "docs/a/b.txt", BOTH),
        ({"CMakeLists.txt": "file(GLOB notes ${CMAKE_SOURCE_DIR}/docs/*.txt)"}, "docs/notes.txt", BOTH),
        ({"setup.py": "from pathlib import Path\nPath('README.md').read_text()"}, "README.md", BOTH),
        ({f"{ADD}/arch22/CMakeLists.txt": "file(READ ../shapes.md shapes)"}, f"{ADD}/shapes.md", {"add"}),
        ({f"{ADD}/gen.py": "import glob\nglob.glob('docs/add/*.md')"}, "docs/add/api.md", {"add"}),
        ({"build.sh": "# see docs/build.md"}, "docs/build.md", set()),
        ({"build.sh": "ls applications/*"}, f"{ADD}/README.md", set()),
        ({"tools/release.sh": "cat docs/news.md"}, "docs/news.md", set()),
    ],
)
def test_an_ignored_file_goes_to_the_builds_that_read_it(two_ops, files, path, readers):
    two_ops.write(files | {path: "before\n"})
    two_ops.commit()
    two_ops.append(path)
    assert selected_and_given(two_ops, path) == (readers, readers)
    two_ops.git("rm", "-qf", path)
    assert selected_and_given(two_ops, path)[0] == readers
    two_ops.commit()
    two_ops.write({path: "new\n"})
    assert selected_and_given(two_ops, path) == (readers, readers)


@pytest.mark.parametrize(
    ("code", "path", "readers"),
    [
        ('sprintf(name, "tuning/%s.cfg", op)', "tuning/add.cfg", BOTH),
        ('std::string(op) + ".cfg"', "tuning/add.cfg", BOTH),
        ('strcpy(name, "docs/table.md")', "docs/table.md", {"add"}),
        ('strcpy(name, "applications/llm/mul/sizes.bin")', "applications/llm/mul/sizes.bin", BOTH),
        ('strcpy(name, "sizes.bin")', "applications/llm/mul/sizes.bin", {"mul"}),
        ('strcpy(name, "other.cfg")', "tuning/add.cfg", {"mul"}),
    ],
)
def test_a_file_goes_to_the_compiled_code_that_may_open_it(two_ops, code, path, readers):
    two_ops.write({f"{ADD}/table.cpp": READER.format(code), path: "before\n"})
    two_ops.write({"tests/mul/test_tuning.py": "TUNING = 'tuning/add.cfg'\n"})  # so it is not every job's anyway
    two_ops.commit()
    two_ops.append(path)
    assert selected_and_given(two_ops, path) == (readers, readers)


@pytest.mark.parametrize(("source", "lookers"), [(f"{ADD}/root.cpp", {"add"}), ("common/root.cpp", BOTH)])
def test_a_document_that_compiled_code_only_looks_for_selects_it_by_going_or_coming(two_ops, source, lookers):
    two_ops.write({source: 'DIR* root(string at) { return access(at + "/README.md") ? 0 : opendir(at); }\n'})
    two_ops.commit()
    two_ops.append("README.md")
    assert selected_and_given(two_ops, "README.md") == (set(), lookers)
    two_ops.git("rm", "-qf", "README.md")
    assert selected_and_given(two_ops, "README.md")[0] == lookers


def test_a_build_that_passes_without_an_ignored_file_fails_with_it(project):
    project.append("build.sh", 'for table in docs/*.csv; do [ ! -f $table ] || cat $table >> "out/lib$1.so"; done')
    project.commit()
    project.write({"docs/sizes.csv": "WRONG\n"})
    assert project.npuci("ci", "--changed").expect(1).job["status"] == "failed"


def test_a_test_without_sources_gets_what_the_ops_library_opens(one_op):
    one_op.write({f"{ADD}/table.cpp": READER.format('sprintf(name, "%s.tab", op)'), f"{ADD}/add.tab": "WRONG\n"})
    loading = 'c++ -shared -fPIC applications/llm/$1/table.cpp -o "out/lib$1.so"'
    test = """
        import ctypes
        def test_no_table():
            stem = "/".join(["applications", "llm", "add", "add"])
            assert not ctypes.CDLL("out/libadd.so")._Z5tablePKc(stem.encode())
    """
    one_op.write({"build.sh": f"mkdir -p out; {loading}\n", "tests/add/test_add.py": test})
    one_op.set_step("test", sources=False)
    assert "test_no_table" in one_op.npuci("ci").expect(1).job["message"]


def test_a_test_that_asks_git_for_the_files_gets_them_all_and_none_of_npucis(project):
    test = """
        import subprocess
        def test_every_file():
            files = subprocess.run(["git", "ls-files"], capture_output=True, text=True).stdout.split()
            assert not [file for file in files if file.startswith((".npuci", "out/")) or open(file).read() == "WRONG"]
    """
    project.write({"tests/add/test_files.py": test, "docs/guide.md": "sound"})
    project.commit()
    project.npuci("ci").expect(0)
    project.write({"docs/guide.md": "WRONG"})
    assert "docs/guide.md" in project.npuci("ci", "--changed").expect(1).job["message"]


def test_a_build_can_ask_git_for_the_root(two_ops):
    two_ops.set_step("build", run='top=$(git rev-parse --show-toplevel) && cd "$top" && sh build.sh {op} {arch}')
    two_ops.commit()
    two_ops.append(two_ops.kernel("add"))
    assert two_ops.npuci("ci", "--changed").expect(0).job["op"] == "add"
