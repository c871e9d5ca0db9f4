"""Reads the files of a tree as they were when it was listed, whatever has happened to the checkout since.

A file on disk counts only if it still has the tree's id. Otherwise the content comes from git, or reading fails.
"""

from __future__ import annotations

import hashlib
import io
import os
import tempfile
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from npuci.errors import InfrastructureError
from npuci.repo.entries import SMALL, blob_hash, has_id
from npuci.repo.git import Git, GitError
from npuci.repo.tree import UNKNOWN, Tree

MAX_SCANNED = 64 << 20  # bytes of a file that are searched for the names of others
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"

Opened = tuple[str, io.BufferedIOBase]


def is_lfs_pointer(content: bytes) -> bool:
    return content.startswith(_LFS_POINTER)


def read(tree: Tree, path: str) -> bytes:
    return dict(read_all(tree, [path]))[path]


def read_all(tree: Tree, paths: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """Read the start of each file, in any order. Line endings and LFS pointers may be as git stores them."""
    yield from ((path, b"") for path in paths if tree.entries[path] == UNKNOWN)
    wanted = {path for path in paths if tree.entries[path] != UNKNOWN}
    if not tree.commit:
        for path, stream in _from_checkout(tree, sorted(wanted)):
            wanted.remove(path)
            yield path, stream.getvalue() if isinstance(stream, io.BytesIO) else stream.read(MAX_SCANNED)
    for repository, group in _by_repository(tree, wanted).items():
        for path, content in zip(group, _stored(tree, repository, group, MAX_SCANNED), strict=True):
            yield path, content


def open_all(tree: Tree, paths: Sequence[str]) -> Iterator[Opened]:
    """Open each file as a checkout would have it, in any order. A stream is valid until the next is asked for."""
    wanted = set(paths)
    if not tree.commit:
        for path, stream in _from_checkout(tree, paths):
            wanted.remove(path)
            yield _with_content(tree, path, stream)
    for repository, group in _by_repository(tree, wanted).items():
        for path, stream in _from_git(tree, repository, group):
            yield _with_content(tree, path, stream)


def _with_content(tree: Tree, path: str, stream: io.BufferedIOBase) -> Opened:
    """Return the file, unless it is only a pointer to content in Git LFS."""
    pointer = is_lfs_pointer(stream.read(len(_LFS_POINTER)))
    stream.seek(0)
    if pointer and any(b"filter=lfs" in read(tree, file) for file in _attribute_files(tree)):
        if tree.commit:
            raise InfrastructureError(
                f"This clone lacks the Git LFS content of {path} at {tree.commit[:10]}. "
                f"Run `git lfs install` and `git lfs fetch origin {tree.commit}`, and unset GIT_LFS_SKIP_SMUDGE."
            )
        raise InfrastructureError(f"The checkout lacks the Git LFS content of {path}. Run `git lfs pull`.")
    return path, stream


def _attribute_files(tree: Tree) -> list[str]:
    return list(filter(tree.is_file, tree.by_name.get(".gitattributes", ())))


def _from_checkout(tree: Tree, paths: Iterable[str]) -> Iterator[Opened]:
    """Return those of the files that were kept with the listing or are unchanged on disk."""
    doubtful = {}
    for path in paths:
        blob = tree.id_of(path)
        if blob in tree.listing.drafts:
            yield path, io.BytesIO(tree.listing.drafts[blob])
        elif stream := _open(tree, path):
            with stream:
                version = _version(stream)
                if not (yield from _if_identical(path, stream, version, blob)):
                    doubtful[path] = version
    # Git converts some files as it stores them, for their line endings or for LFS. Only it can tell their ids.
    for repository, group in _by_repository(tree, doubtful).items():
        ids = []
        with suppress(GitError):  # one of them has just gone
            ids = list(Git(tree.root / repository).hash_files([_within(tree, repository, path) for path in group]))
        for path, blob in zip(group, ids, strict=False):
            if blob == tree.id_of(path) and (stream := _open(tree, path)):
                with stream:
                    if _version(stream) == doubtful[path]:
                        yield from _while_unchanged(path, stream, doubtful[path])


def _if_identical(
    path: str, stream: io.BufferedReader, version: tuple[int, ...], blob: str
) -> Generator[Opened, None, bool]:
    """Yield the file if its bytes have this id, and return whether they do."""
    size = version[0]
    if size <= SMALL:
        content = stream.read(size + 1)
        if identical := has_id(content, blob):
            yield path, io.BytesIO(content)
    elif identical := hashlib.file_digest(stream, lambda: blob_hash(size, blob)).hexdigest() == blob:
        stream.seek(0)
        yield from _while_unchanged(path, stream, version)
    return identical


def _while_unchanged(path: str, stream: io.BufferedReader, version: tuple[int, ...]) -> Iterator[Opened]:
    yield path, stream
    if _version(stream) != version:
        raise _changed(path)


def _version(stream: io.BufferedReader) -> tuple[int, ...]:
    """Return a file's size, and what else any write to it changes."""
    status = os.fstat(stream.fileno())
    return status.st_size, status.st_ino, status.st_mtime_ns


def _open(tree: Tree, path: str) -> io.BufferedReader | None:
    try:
        return open(f"{tree.root}/{tree.aliases.get(path, path)}", "rb")  # noqa: PTH123 - speed
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except OSError as error:
        raise InfrastructureError(f"Cannot read {path}: {error.strerror}. Mend that, then run again.") from None


def _from_git(tree: Tree, repository: str, paths: Sequence[str]) -> Iterator[Opened]:
    """Return the files as git would check them out."""
    attributes = _by_repository(tree, _attribute_files(tree)).get(repository, []) if tree.commit else []
    entries = {_within(tree, repository, path): tree.entries[path] for path in (*paths, *attributes)}
    with tempfile.TemporaryDirectory(prefix="npuci-") as folder:
        try:
            exported = Git(tree.root / repository).export(entries, Path(folder))
        except GitError as error:
            list(_stored(tree, repository, paths, 0))  # names the file, if git does not have it at all
            raise InfrastructureError(
                f"git cannot give the files of {tree.commit[:10] or 'the planned tree'}. If some are in Git LFS, "
                f"run `git lfs fetch --all`. {error}"
            ) from None
        for path in paths:
            with (exported / _within(tree, repository, path)).open("rb") as stream:
                yield path, stream


def _stored(tree: Tree, repository: str, paths: Sequence[str], limit: int) -> Iterator[bytes]:
    """Return the start of each file's blob."""
    git = Git(tree.root / repository)
    if not tree.commit and not git.is_repository():
        raise _changed(paths[0])
    for path, content in zip(paths, git.read_blobs([tree.id_of(path) for path in paths], limit), strict=True):
        if content is not None:
            yield content
        elif tree.commit or path in tree.gaps:
            raise GitError(f"This clone lacks the content of {path}. Fetch the full history.")
        else:
            raise _changed(path)


def _changed(path: str) -> InfrastructureError:
    return InfrastructureError(
        f"{path} changed after the run was planned, and git has no copy of what was planned. Run again. "
        "If it is a log or another output, add it to .gitignore."
    )


def _by_repository(tree: Tree, paths: Iterable[str]) -> dict[str, list[str]]:
    """Return the paths by the submodule that stores them; "" is the repo itself."""
    groups = defaultdict(list)
    for path in sorted(paths):
        groups[tree.submodule_of(tree.aliases.get(path, path))].append(path)
    return groups


def _within(tree: Tree, repository: str, path: str) -> str:
    return tree.aliases.get(path, path).removeprefix(f"{repository}/")
