"""Lists the files of a checkout or of a commit. An entry is a file's git mode and id, as "<mode> <id>"."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from npuci.repo.git import Git
from npuci.repo.patterns import join

FILE, PROGRAM, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
SMALL = 1 << 20  # bytes; a file up to this size is read in one piece
_NEVER_SOURCES = ("__pycache__", ".pytest_cache", ".venv")
_DRAFTS_KEPT = 64 << 20  # bytes


@dataclass
class Listing:
    """Records what a checkout or a commit holds, with its submodules opened up."""

    entries: dict[str, str] = field(default_factory=dict)  # by path
    links: dict[str, str] = field(default_factory=dict)  # path -> the link's text
    sparse: set[str] = field(default_factory=set)  # entries that a sparse checkout leaves off the disk
    unopened: set[str] = field(default_factory=set)  # submodules whose files are unknown
    drafts: dict[str, bytes] = field(default_factory=dict)  # small uncommitted files, by id: git has no copy of them

    def add_submodule(self, folder: str, inner: Listing) -> None:
        self.entries.update({join(folder, path): entry for path, entry in inner.entries.items()})
        self.links.update({join(folder, path): text for path, text in inner.links.items()})
        self.sparse.update(join(folder, path) for path in inner.sparse)
        self.unopened.update(join(folder, path) for path in inner.unopened)
        self.drafts.update(inner.drafts)


def blob_hash(size: int, like: str) -> hashlib._Hash:
    """Return a hash that gives a file's git id once it is fed the content. `like` is any id of the same repository."""
    return hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % size)


def has_id(content: bytes, blob: str) -> bool:
    digest = blob_hash(len(content), blob)
    digest.update(content)
    return digest.hexdigest() == blob


def list_checkout(git: Git, left_out: Sequence[Path]) -> Listing:
    """Return the tracked, staged and untracked files, as on disk. Untracked ones in `left_out` do not count."""
    with ThreadPoolExecutor() as pool:
        modified = pool.submit(git.records, "ls-files", "-z", "--modified")
        untracked = pool.submit(git.records, "ls-files", "-z", "--others", *_excludes(git.root, left_out))
        records = git.records("ls-files", "-z", "--stage", "-v")  # each is "<tag> <mode> <id> <stage>\t<path>"
        tab = records[0].index("\t") if records else 0
        listing = Listing({record[tab + 1 :]: record[2 : tab - 2] for record in records})
        # Any tag but H marks a file that git has been told not to look at.
        tags = {record[tab + 1 :]: record[0] for record in records if not record.startswith("H 100")}
        suspects, skipped = set(tags), {path for path, tag in tags.items() if tag in "Ss"}
        suspects.update(modified.result(), (path.rstrip("/") for path in untracked.result()))
    files = {}
    for path in sorted(suspects):
        indexed = listing.entries.pop(path, "")
        file = git.root / path
        mode = file.lstat().st_mode if os.path.lexists(file) else 0
        if stat.S_ISREG(mode):
            files[path] = PROGRAM if mode & stat.S_IXUSR else FILE
        elif stat.S_ISLNK(mode):
            listing.links[path] = os.readlink(file)  # noqa: PTH115 - a Path would tidy the text
            listing.entries[path] = _link_entry(git, os.fsencode(listing.links[path]), indexed)
        elif (file / ".git").exists():
            listing.entries[path] = f"{SUBMODULE} {Git(file).commit_of('HEAD')}"
            listing.add_submodule(path, list_checkout(Git(file), left_out))
        elif indexed.startswith(SUBMODULE):
            listing.entries[path] = indexed
            listing.unopened.add(path)
        elif path in skipped:
            listing.entries[path] = indexed
            listing.sparse.add(path)
    _add_files(listing, git, files)
    _read_links(listing, git)
    return listing


def list_commit(git: Git, commit: str) -> Listing:
    """Return the files of a commit, and those of each submodule whose commit is at hand."""
    records = git.records("ls-tree", "-r", "-z", commit)  # each is "<mode> <type> <id>\t<path>"
    split = (record.partition("\t") for record in records)
    listing = Listing({path: details[:7] + details.rpartition(" ")[2] for details, _, path in split})
    submodules = {path: entry[7:] for path, entry in listing.entries.items() if entry.startswith(SUBMODULE)}
    _read_links(listing, git)
    for path, pinned in submodules.items():
        inner = Git(git.root / path)
        if (inner.root / ".git").exists() and inner.commit_of(pinned):
            listing.add_submodule(path, list_commit(inner, pinned))
        else:
            listing.unopened.add(path)
    return listing


def _excludes(root: Path, left_out: Sequence[Path]) -> list[str]:
    patterns = list(_NEVER_SOURCES)
    for place in left_out:
        if root.resolve() in place.parents:
            literal = re.sub(r"([\\*?\[ ])", r"\\\1", place.relative_to(root.resolve()).as_posix())
            # A database keeps its journal and its lock beside itself.
            patterns += [f"/{literal}{ending}" for ending in ("", "-wal", "-shm", "-journal", ".lock")]
    return ["--exclude-standard", *(f"--exclude={pattern}" for pattern in patterns)]


def _link_entry(git: Git, text: bytes, indexed: str) -> str:
    if indexed.startswith(LINK) and has_id(text, indexed[7:]):
        return indexed
    return f"{LINK} {git.run('hash-object', '--stdin', stdin=text).decode().strip()}"


def _add_files(listing: Listing, git: Git, modes: dict[str, str]) -> None:
    """Enter files that may differ from the index, and keep the small ones, so that a later edit cannot lose them."""
    room = _DRAFTS_KEPT
    for path, blob in zip(modes, git.hash_files(list(modes)), strict=True):
        listing.entries[path] = f"{modes[path]} {blob}"
        if room > 0:
            with (git.root / path).open("rb") as stream:
                content = stream.read(SMALL)
            room -= len(content)
            if has_id(content, blob):
                listing.drafts[blob] = content


def _read_links(listing: Listing, git: Git) -> None:
    """Take from git the text of the links that were not read from the disk."""
    unread = [path for path, entry in listing.entries.items() if entry.startswith(LINK) and path not in listing.links]
    texts = git.read_blobs([listing.entries[path][7:] for path in unread], SMALL)
    listing.links.update({path: os.fsdecode(text or b"") for path, text in zip(unread, texts, strict=True)})
