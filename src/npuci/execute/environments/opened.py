"""Notes which files of the host a step's Python reads, since installed packages put paths together as they run.

It is copied into each step's Python environment. Import only what Python has loaded by then, and keep to Python 3.7.
An audit hook is only told of a call, so the program meets the same results as without it.
"""

import os
import sys

_READS = {"open": "", "ctypes.dlopen": "", "subprocess.Popen": "", "os.listdir": "/", "os.scandir": "/"}
_WRITES = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


def note_in(notes: str, known: "tuple[str, ...]") -> None:
    """From now on, add each path that is read to the file `notes`, unless it starts with one of `known`."""
    seen = set()
    # Tests replace these, and count their calls.
    name_of, open_file, write, close = os.fsdecode, os.open, os.write, os.close
    encoding = sys.getfilesystemencoding()

    def note(event: str, details: "tuple[str, int, int]") -> None:
        if event not in _READS:
            return
        try:
            path = name_of(details[0]) + _READS[event]
            if path[0] != "/" or path.startswith(known) or path in seen or (event == "open" and details[2] & _WRITES):
                return
            seen.add(path)
            descriptor = open_file(notes, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            try:
                write(descriptor, path.encode(encoding, "surrogateescape") + b"\0")
            finally:
                close(descriptor)
        except (OSError, TypeError, ValueError, IndexError):  # such as for a descriptor in place of a path
            return

    if hasattr(sys, "addaudithook"):
        sys.addaudithook(note)
