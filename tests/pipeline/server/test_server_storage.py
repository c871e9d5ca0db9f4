"""What the server stores, and where it cannot: a full disk, and an old SQLite."""

import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest
from support.server import Server, eventually

from npuci.errors import InfrastructureError
from npuci.server.database import open_database


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 40 MB, which only root can mount."""
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "none", folder], capture_output=True).returncode:
        pytest.skip("a file system cannot be mounted here")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(path):
    with path.open("ab", buffering=0) as filler, pytest.raises(OSError, match="No space"):  # noqa: PT012
        while True:
            filler.write(bytes(1 << 16))


def test_on_a_full_disk_the_server_stays_up_says_so_sweeps_and_goes_on(repo, tmp_path, small_disk):
    server = Server(tmp_path / "server", {"ops": {"clone": str(repo.root)}})
    shutil.move(server.home, small_disk / "home")
    server.home.symlink_to(small_disk / "home")
    with server:
        first = server.ended()
        repo.append(repo.kernel("mul"))
        server.ended(commit=repo.commit())
        fill(small_disk / "filler")
        repo.append(repo.kernel("add"))
        due = repo.commit()
        eventually(lambda: "is full" in server.get("/").text)
        eventually(lambda: "have been deleted" in server.get(f"/runs/{first.id}").text)
        fill(small_disk / "filler")
        assert server.stop() == 0
        assert "Traceback" not in server.log, server.log

        fill(small_disk / "filler")
        server.start()
        eventually(lambda: "is full" in server.get("/").text)
        (small_disk / "filler").unlink()
        eventually(lambda: "is full" not in server.get("/").text)
        assert server.ended(commit=due).verdict == "passed"


def test_an_old_sqlite_is_refused_by_its_version(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(InfrastructureError, match=r"needs 3\.25 or later"):
        open_database(tmp_path / "server.sqlite3")


def test_no_statement_needs_a_newer_sqlite_than_is_asked_for():
    newer = re.compile(r"\b(RETURNING|DROP COLUMN|NULLS (FIRST|LAST)|MATERIALIZED|(RIGHT|FULL) JOIN|STRICT;|iif\()|->>")
    sources = (Path(__file__).parents[3] / "src/npuci").rglob("*.py")
    assert [str(path) for path in sources if newer.search(path.read_text())] == []


def test_an_artifact_that_many_jobs_and_runs_have_is_stored_once_and_pushes_out_no_log(repo, tmp_path):
    repo.append("build.sh", "head -c 300000 /dev/zero > out/package")
    repo.set_step("build", artifacts=["out/lib{op}.so", "out/package"])
    repo.append(repo.kernel("mul"), "WRONG")
    repo.commit()
    with Server(tmp_path / "server", {"ops": {"clone": str(repo.root)}}, keep={"size": "500kB"}) as server:
        failed = server.ended()
        repo.append(repo.kernel("add"))
        server.ended(commit=repo.commit())
        server.host.npuci("server.backup", "--dir", server.home, "--out", tmp_path / "copy").expect(0)
        for home in (server.home, tmp_path / "copy"):
            copies = list(home.glob("repos/ops/artifacts/*/*/*/out/package"))
            assert (len(copies) > 3, len({path.stat().st_ino for path in copies})) == (True, 1)
        assert len(server.get(f"/runs/{failed.id}/artifacts/atlas-a2/mul/out/package").content) == 300000

        server.stop()
        server.configure(keep={"size": "200kB"})
        server.start()
        eventually(lambda: server.runs()[0].expired)
        server.stop()
        server.configure(keep={"file_days": 1e-6})
        server.start()
        eventually(lambda: not any(server.home.glob("repos/ops/shared-artifacts/*")))
