"""File operations that stay correct beside a second run and after a kill."""

from __future__ import annotations

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from npuci.errors import UsageError

_IGNORE_ALL = "# npuci writes this folder.\n*\n"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that readers see the old content or the whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as stream:
            yield stream
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def write_atomic(path: Path, content: str | bytes) -> None:
    with replacing(path) as stream:
        stream.write(content.encode(errors="replace") if isinstance(content, str) else content)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold an exclusive lock that ends with its holder. Yields False if `wait` is off and another has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        except BlockingIOError:
            held = False
        yield held
    finally:
        os.close(descriptor)


def read_user_text(path: Path, limit: int, *, name: str | None = None) -> str:
    """A text file that a person wrote, of at most `limit` bytes. A BOM is dropped."""
    name = name or str(path)
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{name}: cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > limit:
        raise UsageError(f"{name}: larger than the limit of {limit >> 10} KiB. Check that it is the right file.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}:{line}: not UTF-8. Save the file as UTF-8.") from None


def is_plain_relative(path: str) -> bool:
    """Whether `path` stays below the folder that it is joined to."""
    return "\0" not in path and all(part not in ("", ".", "..") for part in path.split("/"))


def ignore_in_git(folder: Path) -> None:
    """Create an output folder that leaves a surrounding checkout clean."""
    if not folder.is_dir():
        write_atomic(folder / ".gitignore", _IGNORE_ALL)


def is_output_folder(folder: Path) -> bool:
    """Return whether `ignore_in_git` made the folder."""
    with suppress(OSError, ValueError):
        return (folder / ".gitignore").read_text() == _IGNORE_ALL
    return False
