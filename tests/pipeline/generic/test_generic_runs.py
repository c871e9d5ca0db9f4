"""Generic ops through the command line: plain scripts, shared builds, and a kind from a package."""

import subprocess
import sys

import pytest
from support import require
from support.cards import FakeHost

A2 = {"arch": "arch22", "soc": "ascend910b", "pool": "cpu"}
QUICK = 'echo "{op}: PASS"'
SPAWNS = """\
import multiprocessing

def test_rank(rank):
    assert rank == 0  # 第一

if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=test_rank, args=(0,))
    child.start()
    child.join()
"""
IN_POOL = """\
from concurrent.futures import {0}

def check(rank):
    assert (rank ==
            0), "rank " + str(rank)

if __name__ == "__main__":
    with {0}(2) as pool:
        for rank in range({1}):
            pool.submit(check, rank)
"""
EXPECTS = "try:\n    assert 0\nexcept AssertionError:\n    assert(done := True)\n"
SCRIPTS = {
    "worker_fails.py": ("assert True\n" + SPAWNS.replace("(0,)", "(1,)"), "failed"),
    "worker_raises.py": ("assert True\n" + SPAWNS.replace("rank == 0", "1 / rank"), "failed"),
    "pool_fails.py": (IN_POOL.format("ProcessPoolExecutor", 2), "failed"),
    "thread_fails.py": (IN_POOL.format("ThreadPoolExecutor", 2), "failed"),
    "pool_passes.py": (IN_POOL.format("ProcessPoolExecutor", 1), "passed"),
    "expects_failure.py": (EXPECTS, "passed"),
    "raises.py": ("assert True\nprint('done')\nraise ValueError('no such dtype')", "failed"),
    "asserts.py": ("from kernels import relu\r\nif True: assert relu(1) == 1\r\n", "passed"),
    "spawns.py": (SPAWNS, "passed"),
    "prints.sh": ("echo 'relu: PASS'", "passed"),
    "fails.py": ("assert 1 == 2", "failed"),
    "prints_failure.py": ("assert True\nprint('fp16: FAILED')", "failed"),
    "stops.sh": ("false\necho 'relu: PASS'", "failed"),
    "finds_no_card.py": ("import sys\nsys.exit(0)\nassert True", "untested"),
    "silent.sh": ("true", "untested"),
}


def test_a_script_passes_only_if_it_proved_something(ops):
    names = {file: file.partition(".")[0] for file in SCRIPTS}
    ops.set_builder(tests="tests/test_{op}.*")
    ops.write({f"kernels/{name}.py": "" for name in names.values()})
    ops.write({f"tests/test_{file}": text.encode() for file, (text, _) in SCRIPTS.items()})
    run = ops.npuci("ci", "--ops", ",".join(names.values())).expect(1)
    assert {op: job["status"] for (op, _), job in run.jobs.items()} == {
        names[file]: status for file, (_, status) in SCRIPTS.items()
    }
    said = {op: job["message"].partition("\n")[0] for (op, _), job in run.jobs.items()}
    assert said["raises"].endswith("It exited 1: ValueError: no such dtype")
    assert said["worker_raises"].endswith("ZeroDivisionError: division by zero")
    assert said["pool_fails"].endswith("the assertion at tests/test_pool_fails.py:4 failed in a worker")


def test_a_script_that_hangs_is_blamed_on_the_timeout(ops):
    ops.write({"tests/test_relu.py": "import time\ntime.sleep(600)\n"})
    ops.set_step("test", timeout=1)
    assert "killed after the timeout of 1 s" in ops.npuci("ci", "--ops", "relu").expect(1).job["message"]


def test_passing_tests_do_not_hide_a_script_that_proved_nothing(ops):
    ops.write({"tests/test_relu_speed.py": "print('3 ms')"})
    job = ops.npuci("ci", "--ops", "relu").expect(1).job
    assert job["status"] == "untested"
    assert "tests/test_relu_speed.py: It exited 0, but ran no assertion" in job["message"]
    ops.set_step("test", run="python -m pytest {tests} --junitxml={junit}")
    assert "is a plain script" in ops.npuci("ci", "--ops", "relu").expect(1).job["message"]
    ops.set_builder(test={"allow_skipped": "tests/test_relu_speed.py"})
    ops.npuci("ci", "--ops", "relu").expect(0)


@pytest.fixture
def builds(ops, tmp_path):
    """Gives the ops a shared build on two targets. Returns the builds since it was last asked."""
    log = tmp_path / "builds.log"
    matrix = {"matrix": {"cann": ["8.5.0", "9.1.0"]}, "env": {"TOOLKIT": "cann-{cann}"}}
    ops.configure(targets={"a2": A2 | matrix})
    ops.write({"pack.sh": f'echo "$TOOLKIT" >> {log}\n! grep -r BROKEN kernels && cat kernels/*.py > all.txt\n'})
    ops.set_builder(
        build={"run": "sh pack.sh", "artifacts": "all.txt", "shared": True},
        test={"run": f'grep -q "def {{op}}" all.txt && [ "$TOOLKIT" = cann-{{cann}} ] && {QUICK}'},
    )
    ops.commit()

    def made():
        lines = sorted(log.read_text().split()) if log.exists() else []
        log.unlink(missing_ok=True)
        return lines

    return made


