"""Works out what a build's artifacts hold, apart from how they were packed.

Wheels, tar files and CANN's `.run` installers record times, owners and an order, so no two builds give the same bytes.
"""

from __future__ import annotations

import hashlib
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from npuci.execute.cache.store import FileEntry, Store, digest_of, key_of
from npuci.own_code import CODE

_ZIP = (".whl", ".zip")
_TAR = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_INSTALLER = ".run"  # makeself's: a script, then a tar file
_LONGEST_SCRIPT = 1 << 20
_MOST_BYTES = 16 << 30  # unpacked; a larger archive goes by its bytes
_PAYLOAD_SIZE = re.compile(rb'^filesizes="(\d+)"$', re.MULTILINE)
_OF_THE_PACKING = re.compile(
    rb'^(?:(?:CRCsum|MD5|SHA|filesizes|totalsize)="\w*"|\s*echo Date of packaging: [\w :+.-]*)$', re.MULTILINE
)
_DAMAGED = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, ValueError, RuntimeError),  # the last: encrypted, or compressed in an unknown way
)

Member = tuple[str, int, str]  # name, mode, and the digest of a file's content or the description of anything else


def contents_digest(artifacts: str, store: Store) -> str:
    """Return a digest that two lists of artifacts share if they hold the same. It is worked out once for each list."""
    key = key_of(CODE, "contents", artifacts)
    if known := store.recall(key):
        return known.decode()
    digest = key_of({path: _unpacked(path, entry, store) for path, entry in store.manifest(artifacts).items()})
    store.remember(key, digest.encode())
    return digest


def differing(first: str, second: str, store: Store) -> list[str]:
    """Return the paths at which two lists of artifacts hold something different."""
    ours, theirs = store.manifest(first), store.manifest(second)
    changed = (path for path in ours.keys() & theirs.keys() if ours[path] != theirs[path])
    unlike = {path for path in changed if _unpacked(path, ours[path], store) != _unpacked(path, theirs[path], store)}
    return sorted(unlike | ours.keys() ^ theirs.keys())


def _unpacked(path: str, entry: FileEntry, store: Store) -> FileEntry:
    """Return the entry, with the digest of its members if it is an archive that can be read."""
    if entry.kind != "file" or not path.endswith((*_ZIP, *_TAR, _INSTALLER)):
        return entry
    blob = store.require(entry.digest)
    read = _zip_members if path.endswith(_ZIP) else _installer_members if path.endswith(_INSTALLER) else _tar_members
    try:
        members = sorted(read(blob), key=lambda member: member[0])  # of two with one name, the last still wins
    except _DAMAGED:
        return entry
    return entry._replace(digest=key_of(members)) if members else entry


def _zip_members(blob: Path) -> Iterator[Member]:
    with zipfile.ZipFile(blob) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            with archive.open(member) as stream:
                yield member.filename, member.external_attr >> 16, _digest(stream)


def _tar_members(blob: Path, offset: int = 0) -> Iterator[Member]:
    unpacked = 0
    with blob.open("rb") as file:
        file.seek(offset)
        with tarfile.open(fileobj=file, mode="r|*") as archive:
            for member in archive:
                _check_size(unpacked := unpacked + member.size)
                stream = archive.extractfile(member) if member.isfile() else None
                yield member.name, member.mode, _digest(stream) if stream else f"{member.type!r} {member.linkname}"


def _installer_members(blob: Path) -> Iterator[Member]:
    with blob.open("rb") as file:
        start = file.read(_LONGEST_SCRIPT)
    payload = _PAYLOAD_SIZE.search(start)
    offset = blob.stat().st_size - int(payload[1]) if payload else 0
    if not 0 < offset <= len(start):
        raise ValueError("not makeself's")
    yield "", 0, digest_of(_OF_THE_PACKING.sub(b"", start[:offset]))
    yield from _tar_members(blob, offset)


def _digest(stream: IO[bytes]) -> str:
    return str(hashlib.file_digest(stream, "sha256").hexdigest())  # type: ignore[call-overload]


def _check_size(unpacked: int) -> None:
    if unpacked > _MOST_BYTES:
        raise ValueError("too large")
