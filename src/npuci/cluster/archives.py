"""Packs a workspace for a pod, and unpacks what comes back, which is as untrusted as the step.

`tar` alone would miss a gap that ends where another file begins, and an image may have no program for checksums. So
an archive travels inside another, as `MARK.tar`, followed by the empty `MARK.end`. The outer header states the length:
if any byte of that is lost, the header of `MARK.end` is taken for data, and the file never appears.
"""

from __future__ import annotations

import io
import itertools
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from npuci.execute.workspace import remove_tree

FileStamps = dict[str, tuple[int, int]]  # by path: when it last changed, and its size


def listing(root: Path) -> FileStamps:
    """List all below a folder, with each folder before its content."""

    def walk(folder: str) -> Iterator[tuple[str, tuple[int, int]]]:
        for entry in list(os.scandir(folder)):
            info, is_folder = entry.stat(follow_symlinks=False), entry.is_dir(follow_symlinks=False)
            yield entry.path, (0, 0) if is_folder else (info.st_ctime_ns, info.st_size)
            if is_folder:
                yield from walk(entry.path)

    return {str(root): (0, 0), **dict(walk(str(root)))}


def pack(root: Path, top: Path, known: FileStamps, script: bytes, mark: str, archive: IO[bytes]) -> None:
    """Write what differs from `known`, with paths from `top`, and the script as `MARK.sh`."""

    def unowned(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    archive.seek(tarfile.BLOCKSIZE)  # room for the outer header
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for path, stamp in listing(root).items():
            if known.get(path) != stamp:
                tar.add(path, path.removeprefix(f"{top}/"), recursive=False, filter=unowned)
        tar.addfile(_header(f"{mark}.sh", len(script)), io.BytesIO(script))
    inner = _header(f"{mark}.tar", archive.tell() - tarfile.BLOCKSIZE)
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as outer:
        outer.addfile(_header(f"{mark}.end", 0))
    archive.seek(0)
    archive.write(inner.tobuf(tarfile.GNU_FORMAT))
    archive.seek(0)


def unpack(archive: IO[bytes], mark: str, root: Path) -> None:
    """Lay an archive over a folder. Links are kept, and nothing is written or read through one.

    Raises tarfile.TarError if it is not whole, or names a place outside the folder.
    """
    archive.seek(0)
    folders = {root}  # known to be real
    with tarfile.open(fileobj=_inner(archive, mark), mode="r:") as tar:
        for member in tar:
            if (path := _below(root, member.name)) == root:
                continue
            _make_folder(path if member.isdir() else path.parent, folders)
            if member.isdir():
                continue
            if path in folders:
                raise tarfile.TarError(f"{member.name} is a folder and a file")
            remove(path)
            if member.issym():
                path.symlink_to(member.linkname)
            elif member.isfile() or member.islnk():
                _write(tar, member, path)


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    else:
        remove_tree(path)


def _header(name: str, size: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size = size
    return member


def _inner(archive: IO[bytes], mark: str) -> IO[bytes]:
    outer = tarfile.TarFile(fileobj=archive)
    members = list(itertools.islice(outer, 2))
    if [(member.name, member.isfile()) for member in members] != [(f"{mark}.tar", True), (f"{mark}.end", True)]:
        raise tarfile.TarError("a part is missing")
    inner = outer.extractfile(members[0])
    assert inner
    return inner


def _below(root: Path, name: str) -> Path:
    if name.startswith("/") or ".." in name.split("/"):
        raise tarfile.TarError(f"{name} is outside the workspace")
    return root / name


def _make_folder(path: Path, folders: set[Path]) -> None:
    if path not in folders:
        _make_folder(path.parent, folders)
        if path.is_symlink() or not path.is_dir():
            remove(path)
            path.mkdir()
        folders.add(path)


def _write(tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    if member.islnk():  # it is read from the archive, and becomes a copy
        try:
            source = tar.extractfile(member)
        except (KeyError, RecursionError):
            source = None
        if not source:
            raise tarfile.TarError(f"{member.name} is a link to no file of the archive")
        with path.open("xb") as target:
            shutil.copyfileobj(source, target)
    else:
        tar.makefile(member, str(path))  # which keeps the holes of a sparse file
    path.chmod(member.mode & 0o777 | stat.S_IRUSR)
    os.utime(path, (member.mtime, member.mtime))
