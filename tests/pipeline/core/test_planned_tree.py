"""A run tests the tree that it planned, and never takes what the checkout lacks for absent."""

import asyncio
import shutil
import tracemalloc

import pytest
from support import require
from support.repo import Repo

from npuci.config.load import load_config
from npuci.engine.resources import Resources
from npuci.errors import InfrastructureError
from npuci.plan.project import Project
from npuci.repo.contents import open_all
from npuci.repo.entries import SMALL
from npuci.run.reading.info import run_info
from npuci.run.request import Request
from npuci.run.run import run


@pytest.fixture
def snapshot(one_op, monkeypatch):
    """Lists the working tree of `one_op` as it is at the call."""
    monkeypatch.setenv("NPUCI_CACHE", str(one_op.cache))
    return lambda: Project(load_config(one_op.root)).tree


def content(tree, path):
    (data,) = [stream.read() for _, stream in open_all(tree, [path])]
    return data


def test_a_checkout_of_another_branch_during_a_run_does_not_reach_it(tmp_path):
    names = [f"op{number:02}" for number in range(12)]
    repo = Repo.create(tmp_path / "repo", {name: ["arch22"] for name in names})
    repo.append("build.sh", f'[ "$1" != op00 ] || git -C {repo.root} checkout -q sound')
    repo.commit()
    repo.git("branch", "sound")
    repo.append(repo.kernel(names[-1]), "WRONG")
    broken = repo.commit()
    run = repo.npuci("ci").expect(1)
    assert repo.git("branch", "--show-current") == "sound"
    assert [op for (op, _), job in run.jobs.items() if job["status"] != "passed"] == names[-1:]
    assert (run.summary["run"]["commit"], run.summary["run"]["dirty"]) == (broken, False)


def test_files_and_the_runs_record_are_those_of_the_listing(one_op, snapshot):
    planned = one_op.git("rev-parse", "HEAD")
    clean = snapshot()
    one_op.write({"draft.txt": "first", "large.bin": b"1" * (SMALL + 1)})
    dirty = snapshot()
    one_op.write({"draft.txt": "second", "large.bin": b"2" * (SMALL + 1), "README.md": "edited"})
    one_op.git("checkout", "-qb", "other")
    one_op.commit()

    assert (content(dirty, "draft.txt"), content(dirty, "README.md")) == (b"first", b"ops\n")
    with pytest.raises(InfrastructureError, match=r"large\.bin changed after the run was planned"):
        content(dirty, "large.bin")
    infos = [run_info(one_op.root, "ci", tree=tree) for tree in (clean, dirty)]
    assert [(info.commit, info.branch, info.dirty, info.baseline) for info in infos] == [
        (planned, "main", False, True),
        (planned, "main", True, False),
    ]


def test_an_op_that_a_sparse_checkout_lacks_has_no_verdict(repo):
    repo.write({"tools/flags.txt": "sound\n"})
    repo.append("build.sh", 'cat "$(echo tools/flags)".txt')
    repo.commit()
    repo.git("checkout", "-qb", "topic")
    repo.append(repo.kernel("mul"), "WRONG")
    repo.append(repo.kernel("add"))
    repo.commit()
    repo.git("sparse-checkout", "set", "applications/llm/add", "tests")
    run = repo.npuci("ci", "--changed").expect(3)
    assert run.summary["removed"] == []
    assert run.jobs["add", "atlas-a2"]["status"] == "passed"  # with tools/ from git
    assert "applications/llm/mul/arch22/CMakeLists.txt is left out of this sparse checkout" in run.stdout


def test_a_submodule_that_is_not_checked_out_is_named(one_op, tmp_path):
    library = Repo(tmp_path / "library")
    library.git("init", "-q", "-b", "main")
    library.write({"gemm.h": ""})
    library.commit()
    one_op.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.root, "third_party/lib")
    one_op.append(one_op.kernel("add"), '#include "../../../../third_party/lib/gemm.h"')
    one_op.commit()
    one_op.git("submodule", "--quiet", "deinit", "-f", "third_party/lib")
    message = one_op.npuci("ci").expect(3).job["message"]
    assert "third_party/lib is a submodule that is not checked out. Run `git submodule update" in message


def test_a_link_out_of_the_repo_is_named(one_op, tmp_path):
    (one_op.root / "tests/add/cases").symlink_to(tmp_path)
    assert f"tests/add/cases is a link to {tmp_path}" in one_op.npuci("ci", "--changed").expect(3).job["message"]


