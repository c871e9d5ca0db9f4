"""A pool's `caches`: folders that last from step to step, and that only main's runs write."""

import re

import pytest
from support import require
from support.dockerd import BUSYBOX, private_dockerd
from support.repo import Repo, wait_until

NOTES = 'echo "found:" $(ls "$JIT"); touch "$JIT/$(cat note)"; sh build.sh {op} {arch}'


@pytest.fixture
def repo(tmp_path):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"]})
    repo.configure(pools={"cpu": {"device": "none", "caches": ["JIT", "CCACHE_DIR"]}})
    repo.set_step("build", run=NOTES)
    return repo


def build_log(repo, note, *flags, task="ci", status=0):
    repo.write({"note": note})
    repo.commit()
    return (repo.root / "reports" / repo.npuci(task, *flags).expect(status).job["logs"]["build"]).read_text()


def found(repo, note, *flags, **options):
    return re.search("found:(.*)", build_log(repo, note, *flags, **options))[1].split()


def test_ccache_hits_in_a_new_workspace_and_a_pull_request_cannot_change_what_main_gets(repo):
    require("ccache")
    repo.write({"kernel.cpp": "int answer() { return 42; }\n"})
    compiles = "ccache -z; ccache g++ -c kernel.cpp; ccache --print-stats; sh build.sh {op} {arch}"
    repo.set_step("build", run=f"{compiles}; ! grep -q spoil note || ccache --clear")

    def hits(note, *flags):
        return int(re.search(r"direct_cache_hit\s+(\d+)", build_log(repo, note, *flags))[1])

    assert [hits("first"), hits("second")] == [0, 1]
    repo.git("checkout", "-q", "-b", "topic")
    assert hits("spoil", "--pr", 7) == 1
    repo.git("checkout", "-q", "main")
    assert hits("third") == 1


def test_only_a_pass_on_main_writes_and_the_nightly_starts_empty(repo):
    assert found(repo, "a") == []
    repo.git("checkout", "-q", "-b", "topic")
    assert found(repo, "branch") == ["a"]
    repo.git("checkout", "-q", "main")
    assert found(repo, "pull", "--pr", 7) == ["a"]
    repo.set_step("build", run=f"{NOTES}; false")
    assert found(repo, "failed", status=1) == ["a"]
    repo.set_step("build", run=NOTES)
    assert found(repo, "b") == ["a"]
    assert found(repo, "night", task="nightly") == []
    assert found(repo, "c") == ["a", "b", "night"]


def test_each_target_has_its_own_and_all_keep_under_the_cap(repo):
    assert found(repo, "a") == []
    targets = repo.pipeline["targets"]
    repo.configure(targets={"renamed": targets["atlas-a2"]})
    assert found(repo, "b") == []
    repo.configure(targets=targets, pools={"cpu": {"device": "none", "caches": "JIT", "caches_size": "8MB"}})
    repo.set_step("build", run=f'{NOTES}; head -c 9000000 /dev/zero > "$JIT/big"')
    assert found(repo, "c") == ["a"]
    assert found(repo, "d") == []


def test_a_killed_step_leaves_nothing_and_a_link_leads_nowhere(repo, tmp_path):
    (tmp_path / "private").write_text("private")
    repo.set_step("build", run=f'{NOTES}; ln -s {tmp_path}/private "$JIT/link"')
    assert found(repo, "a") == []
    repo.set_step("build", run=f'touch "$JIT/lock" {tmp_path}/began; sleep 600')
    repo.commit()
    killed = repo.start("ci")
    wait_until((tmp_path / "began").exists)
    killed.kill()
    repo.finish(killed)
    repo.set_step("build", run=NOTES)
    assert found(repo, "b") == ["a"]


def test_a_container_has_them_too(repo):
    with private_dockerd() as docker:
        docker.image(BUSYBOX)
        repo.env |= docker.env
        assert found(repo, "host") == []
        repo.configure(targets={"atlas-a2": repo.pipeline["targets"]["atlas-a2"] | {"image": BUSYBOX}})
        assert [found(repo, "a"), found(repo, "b")] == [[], ["a"]]
