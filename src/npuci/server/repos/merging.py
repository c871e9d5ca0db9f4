"""Merges two commits of a mirror, as the forge would."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path

from npuci.files import write_atomic
from npuci.repo.git import Git, GitError
from npuci.server.repos.mirror import HARDENED, Mirror

_SETTINGS = ("-c", "core.sparseCheckout=true", "-c", "commit.gpgSign=false", "-c", "gc.auto=0")


@dataclass(frozen=True)
class Merge:
    """The commit that holds both, or else the files in which they conflict."""

    commit: str = ""
    conflicts: tuple[str, ...] = ()


def merge(mirror: Mirror, onto: str, head: str) -> Merge:
    """Merge `head` into `onto`, and store the commit in the mirror. The same two always give the same commit."""
    shared = mirror.merge_base(onto, head)
    if not shared:
        return Merge(conflicts=("every file, as they share no history",))
    if shared in (onto, head):
        return Merge(head if shared == onto else onto)
    title, _, moment = mirror.git.ask("log", "-1", "--no-show-signature", "--format=%s%n%ct", head).rpartition("\n")
    person = {"NAME": "npuci", "EMAIL": "npuci@localhost", "DATE": f"@{moment or 0} +0000"}
    env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in person.items()}
    env["GIT_OBJECT_DIRECTORY"] = str(mirror.git.root / "objects")
    # `git merge-tree` needs no folder, but it needs a newer git than many servers have.
    with tempfile.TemporaryDirectory() as folder:
        git = Git(Path(folder), (*HARDENED, *_SETTINGS))
        git.run("init", "--quiet", "--template=")
        write_atomic(git.root / ".git/info/sparse-checkout", ".gitattributes\n")
        git.run("checkout", "--quiet", "--detach", onto, "--", env=env)
        try:
            git.run("merge", "--quiet", "--no-ff", "-m", title[:300] or "Merge", head, env=env)
        except GitError:
            unmerged = git.run("ls-files", "--unmerged", "-z", env=env).decode(errors="replace").split("\0")[:-1]
            if not unmerged:
                raise
            return Merge(conflicts=tuple(dict.fromkeys(line.partition("\t")[2] for line in unmerged)))
        return Merge(git.run("rev-parse", "HEAD", env=env).decode().strip())