def test_a_shared_build_runs_once_for_each_target(ops, builds):
    both = ["cann-8.5.0", "cann-9.1.0"]
    assert len(ops.npuci("ci", "--no-cache").expect(0).jobs) == 6
    assert builds() == both
    ops.append("tests/test_norm.py", "# edited")
    ops.npuci("ci", "--changed", "--base", "HEAD").expect(0)
    assert builds() == []
    ops.commit()
    ops.append("kernels/norm.py", "# edited")
    run = ops.npuci("ci", "--changed", "--base", "HEAD", "--compare").expect(0)
    assert {op for op, _ in run.jobs} == {"norm", "add_norm"}
    assert builds() == both  # the base's is in the cache


def test_a_shared_build_that_fails_blocks_each_job_and_is_not_repeated(ops, builds):
    ops.append("kernels/relu.py", "# BROKEN")
    run = ops.npuci("ci", "--targets", "a2-9.1.0").expect(1)
    assert [job["status"] for job in run.jobs.values()] == ["blocked"] * 3
    assert builds() == ["cann-9.1.0"]


def test_behind_the_gate_a_shared_build_runs_once_for_the_emulator_and_once_for_the_card(ops, builds, tmp_path):
    pytest.importorskip("torch")
    require("c++")
    ops.env |= FakeHost(tmp_path / "host", cards=1).env
    target = A2 | {"gate": "emulator", "matrix": {"cann": "9"}, "env": {"TOOLKIT": "cann-{cann}"}}
    ops.configure(targets={"a2": target}, pools={"cpu": {"device": "ascend"}})
    run = ops.npuci("ci", "--no-cache").expect(0)
    assert [job["card"] for job in run.jobs.values()] == ["0"] * 3
    assert builds() == ["cann-9"] * 2


PROJECT = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "{name}"
version = "1"
"""
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
OFFLINE = ("--no-index", "--no-deps", "--no-build-isolation")


def test_the_default_command_and_a_shell_test_the_built_wheel(ops):
    ops.git("rm", "-rq", "kernels")
    ops.write({"src/kernels/__init__.py": "", "src/kernels/relu.py": "", "pyproject.toml": PROJECT.format(name="k")})
    ops.write({"tests/test_relu.py": "import kernels.relu\ndef test(): assert '/site/' in kernels.relu.__file__"})
    build = {"run": " ".join([*PIP, "wheel", *OFFLINE, "-w", "dist", "."]), "artifacts": "dist/*.whl", "shared": True}
    ops.set_builder(ops="src/kernels/{op}.py", build=build)
    ops.npuci("ci").expect(0)
    ops.npuci("shell", "--op", "relu", "--", "python", "-m", "pytest", "tests/test_relu.py").expect(0)


KIND = """\
from npuci.kinds.base import Builder, Kind, Op, Test


class Notes(Kind):
    name = "notes"
    expects = "a text file in notes/"

    def defaults(self, sources):
        return Builder(kind=self.name, ops=("notes/{op}.txt",), test=Test(run="cat {path}", require=("fine",)))

    def find_ops(self, builder, pattern, sources):
        for name, path in sources.matches(pattern, sources.tree.paths):
            yield Op(name, path, builder, sources=(path,), tests=())
"""


def test_an_installed_package_adds_a_kind(ops, tmp_path):
    points = '[project.entry-points."npuci.kinds"]\nnotes = "acme_kinds:Notes"\nbroken = "acme_kinds:Absent"\n'
    package, site = tmp_path / "package", tmp_path / "site"
    package.mkdir()
    (package / "pyproject.toml").write_text(PROJECT.format(name="acme-kinds") + points)
    (package / "acme_kinds.py").write_text(KIND)
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, package], check=True)
    ops.write({"notes/good.txt": "fine", "notes/bad.txt": "poor"})
    ops.configure(builders=[{"kind": "notes"}])
    assert "there is no kind 'notes'" in ops.mistake()

    run = ops.npuci("ci", env={"PYTHONPATH": str(site)}).expect(1)
    assert {op: job["status"] for (op, _), job in run.jobs.items()} == {"good": "passed", "bad": "failed"}
    ops.configure(builders=[{"kind": "broken"}])
    refused = ops.npuci("plan", env={"PYTHONPATH": str(site)}).expect(2)
    assert "The kind 'broken' of the package acme-kinds cannot be loaded (AttributeError" in refused.stderr
