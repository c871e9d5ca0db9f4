"""Reads a log as it grows."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

SHOWN_BYTES = 128 << 10  # of a longer log, a page shows the end


@dataclass(frozen=True)
class LogUpdate:
    """Says what a page must do to show a log as it is now."""

    restart: bool  # drop what it shows
    cut: bool  # with `restart`: the log's beginning is left out
    lines: str  # add these whole lines
    unfinished: str  # show this after them, until the next update


class LogReader:
    """Follows one file, which may grow, or be replaced by the step's whole log."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = -1  # the inode
        self._size = 0
        self._position = 0  # where the first line that was not yet whole begins

    def update(self) -> LogUpdate | None:
        """Return what is new, or None if nothing has changed or the file is not there."""
        try:
            with self._path.open("rb") as stream:
                status = os.fstat(stream.fileno())
                if (status.st_ino, status.st_size) == (self._file, self._size):
                    return None
                restart = status.st_ino != self._file or not 0 <= status.st_size - self._position <= SHOWN_BYTES
                start = stream.seek(max(0, status.st_size - SHOWN_BYTES) if restart else self._position)
                data = stream.read(status.st_size - start)
        except FileNotFoundError:
            return None
        whole, newline, rest = data.rpartition(b"\n")
        self._file, self._size, self._position = status.st_ino, status.st_size, start + len(whole + newline)
        lines, unfinished = (part.decode(errors="replace") for part in (whole + newline, rest))
        return LogUpdate(restart, restart and start > 0, lines, unfinished)
