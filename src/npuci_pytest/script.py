"""Runs a test that is a plain Python script, and says whether any of its assertions was reached.

A script that exits 0 may have checked nothing, as when it finds no card and returns. So each of its assertions is
made to leave a mark, and another if it fails in a worker, whose end the script may never ask about.
The marks are written into the file, since the processes that a script spawns read it afresh. The file is
the workspace's copy, and is put back afterwards.
"""

from __future__ import annotations

import ast
import os
import shutil
import subprocess
import sys
import tempfile
import tokenize
from pathlib import Path

ASSERTED = "npuci: an assertion held"
_IN_THREAD = '__import__("threading").current_thread().name != "MainThread"'


def main(name: str, *arguments: str) -> int:
    """Run the script as `python NAME ARGUMENTS` would, and return its exit status."""
    path = Path(name)
    with tempfile.TemporaryDirectory() as folder:
        original, mark = Path(folder, "original"), Path(folder, "asserted").absolute()
        text = _with_marks(path, mark)
        shutil.move(path, original)
        try:
            path.write_bytes(text)
            status = subprocess.call([sys.executable, name, *arguments])
        finally:
            shutil.move(original, path)
        if status == 0:
            for failure in sorted(mark.parent.glob(f"{mark.name}-*")):
                line = failure.name.rpartition("-")[2]
                sys.stdout.write(f"\nnpuci: the assertion at {name}:{line} failed in a worker\n")
            if mark.exists():
                sys.stdout.write(f"\n{ASSERTED}\n")
    return status if status >= 0 else 128 - status


def _with_marks(path: Path, mark: Path) -> bytes:
    """Returns the script, with a statement that makes `mark` after each assertion. Every line keeps its number."""
    try:
        with tokenize.open(path) as stream:
            text, encoding = stream.read(), stream.encoding
        assertions = [node for node in ast.walk(ast.parse(text)) if _is_assertion(node)]
    except (SyntaxError, ValueError):
        return path.read_bytes()  # Python will say what is wrong with it
    insertions = [(*_end(node), f"; {_making(mark)}") for node in assertions]
    if "AssertionError" not in text:  # or it may expect one
        for test in (node.test for node in assertions if isinstance(node, ast.Assert)):
            in_worker = f'(__import__("os").getppid() != {os.getpid()} or {_IN_THREAD})'
            on_failure = f") or {in_worker} and {_making(Path(f'{mark}-{test.lineno}'))}"
            insertions += [(test.lineno, test.col_offset, "("), (*_end(test), on_failure)]
    lines = text.encode().split(b"\n")
    # Of two insertions in one place, the one that was listed later comes first in the line.
    for line, column, code in sorted(insertions, key=lambda insertion: insertion[:2], reverse=True):
        lines[line - 1] = lines[line - 1][:column] + code.encode() + lines[line - 1][column:]
    return b"\n".join(lines).decode().encode(encoding)


def _making(mark: Path) -> str:
    return f'__import__("os").makedirs({str(mark)!a}, exist_ok=True)'


def _is_assertion(node: ast.AST) -> bool:
    """Tells whether it is an `assert`, or a call such as `assert_close(...)` or `self.assertEqual(...)`."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        function = node.value.func
        return str(getattr(function, "attr", getattr(function, "id", ""))).startswith("assert")
    return isinstance(node, ast.Assert) and not sys.flags.optimize


def _end(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
