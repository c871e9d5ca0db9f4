"""A step's output: kept in bounded memory, and boiled down for the person who must mend the fault."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable

from npuci.errors import shortened

MAX_LOG_BYTES = 8 << 20
_HALF = MAX_LOG_BYTES // 2
_LEAST_PIECE = 64  # bytes that a forwarded piece counts for, which bounds their number too
_EXCERPT_LINES = 12
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_ERRORS = (re.compile(r"^[^\s:]+:\d+(?::\d+)?: (?:fatal )?error\b"), re.compile(r"\berror\b[: \]]", re.IGNORECASE))


class Log:
    """A command's output. Of a long one it keeps the start, where the first error is, and the end.

    `forward` is given the text as it comes, until it has had as much as a log keeps.
    """

    def __init__(self, forward: Callable[[str], None] | None = None) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self.dropped = 0
        self._forward = forward
        self._forwarded = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")  # a piece may end inside a character

    def write(self, data: bytes) -> None:
        room = _HALF - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - _HALF) > 0:
            del self._tail[:excess]
            self.dropped += excess
        self._pass_on(data)

    def note(self, text: str) -> None:
        self.write(f"\n[npuci] {text}\n".encode(errors="replace"))

    def text(self) -> str:
        cut = f"\n[npuci] {self.dropped} bytes cut here: a log keeps {MAX_LOG_BYTES >> 20} MiB\n"
        kept = self._head + (cut.encode() if self.dropped else b"") + self._tail
        return COLOUR.sub("", kept.decode(errors="replace"))

    def _pass_on(self, data: bytes) -> None:
        if not self._forward or not data:
            return
        if text := COLOUR.sub("", self._decoder.decode(data)):
            self._forward(text)
        self._forwarded += max(len(data), _LEAST_PIECE)
        if self._forwarded >= MAX_LOG_BYTES:
            self._forward("\n[npuci] No more is shown as it comes. The step's log will have the end.\n")
            self._forward = None


def excerpt(text: str) -> str:
    """A few lines of a log: from the first compiler error, else from the first error, else the end."""
    lines = [shortened(line, 400) for line in text.splitlines() if line.strip()]
    errors = (number for pattern in _ERRORS for number, line in enumerate(lines) if pattern.search(line))
    start = next(errors, max(0, len(lines) - _EXCERPT_LINES))
    return "\n".join(lines[start : start + _EXCERPT_LINES])
