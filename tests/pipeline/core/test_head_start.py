"""The tests' interpreter loads pytest and torch during the build, and no test can tell that from a start by hand.

A small package stands in for torch. It notes each import, and the build waits for the first.
"""

import json
import os
import shutil
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest
from support.repo import Repo, is_running, wait_until

from npuci.execute.specs import TestSpec as Spec
from npuci.execute.testing.head_start import HeadStart

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a head start needs a second core")

TORCH = """
    import ctypes, json, os, warnings
    from pathlib import Path

    import helper
    try:
        import optional
    except ImportError:
        optional = None

    VERSION = 1
    THREADS = os.environ.get("THREADS")
    _here = Path(__file__).parent
    for _library in _here.glob("*.so"):
        ctypes.CDLL(str(_library))
    warnings.warn("an old way", PendingDeprecationWarning)
    with (_here.parents[1] / "imports").open("a") as _stream:
        print(json.dumps({"pid": os.getpid(), "files": os.listdir()}), file=_stream)
"""
TEST = "import torch\n\ndef test_it():\n    assert {}\n"


class Project(Repo):
    @property
    def imports(self):
        notes = self.root.parent / "imports"
        return [json.loads(line) for line in notes.read_text().splitlines()] if notes.exists() else []

    def build(self, then=":"):
        wait = f"until [ -s {self.root.parent}/imports ]; do sleep 0.05; done"
        self.set_step("build", run=f"{wait}; sh build.sh {{op}} {{arch}} && {then}", timeout=120)

    def test(self, code):
        self.write({"tests/add/test_add.py": code})

    def ci(self):
        self.commit()
        return self.npuci("ci")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "site/torch").mkdir(parents=True)
    (tmp_path / "site/__pycache__").mkdir()
    (tmp_path / "site/torch/__init__.py").write_text(textwrap.dedent(TORCH))
    (tmp_path / "site/helper.py").write_text("OWNER = 'host'\n")
    project = Project.create(tmp_path / "repo", {"add": ["arch22"]}, quick=False)
    project.env["PYTHONPATH"] = str(tmp_path / "site")
    project.build()
    return project


@pytest.mark.parametrize("program", ["python -m pytest", "pytest"])
def test_torch_is_loaded_once_before_any_file_is_there_and_the_process_is_as_usual(project, program):
    project.set_step("test", run=f"{program} {{tests}} -k 'not other' --junitxml={{junit}}", env={"MINE": "1"})
    project.test(f"""
        import os, signal, subprocess, sys
        WAS_LOADED = "torch" in sys.modules
        import torch

        def test_it():
            import npuci_pytest
            assert not WAS_LOADED and sys.modules["torch"] is torch and torch.__spec__.loader.path == torch.__file__
            assert open("out/libadd.so").read() == "// add on arch22\\n" and os.environ["MINE"] == "1"
            assert (os.getcwd() in sys.path) == {program != "pytest"}
            assert sys.argv[1:4] == ["tests/add", "-k", "not other"]
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler and os.read(0, 1) == b""
            assert npuci_pytest.__file__.startswith(os.getcwd())
            subprocess.run([sys.executable, "-c", ""], check=True)
    """)
    run = project.ci().expect(0)
    assert [each["files"] for each in project.imports] == [[]]
    assert "1 passed" in (project.root / "reports" / run.job["steps"][-1]["log"]).read_text()


# In each of these, the torch that was loaded early would pass the test. By hand it fails.
STALE = {
    "the build makes a module that torch looks for": {"build": "touch optional.py", "holds": "not torch.optional"},
    "the build makes a module that hides one of torch's": {
        "build": "echo 'OWNER = 0' > helper.py",
        "holds": "torch.helper.OWNER",
    },
    "torch is upgraded during the build": {
        "build": 'echo "VERSION = 2" >> "$PYTHONPATH/torch/__init__.py"',
        "holds": "torch.VERSION == 1",
    },
    "a package is installed during the build": {
        "build": 'touch "$PYTHONPATH/optional.py"',
        "holds": "not torch.optional",
    },
    "a conftest sets a variable": {"conftest": "import os; os.environ['THREADS'] = '1'", "holds": "not torch.THREADS"},
    "a conftest mocks a module": {
        "conftest": "import sys, unittest.mock; sys.modules['optional'] = unittest.mock.Mock()",
        "holds": "not torch.optional",
    },
}


@pytest.mark.parametrize("case", STALE.values(), ids=STALE)
def test_a_stale_import_cannot_pass(project, case):
    project.build(case.get("build", ":") + " && touch made.py")
    project.set_step("build", artifacts=["out/lib{op}.so", "*.py"])
    project.write({"tests/conftest.py": case.get("conftest", "")})
    project.test(TEST.format(case["holds"]))
    run = project.ci().expect(1)
    assert (run.job["status"], run.job["tests"]["failed"]) == ("failed", 1), run.output
    assert [bool(each["files"]) for each in project.imports] == [False, True]


