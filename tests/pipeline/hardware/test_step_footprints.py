"""The finer points of what a step can reach. test_reuse_footprint.py has whole runs."""

import subprocess
import time
import tracemalloc
import uuid

import pytest
from hardware_steps import Steps
from support import require
from support.repo import Repo, wait_until

from npuci.execute.cache import stamps
from npuci.execute.cache.footprint import Footprint, footprint_holds
from npuci.execute.cache.stamps import Stamps
from npuci.execute.cache.store import Store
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
        ("top=/{top}; cat $top/{rest}/old", "echo more >> old"),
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
        return steps.test(
            f"{command.format(host=host, top=host.parts[1], rest='/'.join(host.parts[2:]))} || true", reuse=True
        ).reused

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


@pytest.mark.parametrize(
    ("code", "change"),
    [
        ("open(HOST + '/old').read()", "echo more >> old"),
        ("open(HOST + '/new').read()", "touch new"),
        ("os.listdir(HOST)", "touch new"),
        ("sys.path.append(HOST); import tables", "echo '# more' >> tables.py"),
        ("subprocess.run([HOST + '/tool'])", "echo '# more' >> tool"),
    ],
)
def test_a_path_that_only_an_installed_package_holds_counts(tmp_path, monkeypatch, code, change):
    host = Repo(tmp_path / "host")
    host.write({"old": "", "tables.py": "", "tool": "#!/bin/sh\n"})
    (host.root / "tool").chmod(0o755)
    Repo(tmp_path / "site").write({"vendor.py": f"import os, subprocess, sys\nHOST = '{host.root}'\n{code}\n"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    steps = Steps.on(tmp_path, device="none")

    def is_reused():
        return steps.test("python -B -m vendor || true", reuse=True).reused

    wait_until(is_reused)  # a file that is only a moment older than the step may have changed under it
    subprocess.run(change, shell=True, cwd=host.root, check=True)
    assert not is_reused()


@pytest.mark.parametrize(
    "change",
    [
        "echo more >> lib/python3/pkg/a.py",
        "rm lib/python3/pkg/a.py",
        "rm -r lib/python3",
        "ln -sfn cann-2 latest",
        "mv lib lib-1; mv lib-2 lib",
        "mv cann-1 cann-0; mv cann-2 cann-1",
    ],
)
@pytest.mark.parametrize("found", ["before the step", "after it"])
def test_what_changes_under_a_step_before_it_is_stamped_is_not_credited(tmp_path, monkeypatch, change, found):
    host, store = Repo(tmp_path / "host"), Store(tmp_path / "cache")
    host.write(dict.fromkeys(["lib/python3/pkg/a.py", "lib-2/python3/b.py", "cann-1/cc", "cann-2/cc"], ""))
    (host.root / "latest").symlink_to("cann-1")
    (host.root / "lib/python3/cc").symlink_to("../../latest/cc")
    monkeypatch.setattr("threading.Thread.start", lambda _: None)  # the listing then comes as late as it can

    def holds(during):
        footprint, began, patterns = Footprint(), time.time_ns(), [f"{host.root}/lib/python3"]
        footprint.add(patterns if found == "before the step" else (), Stamps())
        subprocess.run(during, shell=True, cwd=host.root, check=True)
        footprint.add(patterns, Stamps(), began)
        return footprint_holds(footprint.save(store), store, tmp_path / uuid.uuid4().hex)

    wait_until(lambda: holds("true"))
    assert not holds(change)


def _recorded(host, store):
    """Return the footprint that a new run records of the host's Python packages."""
    footprint = Footprint()
    footprint.add([f"{host.root}/lib/python3"], Stamps())
    return footprint.save(store)


def _installed(tmp_path):
    """Return a host whose packages an earlier run of this process has listed, and a store."""
    host, store = Repo(tmp_path / "host"), Store(tmp_path / "cache")
    host.write(
        dict.fromkeys(["lib/python3/pkg/sub/a.py", "lib/python3/tool/b.py", "next/sub/a.py", "1/cc", "2/cc"], "")
    )
    (host.root / "latest").symlink_to("1")
    (host.root / "lib/python3/tool/cc").symlink_to("../../../latest/cc")
    time.sleep(0.1)  # past the tick of the files' clock
    _recorded(host, store)
    return host, store


def test_a_later_run_records_without_listing_the_installed_folders_again(tmp_path, monkeypatch):
    host, store = _installed(tmp_path)
    listed, asked = stamps._listed, []
    monkeypatch.setattr(stamps, "_listed", lambda folder: asked.append(folder) or listed(folder))
    recorded = _recorded(host, store)
    assert asked == [f"{host.root}/lib/python3/tool"]  # its link may lead elsewhere by now
    assert footprint_holds(recorded, store, tmp_path / "session")


@pytest.mark.parametrize(
    ("change", "undo"),
    [
        ("touch lib/python3/pkg/sub/new.py", "rm lib/python3/pkg/sub/new.py"),
        ("echo 1 > lib/python3/pkg/sub/a.py", ": > lib/python3/pkg/sub/a.py"),
        ("ln -sfn 2 latest", "ln -sfn 1 latest"),
        ("mv lib/python3/pkg old; mv next lib/python3/pkg", "mv lib/python3/pkg next; mv old lib/python3/pkg"),
    ],
)
def test_a_pass_that_met_a_change_to_installed_software_ends_with_that_change(tmp_path, change, undo):
    host, store = _installed(tmp_path)
    subprocess.run(change, shell=True, cwd=host.root, check=True)
    time.sleep(0.1)
    recorded = _recorded(host, store)
    subprocess.run(undo, shell=True, cwd=host.root, check=True)
    assert not footprint_holds(recorded, store, tmp_path / "session")
    time.sleep(0.1)
    assert footprint_holds(_recorded(host, store), store, tmp_path / "next session")


def test_a_command_starts_before_the_installed_software_is_listed(tmp_path, monkeypatch):
    listed = stamps._listed

    def held_back(folder):
        if folder == "/etc":
            wait_until((tmp_path / "ran").exists)
        return listed(folder)

    monkeypatch.setattr(stamps, "_listed", held_back)
    steps = Steps.on(tmp_path, device="none")
    assert [steps.test(f"touch {tmp_path}/ran", reuse=True).reused for _ in range(2)] == [False, True]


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
