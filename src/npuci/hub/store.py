"""Shares a host's store through the hub: what it lacks is fetched and verified, and its records are everyone's."""

from __future__ import annotations

import hashlib
import math
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from npuci.errors import InfrastructureError
from npuci.execute.cache.store import FileEntry, MissingBlobError, Store
from npuci.files import replacing
from npuci.hub.files import CONNECTIONS, MAX_DOCUMENT_BYTES, Files, location
from npuci.hub.protocol import Parcel
from npuci.serialise import dump, load

T = TypeVar("T")
_INLINE_BYTES = 8 << 10
_TRANSFERS = ThreadPoolExecutor(CONNECTIONS, "transfer")


class SharedStore(Store):
    """Fetches from the hub the blobs that this host lacks.

    Records live on the hub alone, so that a pass that is withdrawn is withdrawn for all. A guest's stay here.
    """

    def __init__(self, folder: Path, files: Files, *, guest: bool = False) -> None:
        super().__init__(folder)
        self.files = files
        self._guest = guest

    def require(self, digest: str) -> Path:
        if not self.has(digest):
            self._fetch(digest)
        return self.path(digest)

    def manifest(self, digest: str) -> dict[str, FileEntry]:
        """Read a manifest, and fetch its files side by side: a lab's link has a long round trip."""
        try:
            manifest = self.listing(digest)
            absent = {entry.digest for entry in manifest.values() if not self.path(entry.digest).exists()}
        except (ValueError, TypeError, AttributeError):
            raise InfrastructureError(f"The blob {digest[:12]} is not a list of files.") from None
        if len(absent) > 1:
            list(_TRANSFERS.map(self._fetch, absent))
        return manifest

    def listing(self, digest: str) -> dict[str, FileEntry]:
        """Read a manifest without fetching its files."""
        return super().manifest(digest)

    def remember(self, key: str, record: bytes) -> None:
        """Store a record. Its blobs may follow later; until they have, it is a miss."""
        if self._guest:
            super().remember(key, record)
        else:
            self.files.write(location("records", key), record)

    def forget(self, key: str) -> None:
        super().forget(key)
        if not self._guest:
            self.files.delete(location("records", key))

    def recall(self, key: str) -> bytes | None:
        record = self.files.read(location("records", key))
        return super().recall(key) if record is None and self._guest else record

    def pack(self, value: object) -> Parcel:
        data = dump(value)
        return Parcel(text=data.decode()) if len(data) <= _INLINE_BYTES else Parcel(blob=self.put(data))

    def unpack(self, kind: type[T], parcel: Parcel) -> T:
        """Read the spec or result that the parcel holds. Raises ValueError if it holds anything else."""
        if parcel.blob and self.require(parcel.blob).stat().st_size > MAX_DOCUMENT_BYTES:
            raise ValueError(f"larger than {MAX_DOCUMENT_BYTES >> 20} MiB")
        return load(kind, self.get(parcel.blob) if parcel.blob else parcel.text.encode())

    def _fetch(self, digest: str) -> None:
        with replacing(self.path(digest)) as draft:
            if not self.files.download(location("blobs", digest), draft):
                raise MissingBlobError(digest)
            draft.flush()
            with Path(draft.name).open("rb") as arrived:
                whole = hashlib.file_digest(arrived, "sha256").hexdigest() == digest
            if not whole:
                if not self._guest:
                    self.files.delete(location("blobs", digest))  # so that whoever has it sends it again
                raise MissingBlobError(digest)
            self.written += draft.tell()


class Sender:
    """Puts blobs on the hub, each only once however many steps need it."""

    def __init__(self, store: SharedStore) -> None:
        self._store = store
        self._transfers: dict[str, Future[None]] = {}
        self._overwritten: dict[str, float] = {}  # when each last was, by the monotonic clock
        self._lock = threading.Lock()

    def send(self, digests: Iterable[str]) -> None:
        """Send those that the hub lacks."""
        wanted = set(filter(None, digests))
        with self._lock:
            for digest in wanted - self._transfers.keys():
                self._transfers[digest] = _TRANSFERS.submit(self._upload_if_absent, digest)
        self._wait_for(wanted)

    def overwrite(self, digests: Iterable[str], unless_since: float = math.inf) -> None:
        """Send all that this host has, since the hub's copies may be damaged, but none again that went since then."""
        wanted = set(filter(self._store.has, filter(None, digests)))
        with self._lock:
            for digest in wanted:
                if self._overwritten.get(digest, -math.inf) < unless_since:
                    self._overwritten[digest] = time.monotonic()
                    self._transfers[digest] = _TRANSFERS.submit(self._upload, digest)
        self._wait_for(wanted)

    def _wait_for(self, digests: set[str]) -> None:
        for digest in digests:
            self._transfers[digest].result()

    def _upload_if_absent(self, digest: str) -> None:
        if not self._store.files.exists(location("blobs", digest)):
            self._upload(digest)

    def _upload(self, digest: str) -> None:
        with self._store.require(digest).open("rb") as source:
            self._store.files.upload(location("blobs", digest), source)
