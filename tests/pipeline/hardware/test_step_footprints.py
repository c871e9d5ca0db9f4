"""The finer points of what a step can reach. test_reuse_footprint.py has whole runs."""

import subprocess
import tracemalloc

import pytest
from hardware_steps import Steps
from support import require
from support.repo import Repo

from npuci.execute.environments.reach import HostReach


@pytest.mark.parametrize(
    ("command", "change"),
    [
        ("cat {host}/new", "touch new"),
        ("[ -e {host}/new ]", "touch new"),
        ("[ -x {host}/old ]", "chmod +x old"),
        ("[ -d {host}/bin ]", "rmdir bin"),
        ("command -v new-cc", "cp /bin/true bin/new-cc"),
        ("PATH={host}:$PATH; cat /dev/null", "cp /bin/false cat"),
        ("echo {host}/*", "touch new"),
        ("cd {host}/bin; cat ../old", "echo more >> old"),
        ("ln -s {host} link; cat link/old", "echo more >> old"),
        ("cat '{host}/my data/table'", "mkdir 'my data'"),
        ("version=2; cat {host}/cann-$version/table", "mkdir cann-2; touch cann-2/table"),
        ("cat {host}/数据/table", "mkdir 数据; touch 数据/table"),
        ("echo -I{host}/include", "mkdir include"),
        ("cat $(cat {host}/list)", "echo more >> old"),
        ("tiler", "echo more >> share/tiler.conf"),
        ("{host}/opt/bin/cc", "touch opt/libexec/cc1"),
    ],
)
def test_a_change_to_what_a_step_read_or_looked_for_ends_its_reuse(tmp_path, monkeypatch, command, change):
    host = tmp_path / "host"
    tiler = '#!/bin/sh\ncat "$(dirname "$0")/../share/tiler.conf"\n'
    files = {"old": "", "tools/tiler": tiler, "share/tiler.conf": "", "opt/bin/cc": b"\0", "opt/libexec/cc1": ""}
    Repo(host).write(files | {"list": f"{host}/old"})
    (host / "bin").mkdir()
    (host / "tools/tiler").chmod(0o755)
    monkeypatch.setenv("PATH", f"{host}/bin:{host}/tools", prepend=":")
    steps = Steps.on(tmp_path, device="none")

    def is_reused():
        return steps.test(f"{command.format(host=host)} || true", reuse=True).reused

    assert [is_reused(), is_reused()] == [False, True]
    subprocess.run(change, shell=True, cwd=host, check=True)
    assert not is_reused()


@pytest.mark.parametrize(
    ("command", "reused"),
    [
        ("date >> PLACE", True),
        ('date | tee -a "$STATS"', True),
        ("""python -S -c 'open("PLACE", "a").write("x")'""", True),
        ("cat PLACE; date >> PLACE", False),
        ('wc -l < "$STATS"; date >> "$STATS"', False),
    ],
)
def test_a_file_that_a_step_only_writes_does_not_count_and_one_that_it_also_reads_does(tmp_path, command, reused):
    steps, env = Steps.on(tmp_path, device="none"), {"STATS": f"{tmp_path}/stats"} if "STATS" in command else {}
    results = [steps.build(command.replace("PLACE", f"{tmp_path}/stats"), env=env, reuse=True) for _ in range(2)]
    assert (results[0].status, results[1].reused) == ("passed", reused)


@pytest.mark.parametrize("artifact", ["main", "main.whl"])
def test_a_library_that_only_the_artifact_names_is_replaced(tmp_path, artifact):
    require("cc")
    steps, library = Steps.on(tmp_path, device="none"), tmp_path / "vendor/libanswer.so"
    library.parent.mkdir()

    def install(answer):
        subprocess.run(["cc", "-shared", "-xc", "-", "-o", library], input=b"int answer = %d;" % answer, check=True)

    install(0)
    link = f"cc -xc - -o main -L{library.parent} -lanswer -Wl,-rpath,{library.parent}"
    build = (
        f"echo 'extern int answer; int main() {{{{ return answer; }}}}' | {link}; python -m zipfile -c main.whl main"
    )
    built = steps.build(build, outputs=(artifact,)).artifacts
    run = "[ -e main ] || python -m zipfile -e main.whl .; chmod +x main; ./main"
    assert [steps.test(run, artifacts=(built,), reuse=True).reused for _ in range(2)] == [False, True]
    install(1)
    assert steps.test(run, artifacts=(built,), reuse=True).status == "failed"


def test_a_space_in_the_path_of_the_cache_does_not_end_reuse(tmp_path):
    steps = Steps.on(tmp_path / "my 算子", device="none")
    (tmp_path / "my 算子/cache").mkdir(parents=True)
    assert [steps.test("ls {scratch}", reuse=True).reused for _ in range(2)] == [False, True]


def test_a_step_runs_under_no_filter_and_signals_do_not_make_its_calls_fail(tmp_path):
    steps = Steps.on(tmp_path, device="none")
    result = steps.test(
        """
        grep -E '^(Seccomp|NoNewPrivs|TracerPid)' /proc/self/status
        for round in $(seq 100); do
            true & true &
            for look in 1 2 3 4 5 6 7 8 9 10; do [ -f /bin/sh ] || exit 1; done
        done
        """
    )
    assert result.status == "passed"
    by_hand = subprocess.getoutput("grep -E '^(Seccomp|NoNewPrivs|TracerPid)' /proc/self/status")
    assert steps.log(result).strip() == by_hand


def test_large_artifacts_and_host_files_are_never_held_in_memory(tmp_path):
    with (tmp_path / "data").open("wb") as data:
        data.truncate(64 << 20)
    steps = Steps.on(tmp_path, device="none")
    tracemalloc.start()
    try:
        built = steps.build(f"cp {tmp_path}/data lib.so", outputs=("lib.so",))
        tested = steps.test("test -s lib.so || exit 1", artifacts=(built.artifacts,))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert tested.status == "passed"
    assert peak < 16 << 20


def test_the_kernels_files_are_not_searched_for_paths(tmp_path):
    reach = HostReach({"PATH": ""}, tmp_path, ())
    before = set(reach.patterns)
    reach.search_command("cat /proc/self/mountinfo")
    assert reach.patterns - before == {"/proc/self/mountinfo"}