def test_pytest_is_loaded_early_for_tests_without_torch(project):
    project.set_step("build", run="sh build.sh {op} {arch}")
    project.test("import sys\n\ndef test_it():\n    assert '_npuci_preload' in sys.modules\n")
    project.ci().expect(0)
    assert project.imports == []


def test_a_module_that_hides_one_of_pytests_fails_as_it_does_by_hand(project):
    project.set_step("build", run="sh build.sh {op} {arch} && echo 'raise SystemExit(\"hidden\")' > pluggy.py")
    project.set_step("build", artifacts=["out/lib{op}.so", "pluggy.py"])
    project.test("def test_it():\n    pass\n")
    run = project.ci().expect(1)
    assert "hidden" in (project.root / "reports" / run.job["steps"][-1]["log"]).read_text()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_library_that_needs_torchs_fails_if_it_is_loaded_first(project, tmp_path):
    base = tmp_path / "site/torch/libbase.so"
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libbase.so", "-o", base], check=True)
    project.build(f"cc -shared -xc /dev/null -Wl,--no-as-needed -L{base.parent} -lbase -o out/libadd.so")
    project.test("import ctypes\nctypes.CDLL('out/libadd.so')\n" + TEST.format(True))
    assert "libbase.so: cannot open" in project.ci().expect(1).stdout


def test_a_warning_of_the_import_meets_the_tests_settings(project):
    project.write({"pytest.ini": "[pytest]\nfilterwarnings = error\n"})
    project.test(TEST.format(True))
    assert "an old way" in project.ci().expect(1).stdout


def test_no_test_runs_twice_where_another_process_collects_them(project, tmp_path):
    project.set_step("test", run="python -m pytest {tests} -n 1")
    project.test(TEST.format(f"open('{tmp_path}/runs', 'a').write('x')"))
    project.ci().expect(0)
    assert (tmp_path / "runs").read_text() == "x"


def test_a_crash_is_followed_by_a_new_process(project):
    project.test("import os, torch\n\ndef test_crash():\n    os.abort()\n\ndef test_next():\n    pass\n")
    run = project.ci().expect(1)
    assert "killed by SIGABRT" in run.stdout
    assert run.job["tests"]["passed"] == 1
    build, test = run.job["steps"][-2:]
    assert (build["name"], test["name"], len(project.imports)) == ("build", "test", 2)


@pytest.mark.parametrize("ending", ["failure", "interrupt"])
def test_a_build_that_does_not_pass_leaves_no_process(project, ending):
    project.build("false" if ending == "failure" else "sleep 600")
    project.test(TEST.format(True))
    project.commit()
    with project.start("ci", "--watch", "--ops", "add", stderr=subprocess.STDOUT) as watcher:
        try:
            (early,) = wait_until(lambda: project.imports, 120)
            if ending == "interrupt":
                project.build("false")  # an edit stops the run
            next(line for line in watcher.stdout if line.startswith("Watching for edits"))
            assert not any(is_running(each["pid"]) for each in (early, *project.imports))
            assert not list(Path(project.cache).glob("work/*/*/work"))
        finally:
            watcher.send_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("changes", "suits"),
    [
        ({}, True),
        ({"command": 'python3 -m pytest {tests} -m "a or b" --basetemp={scratch}/t\n'}, True),
        ({"values": {"tests": ["tests/a b", "测试"]}}, True),
        ({"command": "pytest tests/*.py"}, False),
        ({"command": 'pytest "$(cat list)"'}, False),
        ({"command": "pytest a; pytest b"}, False),
        ({"command": "pytest a\npytest b"}, False),
        ({"command": "X=1 pytest"}, False),
        ({"command": "pytest < input"}, False),
        ({"prepare": "pip install ."}, False),
        ({"env": {"LD_PRELOAD": "libop.so"}}, False),
        ({"env": {"OPS": "{scratch}"}}, False),
        ({"image": "cann"}, False),
        ({"device": "ascend"}, False),
    ],
    ids=repr,
)
def test_only_a_plain_call_of_pytest_on_this_host_starts_early(changes, suits):
    fields = dict.fromkeys(("op", "arch", "soc", "npu_arch", "kind", "image", "files"), "")
    fields |= {"device": "none", "command": "pytest {tests}", "values": {"tests": ["tests/add"]}, "env": {}}
    fields |= {"timeout": 1, "reuse": True, "max_skipped": 0, "require": (), "forbid": ()}
    assert HeadStart.suits(Spec(**fields | changes)) == suits
