"""Packs a workspace for a pod, and unpacks what comes back, which is as untrusted as the step."""

from __future__ import annotations

import io
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator, Mapping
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


def pack(root: Path, top: Path, known: FileStamps, last: Mapping[str, bytes], archive: IO[bytes]) -> None:
    """Write what differs from `known`, with paths from `top`, and then the files in `last`."""

    def unowned(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for path, stamp in listing(root).items():
            if known.get(path) != stamp:
                tar.add(path, path.removeprefix(f"{top}/"), recursive=False, filter=unowned)
        for name, data in last.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    archive.seek(0)


def unpack(archive: IO[bytes], root: Path) -> None:
    """Lay an archive over a folder. Links are kept, and nothing is written or read through one.

    Raises tarfile.TarError if it is damaged, or names a place outside the folder.
    """
    archive.seek(0)
    folders = {root}  # known to be real
    with tarfile.open(fileobj=archive, mode="r:") as tar:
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
            elif member.isfile() or member.islnk():  # a hard link is read from the archive, and becomes a copy
                _write(tar, member, path)


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    else:
        remove_tree(path)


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
    try:
        source = tar.extractfile(member)
    except (KeyError, RecursionError):
        raise tarfile.TarError(f"{member.name} is a link to nothing in the archive") from None
    if source:
        with path.open("xb") as target:
            shutil.copyfileobj(source, target)
        path.chmod(member.mode & 0o777 | stat.S_IRUSR)
        os.utime(path, (member.mtime, member.mtime))
