"""The finer points of what a step is seen to use. test_reuse_footprint.py has whole runs."""

import subprocess
import tracemalloc

import pytest
from hardware_steps import Steps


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
    ],
)
def test_a_change_to_what_a_step_read_or_looked_for_ends_its_reuse(tmp_path, monkeypatch, command, change):
    host = tmp_path / "host"
    (host / "bin").mkdir(parents=True)
    (host / "old").touch()
    monkeypatch.setenv("PATH", f"{host}/bin", prepend=":")
    steps = Steps.on(tmp_path, device="none")

    def is_reused():
        return steps.test(f"{command.format(host=host)} || true", reuse=True).reused

    assert [is_reused(), is_reused()] == [False, True]
    subprocess.run(change, shell=True, cwd=host, check=True)
    assert not is_reused()


def test_what_a_step_writes_for_itself_does_not_count(tmp_path):
    stats, steps = tmp_path / "stats", Steps.on(tmp_path, device="none")
    command = f"cat {stats} || true; date +%N > {stats}.new; mv {stats}.new {stats}"
    steps.build(command, reuse=True)
    stats.write_text("another job's")
    assert steps.build(command, reuse=True).reused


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
