"""The `npuci` command: the same tasks as under `invoke`, with no tasks.py needed."""

from __future__ import annotations

import gc


def main() -> None:
    gc.disable()  # imports leave no garbage to search for
    from npuci.tasks.program import run_program

    gc.freeze()
    gc.enable()
    run_program()
