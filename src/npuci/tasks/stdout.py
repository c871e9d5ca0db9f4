"""Prints a task's output, which may be closed or lose its reader without harm to the task."""

from __future__ import annotations

import io
import json
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO


class _Forgiving(io.FileIO):
    """Drops what it is given once nobody reads."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def outlive_reader() -> None:
    """Let a task run to its own exit status after `| head` has ended, or with `>&-`."""
    original = sys.__stdout__
    if original is None:
        sys.stdout = io.TextIOWrapper(io.FileIO(os.devnull, "w"), errors="replace")
    elif sys.stdout is original:
        original.flush()
        raw = _Forgiving(original.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), original.encoding, "replace", line_buffering=True)


def print_lines(lines: Iterable[str], file: TextIO | None = None) -> None:
    """Print lines that may hold users' text, without their control characters."""
    from npuci.report.text import printable

    for line in lines:
        print(printable(line), file=file)


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=1))
