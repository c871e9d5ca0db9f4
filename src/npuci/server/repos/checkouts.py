"""Working trees for runs. Jobs get copies of their files, so nothing but git ever writes here."""

from __future__ import annotations

import asyncio
import hashlib
import itertools
import posixpath
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote, urlsplit

from npuci.errors import UsageError
from npuci.execute.workspace import remove_tree
from npuci.repo.git import Git
from npuci.run.stopping import to_the_end
from npuci.server.repos.mirror import Mirror
from npuci.server.repos.repo import Repo

_GITLINK = "160000"
_DEEPEST = 4  # submodules within submodules


class Checkouts:
    """Lends out one repo's trees. Later runs use them again, so only the files that differ are written and scanned."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._folder = repo.folder / "checkouts"
        self._in_use: set[int] = set()
        self._sound: set[int] = set()  # those that this process has left in order
        self._mirrors: dict[str, Mirror] = {}  # of submodules, by URL

    @asynccontextmanager
    async def of(self, commit: str, *, fork: bool) -> AsyncIterator[Path]:
        """A tree with the commit and its submodules. No other run gets one that has held a fork's files."""
        number = next(number for number in itertools.count() if number not in self._in_use)
        root, mirror = self._folder / str(number), self._repo.mirror
        reusable = number in self._sound and not fork
        self._in_use.add(number)
        self._sound.discard(number)
        try:
            if not reusable:
                await to_the_end(asyncio.to_thread(remove_tree, root))
            await _check_out(mirror, commit, root)
            if (root / ".gitmodules").exists():
                of_main = await asyncio.to_thread(_submodule_urls, mirror, f"refs/heads/{self._repo.main_branch}")
                await self._add_submodules(mirror, commit, root, set(of_main.values()), _DEEPEST)
            elif not fork:
                self._sound.add(number)
            yield root
        finally:
            self._in_use.discard(number)

    def borrowed_folders(self) -> list[Path]:
        """The folders of git objects that the trees use and do not hold."""
        return [
            mirror.git.root / name
            for mirror in (self._repo.mirror, *self._mirrors.values())
            for name in ("objects", "lfs")
        ]

    async def _add_submodules(self, parent: Mirror, commit: str, root: Path, known: set[str], depth: int) -> None:
        """`git submodule` is not used, so that .gitmodules decides nothing but an address, and only a permitted one."""
        urls = await asyncio.to_thread(_submodule_urls, parent, commit)
        for path, pinned in (await asyncio.to_thread(_gitlinks, parent.git, commit)).items():
            if not (url := urls.get(path)):
                continue
            if not depth:
                raise UsageError(f"Submodules are nested more than {_DEEPEST} deep at {path}.")
            if url not in known and not self._is_listed(url):
                raise UsageError(
                    f"The submodule {path} comes from {url}, which the main branch does not use. "
                    "Add that address to the repo's 'submodules' in server.yaml."
                )
            mirror = self._mirror_of(self._repo.address_for(url))
            if not await asyncio.to_thread(mirror.git.commit_of, pinned):
                await mirror.refresh()
                await mirror.obtain(pinned)
            await _check_out(mirror, pinned, root / path)
            await self._add_submodules(mirror, pinned, root / path, known, depth - 1)

    def _is_listed(self, url: str) -> bool:
        """A `..` would lead out of the part of a forge that a pattern names."""
        return ".." not in unquote(url) and any(fnmatchcase(url, each) for each in self._repo.settings.submodules)

    def _mirror_of(self, url: str) -> Mirror:
        if url not in self._mirrors:
            same_forge = urlsplit(url)[:2] == urlsplit(self._repo.url)[:2]
            folder = self._repo.folder / "submodules" / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.git"
            self._mirrors[url] = Mirror(folder, url, self._repo.context.token if same_forge else "")
        return self._mirrors[url]


async def _check_out(mirror: Mirror, commit: str, folder: Path) -> None:
    await mirror.obtain_large_files(commit)
    await to_the_end(asyncio.to_thread(mirror.check_out, commit, folder))


def _gitlinks(git: Git, commit: str) -> dict[str, str]:
    """The commit of each submodule, by path."""
    records = (record.split("\t", 1) for record in git.records("ls-tree", "-r", "-d", "-z", commit))
    return {path: entry.split()[2] for entry, path in records if entry.startswith(_GITLINK)}


def _submodule_urls(mirror: Mirror, commit: str) -> dict[str, str]:
    """The address of each submodule, by path."""
    listed = mirror.git.ask("config", "-z", "--no-includes", f"--blob={commit}:.gitmodules", "--list")
    values = dict(record.split("\n", 1) for record in listed.split("\0") if "\n" in record)
    names = (key.removesuffix(".path") for key in values if key.endswith(".path"))
    return {values[f"{name}.path"]: _absolute(values.get(f"{name}.url", ""), mirror.url) for name in names}


def _absolute(url: str, parent: str) -> str:
    """An address that starts with ./ or ../ is relative to that of the repo which holds the submodule."""
    if not url.startswith(("./", "../")):
        return url
    if "://" in parent:
        parts = urlsplit(parent)
        return parts._replace(path=posixpath.normpath(f"{parts.path}/{url}")).geturl()
    host, colon, path = parent.rpartition(":")
    return host + colon + posixpath.normpath(f"{path}/{url}")
