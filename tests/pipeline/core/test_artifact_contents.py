"""Artifacts count as the same if they differ only in how they were packed."""

import io
import os
import random
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from npuci.execute.cache.store import FileEntry, Store
from npuci.execute.contents import contents_digest, differing

FILES = {"pkg/lib.so": b"kernel", "pkg/配置.json": b"{}", "pkg/run": b"#!/bin/sh\n"}


def zipped(files, modes, seed, _folder):
    dice, data = random.Random(seed), io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in dice.sample(list(files), len(files)):
            member = zipfile.ZipInfo(name, (2000 + seed, 1, 1, 0, 0, 0))
            member.external_attr = modes.get(name, 0o644) << 16
            archive.writestr(member, files[name], dice.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
    return data.getvalue()


def tarred(files, modes, seed, _folder):
    dice, data = random.Random(seed), io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name in dice.sample(list(files), len(files)):
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime, member.uid = len(files[name]), modes.get(name, 0o644), seed, seed
            archive.addfile(member, io.BytesIO(files[name]))
    return data.getvalue()


def installer(files, modes, seed, folder, script="./pkg/run"):
    if not shutil.which("makeself"):
        pytest.skip("needs makeself")
    shutil.rmtree(stage := folder / "stage", ignore_errors=True)
    for name, content in files.items():
        (stage / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).write_bytes(content)
        (stage / name).chmod(modes.get(name, 0o644))
        os.utime(stage / name, (seed * 1000, seed * 1000))
    command = ["makeself", "--sha256", "--tar-format", "posix", "stage", "out.run", "ops", script]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, env=os.environ | {"TZ": f"UTC+{seed}"})
    return (folder / "out.run").read_bytes()


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "cache")


def listed(store, name, data):
    return store.put_manifest({name: FileEntry(store.put(data))})


@pytest.mark.parametrize(("name", "pack"), [("a.whl", zipped), ("a.tar.gz", tarred), ("a.run", installer)])
def test_times_owners_and_order_do_not_count_and_all_else_does(store, tmp_path, name, pack):
    def packed(files=FILES, modes=None, seed=1):
        return listed(store, name, pack(files, modes or {}, seed, tmp_path))

    first, again = packed(), packed(seed=2)
    assert first != again
    assert (contents_digest(first, store), differing(first, again, store)) == (contents_digest(again, store), [])
    others = [
        packed(FILES | {"pkg/lib.so": b"kernal"}),
        packed(FILES | {"pkg/more": b""}),
        packed({name.replace("lib", "lab"): data for name, data in FILES.items()}),
        packed(modes={"pkg/run": 0o755}),
    ]
    assert len({contents_digest(one, store) for one in (first, *others)}) == 5
    assert all(differing(first, other, store) == [name] for other in others)


def test_what_an_installer_runs_counts(store, tmp_path):
    one, other = (listed(store, "a.run", installer(FILES, {}, 1, tmp_path, script)) for script in ("./a", "./b"))
    assert differing(one, other, store) == ["a.run"]


@pytest.mark.parametrize(("name", "pack"), [("a.whl", zipped), ("a.tgz", tarred), ("a.run", tarred)])
def test_a_damaged_archive_goes_by_its_bytes(store, name, pack):
    whole = pack(FILES, {}, 1, None)
    cut = [listed(store, name, data) for data in (whole, whole[:60], whole[:40], b"", b'filesizes="3"\nabc')]
    assert len({contents_digest(one, store) for one in cut}) == len(cut)
