"""Keeps the server's copy of a git repo. It fetches only from the configured address, and runs none of its files."""

from __future__ import annotations

import asyncio
import os
import shlex
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from npuci.errors import InfrastructureError
from npuci.execute.workspace import remove_tree
from npuci.files import write_atomic
from npuci.repo.git import Git, GitError

# Filters, such as LFS, are off too: they are defined by the user's configuration, which the server does not read.
HARDENED = (
    *("-c", "core.hooksPath=/dev/null"),
    *("-c", "core.fsmonitor=false"),
    *("-c", "transfer.fsckObjects=true"),
    *("-c", "protocol.ext.allow=never"),
    *("-c", "gc.autoDetach=false"),
    *("-c", "http.lowSpeedLimit=1"),
    *("-c", "http.lowSpeedTime=60"),
)
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-gc")
_FETCH_SECONDS = 3600
# git's credential helper. The token comes through a socket, which no other process can open by way of /proc.
_HELPER = "import os, sys; sys.argv[2] == 'get' and os.write(1, os.read(int(sys.argv[1]), 65536))"


class FetchError(InfrastructureError):
    """The repo could not be fetched, or does not have a commit. That may pass."""


class Mirror:
    """Keeps a bare repo with the remote's branches, and the heads of the pull requests that were run."""

    def __init__(self, folder: Path, url: str, token: str = "") -> None:
        self.url = url
        self.git = Git(folder, HARDENED)
        self._token = token if url.startswith(("http://", "https://")) else ""
        self._writing = asyncio.Lock()
        if not (folder / "HEAD").exists():
            folder.mkdir(parents=True, exist_ok=True)
            self.git.run("init", "--quiet", "--bare", "--template=")
        for lock in (*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")):  # left by a kill
            lock.unlink(missing_ok=True)

    async def refresh(self) -> dict[str, str]:
        """Fetch the branches. Gives each one's commit."""
        async with self._writing:
            await self._remote(*_FETCH, "--prune", "--", self.url, "+refs/heads/*:refs/heads/*")
            listed = await self._remote("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(line.split(" ") for line in listed.split("\n") if line)

    async def default_branch(self) -> str:
        """Return the branch that the remote's HEAD names, or "" if it is an empty repo."""
        first = (await self._remote("ls-remote", "--symref", "--", self.url, "HEAD")).partition("\t")[0]
        return first.removeprefix("ref: refs/heads/") if first.startswith("ref: ") else ""

    async def obtain(self, commit: str, ref: str = "") -> None:
        """Fetch a commit that is not here yet: through the pull request's `ref`, else by its id."""
        for source in (*([f"+{ref}:{ref}"] if ref else []), commit):
            if await asyncio.to_thread(self.git.commit_of, commit) == commit:
                return
            try:
                async with self._writing:
                    await self._remote(*_FETCH, "--", self.url, source)
            except FetchError:
                if source == commit:
                    raise
        if await asyncio.to_thread(self.git.commit_of, commit) != commit:
            raise FetchError(f"{self.url} has no commit {commit}.")

    async def tidy(self) -> None:
        """Let git repack, if it thinks that it is time to."""
        async with self._writing:
            await self._remote("gc", "--auto", "--quiet")

    def merge_base(self, one: str, other: str) -> str:
        """Return the newest commit that both hold, or "" if they share no history or one is not here."""
        return self.git.ask("merge-base", "--end-of-options", one, other)

    def check_out(self, commit: str, folder: Path) -> None:
        """Make `folder` hold exactly that commit. A folder that had another one is brought up to date."""
        git = Git(folder, HARDENED)
        if (folder / ".git").is_dir() and not _can_move(git, commit):
            remove_tree(folder)
        if not (folder / ".git").is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            git.run("init", "--quiet", "--template=")
            write_atomic(folder / ".git/objects/info/alternates", f"{self.git.root}/objects\n")
        git.run("checkout", "--quiet", "--force", "--detach", commit, "--")
        git.run("clean", "--quiet", "-ffdx")

    async def _remote(self, *args: str) -> str:
        """Run a git command that may take long. Cancelling kills it."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall(f"username=oauth2\npassword={self._token}\n".encode())
            ours.close()
            helper = shlex.join([sys.executable, "-ISc", _HELPER, str(theirs.fileno())])
            login = ("-c", f"credential.{self.url}.helper=!{helper}") if self._token else ()
            process = await asyncio.create_subprocess_exec(
                *("git", *HARDENED, *login, *args),
                cwd=self.git.root,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        try:
            output, complaint = await asyncio.wait_for(process.communicate(), _FETCH_SECONDS)
        except TimeoutError:
            raise FetchError(f"`git {args[0]}` of {self.url} did not end within an hour.") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                await process.wait()
        if process.returncode:
            said = " ".join(complaint.decode(errors="replace").split())[:400]
            raise FetchError(f"`git {args[0]}` of {self.url} failed: {said}")
        return output.decode(errors="replace")


def _can_move(checkout: Git, commit: str) -> bool:
    """git would leave the line endings of files that are the same in both commits as they were."""
    try:
        return not checkout.run("diff-tree", "-r", "HEAD", commit, "--", "*.gitattributes")
    except GitError:  # the mirror has dropped the checkout's commit, which no branch held any more
        return False
