"""A build or a pass is reused only while all that it used outside its workspace is unchanged."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import require
from support.repo import Repo, wait_until

import npuci


def replace_quietly(path, old, new):
    """Edit a file so that its size and modification time stay as they were."""
    before = path.stat()
    assert len(old) == len(new)
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def is_reused(repo, *flags):
    job = repo.npuci("ci", *flags).expect(0).job
    return job["build"] == "cached" and job["reused"]


@pytest.fixture
def quick(tmp_path):
    return Repo.create(tmp_path / "repo", {"add": ["arch22"]})


def test_the_program_that_a_variable_names_is_replaced(quick, tmp_path):
    compiler = program(tmp_path / "tools/odd-cc", "#!/bin/sh\necho right\n")
    quick.env |= {"CC": str(compiler)}
    quick.set_step("build", run='mkdir out; "$CC" > out/lib{op}.so')
    assert [is_reused(quick), is_reused(quick)] == [False, True]
    replace_quietly(compiler, "right", "WRONG")
    assert quick.npuci("ci").expect(1).job["build"] == "built"


def test_a_program_or_header_that_nothing_names_is_replaced(project, tmp_path):
    """The build runs a wrapper, which runs a compiler, which finds a header."""
    Repo(tmp_path / "include").write({"word.h": "right\n"})
    wrapper = program(tmp_path / "tools/wrap", f"#!/bin/sh\nenv -i PATH=$PATH cc -E -P -I{tmp_path}/include -\n")
    project.set_step("build", run=f"mkdir out; echo '#include <word.h>' | {wrapper} > out/lib{{op}}.so")
    require("cc")
    assert not is_reused(project)
    (tmp_path / "tools/unrelated").touch()
    assert is_reused(project)
    replace_quietly(tmp_path / "include/word.h", "right", "WRONG")
    project.npuci("ci").expect(1)


def test_data_that_is_kept_in_memory_counts_like_any_other(quick):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as data:
        Path(data.name).write_text("right\n")
        quick.set_step("build", run=f"mkdir out; cat {data.name} > out/lib{{op}}.so")
        quick.npuci("ci").expect(0)
        replace_quietly(Path(data.name), "right", "WRONG")
        quick.npuci("ci").expect(1)


def test_another_program_of_that_name_comes_first_on_the_path(quick, tmp_path):
    program(tmp_path / "late/tiler", "#!/bin/sh\necho right\n")
    quick.env["PATH"] = f"{tmp_path}/early:{tmp_path}/late:{quick.env['PATH']}"
    quick.set_step("build", run="mkdir out; tiler > out/lib{op}.so")
    quick.npuci("ci").expect(0)
    program(tmp_path / "early/tiler", "#!/bin/sh\necho WRONG\n")
    quick.npuci("ci").expect(1)


def test_a_package_of_another_environment_is_reinstalled_under_the_same_version(project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    Repo(packages).write({"golden/__init__.py": "VALUE = 42\n", "golden-1.0.dist-info/METADATA": ""})
    child = [f"{tmp_path}/venv/bin/python", "-c", "import golden; assert golden.VALUE == 42"]
    subprocess.run(child, check=True, env={})  # from now on, Python reads only its bytecode
    project.write(
        {"tests/add/test_add.py": f"import subprocess\ndef test_it(): subprocess.check_call({child}, env={{}})"}
    )
    assert [is_reused(project), is_reused(project)] == [False, True]
    Repo(packages).write({"golden/__init__.py": "VALUE = 4200\n"})
    assert project.npuci("ci").expect(1).job["build"] == "cached"


def test_a_program_that_is_replaced_while_the_step_runs_is_not_credited_with_its_pass(quick, tmp_path):
    tool = program(tmp_path / "tools/tool", "#!/bin/sh\necho right\n")
    wait = f"touch {tmp_path}/ran; until [ -e {tmp_path}/go ]; do sleep 0.02; done"
    quick.set_step("build", run=f"mkdir out; {tool} > out/lib{{op}}.so; {wait}")
    process = quick.start("ci")
    wait_until((tmp_path / "ran").exists)
    replace_quietly(tool, "right", "WRONG")
    (tmp_path / "go").touch()
    quick.finish(process).expect(0)
    quick.npuci("ci").expect(1)


def test_a_link_that_is_turned_after_the_step_has_followed_it_is_not_credited_with_its_pass(quick, tmp_path):
    for version, word in {"1": "right", "2": "WRONG"}.items():
        program(tmp_path / f"cann-{version}/cc", f"#!/bin/sh\necho {word}\n")
    (tmp_path / "latest").symlink_to("cann-1")
    wait = f"touch {tmp_path}/ran; until [ -e {tmp_path}/go ]; do sleep 0.02; done; rm {tmp_path}/ran {tmp_path}/go"
    quick.set_step("build", run=f'mkdir out; "$(readlink -f {tmp_path}/latest)/cc" > out/lib{{op}}.so; {wait}')
    for status in (0, 1):
        process = quick.start("ci")
        wait_until((tmp_path / "ran").exists)
        subprocess.run(["ln", "-sfn", "cann-2", tmp_path / "latest"], check=True)
        (tmp_path / "go").touch()
        quick.finish(process).expect(status)


def test_a_pass_of_another_npuci_is_not_reused(quick, tmp_path):
    for package in ("npuci", "npuci_pytest", "npuemu"):
        source = Path(npuci.__file__).parent.with_name(package)
        shutil.copytree(source, tmp_path / "src" / package)

    def reused_by_the_copy():
        start = f"import sys; sys.path.insert(0, '{tmp_path}/src'); from npuci.cli import main; main()"
        subprocess.run([sys.executable, "-c", start, "ci"], cwd=quick.root, env=quick.env, check=True)
        return json.loads((quick.root / "reports/latest/summary.json").read_text())["jobs"][0]["reused"]

    quick.npuci("ci").expect(0)
    assert reused_by_the_copy()
    for module in ("npuci/execute/logs.py", "npuci_pytest/progress.py"):
        Repo(tmp_path / "src").append(module, "# stricter")
        assert not reused_by_the_copy()


def test_a_checkout_that_python_imports_from_is_not_changed_by_its_reports(quick):
    quick.env["PYTHONPATH"] = str(quick.root)
    assert [is_reused(quick), is_reused(quick)] == [False, True]
