"""What the server fetches: the default branch, branches with malformed commits, Git LFS and submodules."""

import asyncio
import subprocess
from contextlib import closing

import pytest
from forge.gitea_server import gitea_server
from support import require
from support.repo import Repo
from support.server import Server, eventually

from npuci.server.database import open_database
from npuci.server.home import ServerHome
from npuci.server.queue.sandbox import sandbox
from npuci.server.repos.checkouts import Checkouts
from npuci.server.repos.repo import Repo as WatchedRepo
from npuci.server.settings import ServerSettings

GOLDEN = "tests/mul/golden.bin"


@pytest.fixture
def watch(tmp_path):
    """Makes the server's view of a repo, in this process."""
    with closing(open_database(tmp_path / "memory")) as database:

        def make(clone, **keys):
            settings = ServerSettings(version=1, repos={"ops": {"clone": str(clone), **keys}})
            make.home = ServerHome(tmp_path / '算子 "home"', settings)
            return WatchedRepo("ops", make.home, database, {})

        yield make


def write_object(repo, kind, content):
    command = ["git", "hash-object", "-t", kind, "-w", "--literally", "--stdin"]
    return (
        subprocess.run(command, cwd=repo.root, input=content, capture_output=True, check=True).stdout.decode().strip()
    )


def commit_by_hand(repo, tree, zone="+0000"):
    person = f"Someone <someone@example.invalid> 1700000000 {zone}"
    text = f"tree {tree}\nparent {repo.git('rev-parse', 'main')}\nauthor {person}\ncommitter {person}\n\nBy hand\n"
    return write_object(repo, "commit", text.encode())


def test_a_new_default_branch_is_followed_although_the_old_one_stays(repo, tmp_path, watch):
    repo.git("clone", "-q", "--bare", ".", bare := tmp_path / "bare.git")
    watched = watch(bare)
    asyncio.run(watched.refresh())
    assert watched.main_branch == "main"
    repo.git("push", "-q", bare, f"{repo.commit()}:refs/heads/开发")
    repo.git("-C", bare, "symbolic-ref", "HEAD", "refs/heads/开发")
    assert set(asyncio.run(watched.refresh())) == {"main", "开发"}
    assert watched.main_branch == "开发"
    repo.git("-C", bare, "symbolic-ref", "HEAD", "refs/heads/unborn")
    asyncio.run(watched.refresh())
    assert watched.main_branch == "开发"


def test_what_a_working_copy_has_checked_out_does_not_become_the_main_branch(repo, watch):
    watched = watch(repo.root)
    asyncio.run(watched.refresh())
    repo.git("checkout", "-q", "-b", "feature")
    repo.commit()
    asyncio.run(watched.refresh())
    assert watched.main_branch == "main"


def test_a_malformed_commit_stops_at_most_its_own_branch(repo, watch):
    watched = watch(repo.root, branches=["release/*"])
    repo.git("branch", "odd-zone", commit_by_hand(repo, repo.git("rev-parse", "main^{tree}"), "+051800"))
    blob = write_object(repo, "blob", b"text")
    hostile = commit_by_hand(repo, write_object(repo, "tree", b"100644 .git\0" + bytes.fromhex(blob)))
    repo.git("branch", "hostile", hostile)
    assert (set(asyncio.run(watched.refresh())), watched.troubles) == ({"main", "odd-zone"}, {})

    repo.git("branch", "-D", "odd-zone")
    repo.git("branch", "release/1", hostile)
    tip = repo.commit()
    assert asyncio.run(watched.refresh()) == {"main": tip}
    assert "refuses the branch release/1" in str(watched.troubles)

    repo.git("branch", "-D", "hostile")
    repo.git("branch", "-f", "release/1", "main")
    for _ in range(2):
        assert (asyncio.run(watched.refresh()), watched.troubles) == ({"main": tip, "release/1": tip}, {})


