"""A step on the host shares no home and no Python environment with other steps, or with npuci."""

import importlib.metadata
import signal
import subprocess
import sys
import zipfile

import pytest
from support.repo import Repo


def wheel(folder, name, version):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    about = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}_extra.py", "")
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{about}/RECORD", "")
    return path


def test_a_broken_op_does_not_load_what_another_step_compiled_into_its_home(project):
    """As torch.utils.cpp_extension.load does, the test compiles only if the cache lacks a library of that name."""
    jit = """
        library=${XDG_CACHE_HOME:-$HOME/.cache}/npuci-test-extensions/add.so
        [ -e $library ] || install -D out/lib$1.so $library
        cp $library out/lib$1.so
    """
    project.env["HOME"] = str(project.root.parent)
    project.write({"jit.sh": jit, "check.sh": "! grep WRONG out/lib$1.so && echo sound"})
    project.set_step("test", run="sh jit.sh {op}\nsh check.sh {op}", require="sound")
    project.npuci("ci").expect(0)
    project.append(project.kernel("add"), "WRONG")
    project.npuci("ci").expect(1)


def test_what_a_build_installs_is_there_for_it_and_never_reaches_npucis_environment(project, tmp_path):
    build = f"""
        set -e
        pip install -q --no-index --disable-pip-version-check {wheel(tmp_path, "npuci_stray", "1.0")}
        python -c 'import npuci_stray_extra, yaml'
    """
    project.write({"install.sh": build})
    project.set_step("build", run="sh install.sh\nsh build.sh {op} {arch}")
    absent = "import importlib.util\ndef test_it(): assert not importlib.util.find_spec('npuci_stray_extra')"
    project.write({"tests/add/test_add.py": absent})
    project.set_step("test", run="pytest {tests} --junitxml={junit}")
    project.npuci("ci").expect(0)
    with pytest.raises(importlib.metadata.PackageNotFoundError):
        importlib.metadata.version("npuci_stray")


def test_a_step_replaces_a_package_of_the_hosts_python_only_for_itself(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    zipfile.ZipFile(wheel(tmp_path, "golden", "1.0")).extractall(packages)
    (packages / "pip.pth").write_text(str(importlib.metadata.distribution("pip").locate_file("")))
    before = sorted(packages.iterdir())
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"]})
    repo.configure(pools={"cpu": {"device": "none", "env": {"PATH": f"{tmp_path}/venv/bin:/usr/bin:/bin"}}})
    version = "python -c 'import importlib.metadata as m; print(m.version(\"golden\"))'"
    install = f"python -m pip install -q --no-index --disable-pip-version-check {wheel(tmp_path, 'golden', '2.0')}"
    repo.set_step("build", run=f"{version}\n{install}\n{version}\nsh build.sh {{op}} {{arch}}")
    job = repo.npuci("ci").expect(0).job
    assert (repo.root / "reports" / job["logs"]["build"]).read_text().split() == ["1.0", "2.0"]
    assert sorted(packages.iterdir()) == before


def test_a_step_finds_a_users_cann_and_the_pool_can_share_the_home(tmp_path):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"]})
    home = Repo(tmp_path / "home")
    home.write({"Ascend/set_env.sh": "WORD=right\n", "notes": ""})
    repo.env["HOME"] = str(home.root)
    repo.set_step("build", run="mkdir out; . ~/Ascend/set_env.sh; { echo $WORD; ls ~; } | tee out/lib{op}.so")

    def seen(status):
        job = repo.npuci("ci").expect(status).job
        return (repo.root / "reports" / job["logs"]["build"]).read_text().split()

    assert seen(0) == ["right", "Ascend"]
    home.write({"Ascend/set_env.sh": "WORD=WRONG\n"})
    assert seen(1) == ["WRONG", "Ascend"]
    repo.configure(pools={"cpu": {"device": "none", "pass_env": ["HOME"]}})
    assert seen(1) == ["WRONG", "Ascend", "notes"]


def test_a_step_heeds_the_signals_that_npuci_ignores_in_the_background(tmp_path):
    def ignore_as_a_shell_does():
        for number in (signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)

    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"]})
    heeded = "import signal as s; assert s.SIG_IGN not in (s.getsignal(s.SIGINT), s.getsignal(s.SIGQUIT))"
    repo.set_step("build", run=f"python -c '{heeded}' && sh build.sh {{op}} {{arch}}")
    repo.commit()
    repo.finish(repo.start("ci", preexec_fn=ignore_as_a_shell_does)).expect(0)
