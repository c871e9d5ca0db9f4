"""Reads and writes the hub's files over HTTPS, on connections that stay open."""

from __future__ import annotations

import io
import ssl
import threading
import time
from collections.abc import Callable
from typing import BinaryIO, TypeVar

import urllib3
from urllib3.exceptions import HTTPError

from npuci.errors import InfrastructureError
from npuci.execute.cache.store import digest_of
from npuci.hub.credentials import SERVER_NAME, Credentials, split_address
from npuci.retrying import TransientError, with_retries

MAX_BLOB_BYTES = 2 << 30
MAX_DOCUMENT_BYTES = 256 << 20  # of what is read into memory: a spec, a result or a status
CONNECTIONS = 8
_CHUNK = 1 << 20
_PAUSE = 0.5

T = TypeVar("T")


class ShutOutError(InfrastructureError):
    """The hub refuses these credentials, so waiting will not help."""


def location(area: str, digest: str) -> str:
    """Return the path of a blob, a record or a runner's status on the hub."""
    return f"/{area}/{digest[:2]}/{digest}"


def status_location(identity: str) -> str:
    """Return the path of the status of the runner that Temporal knows by that identity."""
    return location("runners", digest_of(identity.encode()))


class Files:
    """Reads and writes the hub's files, from any thread. While it is down, requests repeat for `patience` seconds."""

    def __init__(self, credentials: Credentials, patience: float = 0) -> None:
        self._patience = patience
        self._credentials = credentials
        self._hurry = threading.Event()
        host, port = split_address(credentials.address)
        self._pool = urllib3.HTTPSConnectionPool(
            host,
            port,
            ssl_context=credentials.ssl_context(),
            server_hostname=SERVER_NAME,
            maxsize=CONNECTIONS,
            block=True,
            retries=False,
            timeout=urllib3.Timeout(connect=10, read=30),
            blocksize=_CHUNK,
        )

    def hurry(self) -> None:
        """Wait no more for a hub that is down."""
        self._hurry.set()

    def exists(self, path: str) -> bool:
        return self._patiently(lambda: self._found(self._pool.urlopen("HEAD", path)))

    def delete(self, path: str) -> None:
        self._patiently(lambda: self._found(self._pool.urlopen("DELETE", path)))

    def write(self, path: str, data: bytes) -> None:
        self.upload(path, io.BytesIO(data))

    def upload(self, path: str, source: BinaryIO) -> None:
        size = source.seek(0, io.SEEK_END)
        if size > MAX_BLOB_BYTES:
            raise InfrastructureError(
                f"A file of {size >> 20} MiB is past the hub's limit of {MAX_BLOB_BYTES >> 30} GiB. "
                "Leave it out of the job's inputs and artifacts."
            )

        def send() -> None:
            source.seek(0)
            self._found(self._pool.urlopen("PUT", path, body=source, headers={"Content-Length": str(size)}))

        self._patiently(send)

    def read(self, path: str) -> bytes | None:
        content = io.BytesIO()
        return content.getvalue() if self.download(path, content, MAX_DOCUMENT_BYTES) else None

    def download(self, path: str, target: BinaryIO, limit: int = MAX_BLOB_BYTES) -> bool:
        """Copy the file to `target`, and return whether the hub has it. One past the limit counts as absent."""

        def receive() -> bool:
            target.seek(0)
            target.truncate()
            response = self._pool.urlopen("GET", path, preload_content=False, decode_content=False)
            try:
                for chunk in response.stream(_CHUNK):
                    if target.tell() + len(chunk) > limit:
                        return False
                    target.write(chunk)
            finally:
                response.close()  # of the connection only where the body was not read to its end
                response.release_conn()
            return self._found(response)

        return self._patiently(receive)

    def _found(self, response: urllib3.BaseHTTPResponse) -> bool:
        address, name = self._credentials.address, self._credentials.name
        if response.status in (400, 403):
            raise ShutOutError(
                f"The hub at {address} refused the credentials of '{name}'. They may have been revoked. "
                "Get new ones with `npuci hub.enroll`."
            )
        if response.status >= 300 and response.status != 404:
            raise InfrastructureError(
                f"The hub at {address} answered {response.status} {response.reason}. Check its log and its free space."
            )
        return response.status != 404

    def _patiently(self, request: Callable[[], T]) -> T:
        def attempt() -> T:
            try:
                return request()
            except HTTPError as error:
                if error.args and isinstance(error.args[0], ssl.SSLCertVerificationError):
                    raise InfrastructureError(
                        f"The server at {self._credentials.address} is not the hub that issued these credentials "
                        f"({error.args[0].verify_message}). Check this host's clock, or enroll again."
                    ) from None
                raise TransientError(str(error.__cause__ or error)) from None

        try:
            return with_retries(attempt, lambda _: _PAUSE, time.monotonic() + self._patience, self._hurry)
        except TransientError as error:
            raise unreachable(self._credentials.address, str(error)) from None


def unreachable(address: str, cause: str) -> InfrastructureError:
    return InfrastructureError(
        f"The hub at {address} does not answer ({cause}). Check that `npuci hub.serve` runs there, and the network."
    )
