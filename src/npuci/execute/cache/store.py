"""Stores content by its SHA-256, and the records of finished steps by their keys.

Every write is a rename and every read is verified, so runs need no lock, and a damaged entry is a miss.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Literal, NamedTuple

from npuci.errors import InfrastructureError
from npuci.files import is_plain_relative, replacing, write_atomic

_BLOCK = 4096  # bytes that a file takes at the least
_PIECE = 1 << 16
_DIGEST = re.compile(r"[0-9a-f]{64}")


class MissingBlobError(InfrastructureError):
    """The store lacks content that a step was promised."""

    def __init__(self, digest: str) -> None:
        super().__init__(f"The cache entry {digest[:12]} was removed or damaged during the run. Run again.")


class FileEntry(NamedTuple):
    """Says what lies at one path of a workspace."""

    digest: str  # of a file's content, or a link's target
    executable: bool = False
    kind: Literal["file", "link", "folder"] = "file"  # only an empty folder has an entry


Manifest = Mapping[str, FileEntry]  # by relative path


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def key_of(*parts: object) -> str:
    return digest_of(json.dumps(parts, sort_keys=True).encode())


class Store:
    """Reads and writes the blobs and records of one cache folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.blobs = folder / "blobs"
        self.written = 0  # bytes, for the size cap

    def path(self, digest: str, area: str = "blobs") -> Path:
        return Path(self._place(digest, area))

    def has(self, digest: str) -> bool:
        """Return whether the blob is here and whole. Asking counts as a use, which puts off its eviction."""
        return self._read_verified(digest, lambda _piece: None)

    def copy(self, digest: str, destination: str) -> None:
        """Write the blob to a file. It is verified as it is written, so that it is read only once."""
        with open(destination, "wb", buffering=_BLOCK) as stream:  # noqa: PTH123 - a Path costs as much as the copy
            if self._read_verified(digest, stream.write):
                return
        shutil.copyfile(self.require(digest), destination)

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        if not self.has(digest):
            write_atomic(self.path(digest), data)
            self.written += _on_disk(len(data))
        return digest

    def put_stream(self, source: BufferedIOBase) -> str:
        digest = hashlib.file_digest(source, "sha256").hexdigest()
        if not self.has(digest):
            source.seek(0)
            with replacing(self.path(digest)) as stream:
                shutil.copyfileobj(source, stream)
                self.written += _on_disk(stream.tell())
        return digest

    def require(self, digest: str) -> Path:
        """Return the verified blob's path. A store with a remote side fetches it here."""
        if not self.has(digest):
            raise MissingBlobError(digest)
        return self.path(digest)

    def get(self, digest: str) -> bytes:
        return self.require(digest).read_bytes()

    def put_manifest(self, manifest: Manifest) -> str:
        return self.put(json.dumps(manifest, sort_keys=True).encode())

    def manifest(self, digest: str) -> dict[str, FileEntry]:
        manifest = {path: FileEntry(*entry) for path, entry in json.loads(self.get(digest)).items()}
        for path in manifest:
            if not is_plain_relative(path):
                raise InfrastructureError(f"Refused the file {path!r}, which would lie outside the workspace.")
        return manifest

    def remember(self, key: str, record: bytes) -> None:
        write_atomic(self.path(key, "records"), _seal(key, record) + record)
        self.written += _on_disk(len(record))

    def forget(self, key: str) -> None:
        self.path(key, "records").unlink(missing_ok=True)

    def recall(self, key: str) -> bytes | None:
        path = self.path(key, "records")
        with suppress(OSError):
            data = path.read_bytes()
            os.utime(path)
            if data[:64] == _seal(key, data[64:]):
                return data[64:]
        return None

    def _place(self, digest: str, area: str) -> str:
        if not _DIGEST.fullmatch(digest):
            raise InfrastructureError(f"{digest[:80]!r} is not a content hash. Use the same npuci on every host.")
        return f"{self.folder}/{area}/{digest[:2]}/{digest}"

    def _read_verified(self, digest: str, take: Callable[[bytes], object]) -> bool:
        """Hand the blob over in pieces, and return whether it was whole."""
        found = hashlib.sha256()
        for piece in _pieces(self._place(digest, "blobs")):
            if piece is None:
                return False
            found.update(piece)
            take(piece)
        return found.hexdigest() == digest


def _pieces(path: str) -> Iterator[bytes | None]:
    """Read a file and mark it as used. None comes last if that fails."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.utime(descriptor)
            while piece := os.read(descriptor, _PIECE):
                yield piece
        finally:
            os.close(descriptor)
    except OSError:
        yield None


def _seal(key: str, record: bytes) -> bytes:
    return digest_of(key.encode() + record).encode()


def _on_disk(size: int) -> int:
    return math.ceil(size / _BLOCK) * _BLOCK
