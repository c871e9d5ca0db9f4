"""A workspace that is made from an earlier step's is the same as a new one, whatever that step did."""

import os
import random
import stat
import subprocess

from support.repo import Repo

from npuci.execute import spares
from npuci.execute.cache.store import FileEntry, Store
from npuci.execute.workspace import fresh_workspace

MISCHIEF = [
    "printf B > a/one",
    "cp -p a/one ../old; printf B > a/one; touch -r ../old a/one",
    "mv a/one ../held; mv a/two a/one; mv ../held a/two",
    "mv a ../held; mv b a; mv ../held b",
    "chmod +x a/one",
    "chmod 500 b",
    "rm a/two; mkdir -p a/two/deep",
    "rm -r b; ln -s a b",
    "rm -r b/c; ln -s $OUTSIDE b/c",
    "ln -f a/one b/one",
    "ln -sfn b link",
    "mkdir -p build/empty a/empty; echo made > build/out; echo made > empty/out; mkfifo a/pipe",
    "mkdir -p locked/in; chmod 0 locked",
    "cd ..; mv work moved; ln -s $OUTSIDE work",
]


def state(folder):
    found = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else path.is_symlink() and path.readlink()
        found[str(path.relative_to(folder))] = status.st_mode, status.st_nlink, content
    return found


def some_manifest(store, chance):
    files = {
        path: path[0] if "one" in path else path
        for path in ("a/one", "a/two", "b/one", "b/two", "b/c/three", "d/e/four")
    }
    manifest = {path: FileEntry(store.put(text.encode())) for path, text in files.items()}
    manifest |= {"link": FileEntry(store.put(b"a"), kind="link"), "empty": FileEntry(store.put(b""), kind="folder")}
    other = chance.choice([FileEntry(store.put(b"other")), manifest["d/e/four"]._replace(executable=True), None])
    del manifest["d/e/four"]
    return manifest | ({chance.choice(["d/e/four", "d/e", "d"]): other} if other else {})


def test_nothing_that_a_step_did_reaches_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(spares, "MIN_FILES", 1)
    store, chance, outside = Store(tmp_path / "cache"), random.Random(0), Repo(tmp_path / "outside")
    outside.write({"precious": "kept"})
    (session := tmp_path / "session").mkdir()
    for number, command in enumerate([*MISCHIEF, *chance.sample(MISCHIEF, len(MISCHIEF)), "true"]):
        manifest = some_manifest(store, chance)
        (alone := tmp_path / f"alone{number}").mkdir()
        with fresh_workspace(session) as workspace, fresh_workspace(alone) as new:
            new.lay(manifest, store)
            workspace.lay(manifest, store)
            assert state(workspace.work) == state(new.work)
            subprocess.run(command, shell=True, cwd=workspace.work, env=os.environ | {"OUTSIDE": str(outside.root)})
    assert state(outside.root).keys() == {"precious"}


def test_a_test_gets_the_files_of_its_build_without_its_edits(tmp_path):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"]})
    repo.write({f"data/{number}": "" for number in range(spares.MIN_FILES)})
    repo.set_step("build", run="sh build.sh {op} {arch}; stat -c %i%z data/1 > out/laid; echo WRONG | tee data/7 stray")
    repo.set_step("build", artifacts=["out"])
    same_file = "stat -c %i%z data/1 | cmp - out/laid"
    repo.set_step(
        "test", run=f"{same_file}\ntest ! -e stray\ncat data/* >> out/libadd.so\nsh check.sh {{op}} {{junit}}"
    )
    repo.npuci("ci").expect(0)