@pytest.mark.parametrize(
    ("clone", "url", "fetched"),
    [
        ("https://git.lab/acme/ops.git", "git@git.lab:acme/lib.git", "https://git.lab/acme/lib.git"),
        ("http://git.lab:3000/git/acme/ops", "ssh://git@Git.lab:2222/x/lib", "http://git.lab:3000/git/x/lib"),
        ("https://git.lab/acme/ops.git", "git@other.lab:acme/lib.git", None),
        ("https://git.lab/acme/ops.git", "https://git.lab.other/acme/lib.git", None),
        ("git@git.lab:acme/ops.git", "git@git.lab:acme/lib.git", None),
    ],
)
def test_an_ssh_address_on_the_repos_own_forge_is_reached_as_the_repo_is(watch, clone, url, fetched):
    watched = watch(clone, forge="gitea", api_url="https://git.lab", repo="acme/ops", token_env="T")
    assert watched.address_for(url) == (fetched or url)


def add_golden_file(repo, content):
    require("git-lfs")
    repo.git("lfs", "install", "--local")
    repo.write({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", GOLDEN: content})
    return repo.commit()


def test_a_checkout_has_its_large_files_whatever_lfsconfig_says_and_a_sandbox_can_read_it(repo, tmp_path, watch):
    require("bwrap")
    add_golden_file(repo, b"first")
    repo.write({GOLDEN: b"second", ".lfsconfig": f"[lfs]\nurl = file://{tmp_path}/elsewhere\nfetchexclude = *\n"})
    commit = repo.commit()
    watched = watch(repo.root)
    checkouts = Checkouts(watched)

    async def look():
        await watched.refresh()
        async with checkouts.of(commit, fork=True) as root:
            assert (root / GOLDEN).read_bytes() == b"second"
            confined = sandbox(watch.home, readable=(root, *checkouts.borrowed_folders()))
            return subprocess.run([*confined, "git", "-C", root, "hash-object", GOLDEN], capture_output=True, text=True)

    hashed = asyncio.run(look())
    assert hashed.stdout.strip() == repo.git("rev-parse", f"HEAD:{GOLDEN}"), hashed.stderr


def test_a_private_repo_on_gitea_with_a_golden_file_in_lfs_and_a_submodule_over_ssh(tmp_path):
    with gitea_server() as gitea:
        remote = gitea.url.replace("://", f"://ci:{gitea.token}@")
        library = Repo(tmp_path / "lib")
        library.git("init", "-q", "-b", "main")
        library.write({"tile.h": "// of the library\n"})
        pinned = library.commit()
        repo = Repo.create(tmp_path / "repo", {"mul": ["arch22"]})
        repo.append(repo.kernel("mul"), '#include "../../../../lib/tile.h"')
        repo.write({"check.sh": f'grep -q "the numbers" {GOLDEN} || exit 1\n' + (repo.root / "check.sh").read_text()})
        repo.write({".gitmodules": '[submodule "lib"]\npath = lib\nurl = git@127.0.0.1:ci/lib.git\n'})
        add_golden_file(repo, b"the numbers")
        repo.git("update-index", "--add", "--cacheinfo", f"160000,{pinned},lib")
        repo.git("commit", "-qm", "Pin the library")
        for name, each in (("lib", library), ("ops", repo)):
            gitea.json("POST", "/user/repos", name=name, private=True)
            each.git("push", "-q", f"{remote}/ci/{name}.git", "main")

        ops = {"clone": f"{gitea.url}/ci/ops.git", "forge": "gitea", "api_url": gitea.url, "repo": "ci/ops"}
        server = Server(tmp_path / "server", {"ops": ops | {"token_env": "FORGE", "poll": 2}}, {"FORGE": gitea.token})
        server.configure(url=server.url)
        with server:
            run = server.ended()
            assert (run.verdict, run.errors) == ("passed", ())
            assert server.get("/").status_code == 401
            gitea.json("PATCH", "/repos/ci/ops", private=False)
            eventually(lambda: server.get("/").ok)