def test_a_link_to_what_the_build_makes_is_kept(repo):
    (repo.root / "latest").symlink_to("out")
    repo.append("build.sh", "ls latest/lib$1.so")
    repo.npuci("ci", "--ops", "mul").expect(0)


@pytest.fixture
def with_lfs(one_op):
    """`one_op`, whose last commit has the file cases.bin in Git LFS."""
    require("git-lfs")
    one_op.git("lfs", "install", "--local")
    one_op.git("lfs", "track", "*.bin")
    one_op.write({"cases.bin": "old cases"})
    one_op.commit()
    return one_op


def test_another_commit_gets_its_lfs_content_or_says_that_it_is_lacking(with_lfs, snapshot, monkeypatch):
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    with_lfs.write({"cases.bin": "new cases"})
    with_lfs.commit()
    tree = snapshot()
    base = tree.at(tree.root, "HEAD~")
    assert (content(base, "cases.bin"), content(tree, "cases.bin")) == (b"old cases", b"new cases")
    assert with_lfs.git("status", "--porcelain") == ""
    shutil.rmtree(with_lfs.root / ".git/lfs/objects")
    with pytest.raises(InfrastructureError, match="git lfs fetch"):
        content(base, "cases.bin")


def test_a_slowdown_is_found_with_test_data_in_lfs_and_a_base_without_it_is_no_pass(project):
    require("git-lfs")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    source = """
        def test_speed(record_property, npu_benchmark):
            level = int(open("tests/add/level.bin").read()) * (10 if "SLOW" in open("out/libadd.so").read() else 1)
            record_property("npu.timing.clock", "wall")
            record_property("npu.timing.samples_us", " ".join(str(level + step) for step in range(12)))
    """
    project.write({"tests/add/test_add.py": source, "tests/add/level.bin": "100"})
    project.configure(performance={"rounds": 1})
    project.commit()
    project.git("checkout", "-qb", "topic")
    project.append(project.kernel("add"), "SLOW")
    assert "Slower than" in project.npuci("ci", "--changed", "--compare").expect(1).job["message"]
    project.write({"tests/add/level.bin": "101"})
    shutil.rmtree(project.root / ".git/lfs/objects")
    assert "git lfs fetch" in project.npuci("ci", "--changed", "--compare").expect(3).job["message"]


def test_an_lfs_pointer_is_never_given_to_a_step(with_lfs):
    with_lfs.write({"cases.bin": with_lfs.git("show", "HEAD:cases.bin") + "\n"})
    assert "lacks the Git LFS content of cases.bin" in with_lfs.npuci("ci").expect(3).job["message"]


def test_the_callers_git_variables_and_monitor_do_not_change_the_plan(repo, tmp_path):
    other = Repo.create(tmp_path / "other")
    monitor = tmp_path / "monitor.sh"
    monitor.write_text("#!/bin/sh\nprintf 'token\\0'\n")  # says that nothing has changed
    monitor.chmod(0o755)
    repo.git("config", "core.fsmonitor", monitor)
    repo.git("update-index", "--fsmonitor")
    repo.git("status")
    repo.append(repo.kernel("mul"))
    repo.env |= {"GIT_DIR": f"{other.root}/.git", "GIT_WORK_TREE": str(other.root), "GIT_INDEX_FILE": "none"}
    assert repo.selected() == {("mul", "arch22")}


def test_a_cache_or_history_inside_the_checkout_is_no_part_of_it(one_op):
    one_op.env |= {"NPUCI_CACHE": f"{one_op.root}/my cache", "NPUCI_HISTORY": f"{one_op.root}/kept/history.db"}
    one_op.npuci("ci").expect(0)
    run = one_op.npuci("ci", "--changed").expect(0)
    assert (run.summary["jobs"], run.summary["run"]["dirty"]) == ([], False)


def test_inputs_and_libraries_are_streamed(tmp_path, monkeypatch):
    size = 48 * SMALL
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"]})
    monkeypatch.setenv("NPUCI_CACHE", str(repo.cache))
    repo.set_step("build", run="mkdir out; cp large.bin out/libadd.so; echo >> out/libadd.so")
    repo.set_step("test", run="wc -c out/libadd.so", require=[f"^{size + 1} "])
    with (repo.root / "large.bin").open("wb") as stream:
        stream.truncate(size)
    tracemalloc.start()
    try:
        result = asyncio.run(run(Request(load_config(repo.root), Resources(repo.cache))))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.exit_status == 0
    assert peak < size / 2
