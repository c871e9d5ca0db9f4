"""Puts questions to git. Paths are read with -z, so any name survives."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from npuci.errors import InfrastructureError, UsageError

_BATCH = 500
# Git's other variables could point it at another repo, index or objects, as they do when a hook starts npuci.
_KEPT_VARIABLES = (
    *("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_CEILING_", "GIT_DISCOVERY_", "GIT_AUTHOR_", "GIT_COMMITTER_"),
    *("GIT_SSH", "GIT_SSL", "GIT_HTTP", "GIT_PROXY", "GIT_ASKPASS", "GIT_TERMINAL_PROMPT", "GIT_ALLOW_PROTOCOL"),
)
# No hook runs, no monitor or loose check of a file's times can hide an edit, and no commit stands in for another.
_FIXED_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.trustCtime=true",
    "core.checkStat=default",
    "core.useReplaceRefs=false",
)


class GitError(InfrastructureError):
    """A git command failed."""


@dataclass(frozen=True)
class Git:
    """Runs git in one folder."""

    root: Path
    options: tuple[str, ...] = ()

    def run(
        self, *args: str, stdin: bytes = b"", stdout: IO[bytes] | None = None, env: Mapping[str, str] | None = None
    ) -> bytes:
        """Return the command's output, unless that goes to the file `stdout`."""
        try:
            done = subprocess.run(
                ["git", *_as_options(_FIXED_SETTINGS), *self.options, *args],
                cwd=self.root,
                input=stdin,
                stdout=stdout or subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**_inherited_variables(), "LC_ALL": "C", **(env or {})},
            )
        except FileNotFoundError:
            raise InfrastructureError("git is not on PATH. Install git.") from None
        if done.returncode:
            raise GitError(f"`git {args[0]}` failed in {self.root}: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout or b""

    def records(self, *args: str) -> list[str]:
        """Return the output of a command that was given -z."""
        return os.fsdecode(self.run(*args)).split("\0")[:-1]

    def ask(self, *args: str, stdin: bytes = b"") -> str:
        """Return the output as text, or "" where git has no answer."""
        try:
            return self.run(*args, stdin=stdin).decode(errors="replace").strip()
        except GitError:
            return ""

    def is_repository(self) -> bool:
        try:
            self.run("rev-parse", "--git-dir")
        except GitError as error:
            if "not a git repository" in str(error):
                return False
            raise
        return True

    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    def commit_of(self, ref: str) -> str:
        """Return the id of the commit that `ref` names, or "" if there is none."""
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def hash_files(self, paths: Sequence[str]) -> Iterator[str]:
        """Return the ids that the files would have if they were committed."""
        for start in range(0, len(paths), _BATCH):
            yield from self.run("hash-object", "--", *paths[start : start + _BATCH]).decode().split()

    def read_blobs(self, ids: Sequence[str], limit: int) -> Iterator[bytes | None]:
        """Return the first `limit` bytes of each blob, as it is stored; None for one that git does not have."""
        if not ids:
            return
        with tempfile.TemporaryFile() as output:
            self.run("cat-file", "--batch", stdin="\n".join(ids).encode() + b"\n", stdout=output)
            output.seek(0)
            for _ in ids:
                size = output.readline().split()[-1]
                if not size.isdigit():
                    yield None
                    continue
                end = output.tell() + int(size) + 1
                yield output.read(min(int(size), limit))
                output.seek(end)

    def export(self, entries: Mapping[str, str], folder: Path) -> Path:
        """Write files, given as path -> "<mode> <id>", as a checkout would: with LFS content and line endings.

        Returns the folder below `folder` that stands for the root. The checkout and its index are not touched.
        """
        prefix = os.fsdecode(self.run("rev-parse", "--show-prefix")).removesuffix("\n")
        git = Git(self.root, (*self.options, *_as_options(["core.splitIndex=false", "core.sparseCheckout=false"])))
        index = {"GIT_INDEX_FILE": str(folder / "index")}
        listing = "".join(f"{entry}\t{prefix}{path}\0" for path, entry in entries.items())
        git.run("update-index", "-z", "--index-info", stdin=os.fsencode(listing), env=index)
        git.run("checkout-index", "--all", f"--prefix={folder}/files/", env=index)
        return folder / "files" / prefix

    def main_branch(self, configured: str | None = None) -> str:
        """Return the name of the branch that changes are merged into, or ""."""
        name = configured or self._first_existing("origin/main", "main", "origin/master", "master").rpartition("/")[2]
        # Last, because in a clone of a checkout origin/HEAD is whichever branch that checkout was on.
        return name or self.ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD").partition("/")[2]

    def branch_ref(self, name: str) -> str:
        """Return the remote's copy of a branch, else the local one, else ""."""
        return self._first_existing(f"origin/{name}", name) if name and name.isprintable() else ""

    def _first_existing(self, *refs: str) -> str:
        """Return the first of the refs that names a commit, or ""."""
        asked = os.fsencode("".join(f"{ref}^{{commit}}\n" for ref in refs))
        answers = self.ask("cat-file", "--batch-check=%(objecttype)", stdin=asked).split("\n")
        return next((ref for ref, answer in zip(refs, answers, strict=False) if answer == "commit"), "")

    def merge_base(self, base: str) -> str:
        """Return the last commit that `base` and HEAD share."""
        if found := self.ask("merge-base", "--end-of-options", base, "HEAD"):
            return found
        if not self.is_repository():
            raise UsageError(f"--changed needs git history, and {self.root} has none. Use --filelist or --ops.")
        if self.is_shallow():
            raise UsageError(
                f"This is a shallow clone with no merge base between '{base}' and HEAD, so what changed is unknown. "
                "Run `git fetch --unshallow` and fetch the base branch (in CI, set the fetch depth to 0)."
            )
        if not self.commit_of(base):
            raise UsageError(f"There is no commit '{base}' to compare with. Fetch it, or name another with --base.")
        raise UsageError(f"'{base}' and HEAD share no history. Name another base with --base.")


def _as_options(settings: Sequence[str]) -> list[str]:
    return [word for setting in settings for word in ("-c", setting)]


def _inherited_variables() -> dict[str, str]:
    kept = (name for name in os.environ if not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES))
    return {name: os.environ[name] for name in kept}
