"""Keeps the server's copy of a git repo. It fetches only from the configured address, and runs none of its files."""

from __future__ import annotations

import asyncio
import os
import shlex
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from npuci.errors import InfrastructureError
from npuci.execute.workspace import remove_tree
from npuci.files import write_atomic
from npuci.repo.git import Git, GitError
from npuci.server.repos import lfs

# Old tools wrote these flaws into many histories. They do no harm, unlike the others that git checks for.
_HARMLESS = (
    *("badDate", "badDateOverflow", "badEmail", "badName", "badTimezone", "missingEmail", "missingNameBeforeEmail"),
    *("missingSpaceBeforeDate", "missingSpaceBeforeEmail", "zeroPaddedDate", "zeroPaddedFilemode"),
)
# No filter runs but that of LFS: the others are defined by the user's configuration, which the server does not read.
HARDENED = (
    *("-c", "core.hooksPath=/dev/null"),
    *("-c", "core.fsmonitor=false"),
    *("-c", "transfer.fsckObjects=true"),
    *("-c", "protocol.ext.allow=never"),
    *("-c", "gc.autoDetach=false"),
    *("-c", "http.lowSpeedLimit=1"),
    *("-c", "http.lowSpeedTime=60"),
)
_LENIENT = tuple(f"fetch.fsck.{flaw}=ignore" for flaw in _HARMLESS)
_HEAD = "refs/npuci/HEAD"  # the commit that the remote's HEAD names
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-gc")
_FETCH_SECONDS = 3600
# git's credential helper. The token comes through a socket, which no other process can open by way of /proc.
_HELPER = """import os, socket, sys
if sys.argv[2] == "get":
    os.write(1, socket.socket(fileno=int(sys.argv[1])).recv(65536, socket.MSG_PEEK))"""


class FetchError(InfrastructureError):
    """The repo could not be fetched, or does not have a commit. That may pass."""


class Mirror:
    """Keeps a bare repo with the remote's branches, and the heads of the pull requests that were run."""

    def __init__(self, folder: Path, url: str, token: str = "") -> None:
        self.url = url
        self.git = Git(folder, HARDENED)
        self._token = token if url.startswith(("http://", "https://")) else ""
        self.head = ""  # the commit of the remote's default branch, at the last refresh
        self.refused: dict[str, tuple[str, str]] = {}  # by branch: its tip, and why git does not take that
        self._writing = asyncio.Lock()
        if not (folder / "HEAD").exists():
            folder.mkdir(parents=True, exist_ok=True)
            self.git.run("init", "--quiet", "--bare", "--template=")
        for lock in (*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")):  # left by a kill
            lock.unlink(missing_ok=True)

    async def refresh(self) -> dict[str, str]:
        """Fetch the branches, and return each one's commit. One that git refuses as malformed stays as it was."""
        async with self._writing:
            if self.refused or await self._refusal("+refs/heads/*:refs/heads/*", f"+HEAD*:{_HEAD}*"):
                await self._fetch_around_malformed()
            refs = await self._refs()
        self.head = refs.pop(_HEAD, self.head)
        return {ref.removeprefix("refs/heads/"): commit for ref, commit in refs.items()}

    async def _fetch_around_malformed(self) -> None:
        """Fetch each branch that has moved by itself, so that one with a malformed object stops no other."""
        listed = await self._remote("ls-remote", "--", self.url, "HEAD", "refs/heads/*")
        theirs = {ref: commit for commit, ref in (line.split("\t") for line in listed.split("\n") if line)}
        ours, refused = await self._refs(), {}
        for ref in ours.keys() - theirs.keys():
            await self._remote("update-ref", "-d", ref)
        for ref, commit in theirs.items():
            if not ref.startswith("refs/heads/") or ours.get(ref) == commit:
                continue
            tip, why = self.refused.get(branch := ref.removeprefix("refs/heads/"), ("", ""))
            if why := why if tip == commit else await self._refusal(f"+{ref}:{ref}"):
                refused[branch] = commit, why
        self.refused, self.head = refused, theirs.get("HEAD", "")

    async def _refusal(self, *refspecs: str) -> str:
        """Fetch, and return git's words if it finds a malformed object. Any other fault is raised."""
        try:
            await self._remote(*_FETCH, "--prune", "--", self.url, *refspecs)
        except FetchError as error:
            if "fsck error" not in str(error):
                raise
            return str(error)
        return ""

    async def _refs(self) -> dict[str, str]:
        listed = await self._remote("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", _HEAD)
        return dict(line.split(" ") for line in listed.split("\n") if line)

    async def tags(self) -> dict[str, str]:
        """Return what each of the remote's tags leads to, which is nearly always a commit. None is fetched."""
        listed = (await self._remote("ls-remote", "--tags", "--", self.url)).splitlines()
        # An annotated tag has a second line, which ends in ^{} and names the commit.
        return {ref.removeprefix("refs/tags/").removesuffix("^{}"): at for at, ref in (x.split("\t") for x in listed)}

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

    async def obtain_large_files(self, commit: str) -> None:
        """Fetch the content of the commit's files in Git LFS, from the repo's own address whatever .lfsconfig says."""
        if not await asyncio.to_thread(lfs.is_used, self.git, commit):
            return
        async with self._writing:
            await self._remote("lfs", "fetch", "origin", commit, settings=lfs.settings(self.url))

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
            lfs.read_from(self.git.root, folder)
        git.run("checkout", "--quiet", "--force", "--detach", commit, "--")
        git.run("clean", "--quiet", "-ffdx")

    async def _remote(self, *args: str, settings: Sequence[str] = _LENIENT) -> str:
        """Run a git command that may take long. Cancelling kills it."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall(f"username=oauth2\npassword={self._token}\n".encode())
            ours.close()
            helper = shlex.join([sys.executable, "-ISc", _HELPER, str(theirs.fileno())])
            site = "://".join(urlsplit(self.url)[:2]) if self._token else ""  # LFS asks for the host, without a path
            settings = (*settings, f"credential.{site}.helper=!{helper}") if site else settings
            process = await asyncio.create_subprocess_exec(
                *("git", *HARDENED, *(word for setting in settings for word in ("-c", setting)), *args),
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
            said = " ".join(complaint.decode(errors="replace").split())
            said = said if len(said) <= 400 else f"{said[:200]} … {said[-200:]}"
            raise FetchError(f"`git {args[0]}` of {self.url} failed: {said}")
        return output.decode(errors="replace")


def _can_move(checkout: Git, commit: str) -> bool:
    """git would leave the line endings of files that are the same in both commits as they were."""
    try:
        return not checkout.run("diff-tree", "-r", "HEAD", commit, "--", "*.gitattributes")
    except GitError:  # the mirror has dropped the checkout's commit, which no branch held any more
        return False
