"""Connects the plugin to npuci through the folder that NPUCI_PROGRESS names, for one run of the test command.

`orders.json` there gives the `libraries` and `packages` to watch for; which tests to run (`only_benchmarks`, a
`keyword`, a `shard`); whether to `stop_at_failure`; whether the job `has_known_failures`; and for each session what it
collected in `earlier` runs of the command: test id -> whether it is done. Records go to `progress.jsonl`, one JSON
object a line, with an `event` and the number of their `session`.
"""

from __future__ import annotations

import itertools
import json
import os
from pathlib import Path


class Journal:
    """Writes one process's records. Under xdist, the workers share their session's number."""

    def __init__(self, folder: Path, session: int) -> None:
        self.folder = folder
        self.session = session
        self.orders = json.loads((folder / "orders.json").read_text())
        self._stream = (folder / "progress.jsonl").open("ab", buffering=0)
        self._pid = os.getpid()

    @classmethod
    def of_new_session(cls, folder: Path) -> Journal:
        """A command may launch pytest several times. Its sessions are numbered in the order in which they begin."""
        for number in itertools.count():
            try:
                (folder / f"session-{number}").touch(exist_ok=False)
                break
            except FileExistsError:
                continue
        journal = cls(folder, number)
        journal.write("launched")
        return journal

    def write(self, event: str, **fields: object) -> None:
        if os.getpid() == self._pid:  # not in a child that a test forked
            line = json.dumps({"event": event, "session": self.session, **fields}, ensure_ascii=False) + "\n"
            self._stream.write(line.encode(errors="replace"))

    def close(self) -> None:
        self._stream.close()
