"""Runs a script in a pod, and carries its input and output.

The cluster can drop the end of a script's output and still report success. So its exit status is never read: a
script prints a mark after what it has to say, and then stays, so that nothing is dropped.
"""

from __future__ import annotations

import json
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

import httpx2
from httpx2.websockets import HTTPXWSException, WebSocketSession
from wsproto.events import CloseConnection
from wsproto.utilities import ProtocolError

from npuci.cluster.api import Api
from npuci.cluster.states import CONTAINER

_STDIN, _STDOUT, _STDERR, _STATUS, _CLOSE = (bytes([number]) for number in (0, 1, 2, 3, 255))
_PROTOCOL = "v5.channel.k8s.io"  # the first that can close standard input; since Kubernetes 1.30
_PIECE = 1 << 17
_TICK = 0.1
_LAST_READ = 5  # seconds
_BROKEN = (HTTPXWSException, httpx2.HTTPError, ProtocolError, OSError)


class ChannelError(Exception):
    """The script ended, or the connection did, before its mark arrived."""


class Channel:
    """Holds the connection to one script. `check` is called while it waits, and raises to end that."""

    def __init__(self, session: WebSocketSession, hang_up: Callable[[], None], check: Callable[[], None]) -> None:
        self._session = session
        self._hang_up = hang_up
        self._check = check
        self._unread = b""
        self._errors = b""
        self._has_ended = False

    def send(self, source: IO[bytes]) -> None:
        """Give the script all of its input."""
        sent = threading.Event()

        def unblock() -> None:  # a write to a node that has gone would never return
            try:
                while not sent.wait(_TICK):
                    self._check()
            except Exception:
                self._hang_up()

        threading.Thread(target=unblock, daemon=True).start()
        try:
            with suppress(*_BROKEN):  # reading then tells why
                while piece := source.read(_PIECE):
                    self._session.send_bytes(_STDIN + piece)
                self._session.send_bytes(_CLOSE + _STDIN)
        finally:
            sent.set()

    def read(self, mark: str, take: Callable[[bytes], object], enough: Callable[[], bool] = lambda: False) -> bool:
        """Hand on the output up to the mark. Returns False if `enough` said so first."""
        wanted = mark.encode()
        while wanted not in self._unread:
            held = next(n for n in range(len(wanted) - 1, -1, -1) if self._unread.endswith(wanted[:n]))
            if ready := len(self._unread) - held:
                take(self._unread[:ready])
                self._unread = self._unread[ready:]
            self._check()
            if enough():
                return False
            self._unread += self._receive()
        before, _, self._unread = self._unread.partition(wanted)
        take(before)
        return True

    def text(self, mark: str) -> str:
        """Return a short output, up to the mark."""
        kept = bytearray()
        self.read(mark, lambda data: kept.extend(data[: _PIECE - len(kept)]))
        return kept.decode(errors="replace")

    def close(self) -> None:
        """End the connection, and wait until the session has read its end."""
        with suppress(*_BROKEN):
            self._session.send(CloseConnection(1000))
        self._hang_up()
        with suppress(*_BROKEN):
            while not self._has_ended:
                self._session.receive(_LAST_READ)

    def _receive(self) -> bytes:
        try:
            message = self._session.receive_bytes(_TICK)
        except TimeoutError:
            return b""
        except _BROKEN:
            self._has_ended = True
            raise ChannelError(self._errors.decode(errors="replace").strip() or "the connection to it broke") from None
        stream, data = message[:1], message[1:]
        if stream == _STDERR:
            self._errors = (self._errors + data)[-600:]
        elif stream == _STATUS and not self._errors:
            with suppress(ValueError, LookupError):
                self._errors = json.loads(data)["message"].encode()
        return data if stream == _STDOUT else b""


@contextmanager
def open_channel(api: Api, pod: str, script: str, check: Callable[[], None]) -> Iterator[Channel]:
    """Start the script. Leaving closes the connection."""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), "true")
    opening = api.http.websocket(
        f"{api.path('pods')}/{pod}/exec",
        params={"container": CONTAINER, "command": ["/bin/sh", "-c", script], **streams},
        subprotocols=[_PROTOCOL],
        max_message_size_bytes=1 << 20,
        keepalive_ping_timeout_seconds=90,
    )
    try:
        session = opening.__enter__()
    except _BROKEN as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        remedy = "npuci needs pods/exec, and Kubernetes 1.30 or later" if status in (400, 401, 403) else "it is away"
        raise ChannelError(f"the API server started no command in it ({status or error}): {remedy}") from None
    connection: socket.socket = session.stream.get_extra_info("socket")

    def hang_up() -> None:  # closing would wake no thread that waits on it
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)  # beneath TLS

    # The session closes its socket while a thread of its own still reads. TLS would then take bytes from whichever file
    # gets the descriptor's number next. An open file of the socket keeps that number until the thread has finished.
    with connection.makefile("rb", buffering=0):
        channel = Channel(session, hang_up, check)
        try:
            yield channel
        finally:
            channel.close()
            with suppress(*_BROKEN):
                opening.__exit__(None, None, None)
