"""Finds in a failed step's output the part of CANN that the emulator lacks, if that is why the step failed.

The emulator's own tools say so themselves. A repo's script, CMake or the host's g++ only say that something is missing.
"""

import re

from npuemu import UNSUPPORTED
from npuemu.driver.diagnosis import is_lacking

_SOURCE_ERROR = re.compile(r"^\S.*?:\d+:(?:\d+:)? (?:fatal )?error: (.*)", re.MULTILINE)
_MISSING = {
    "headers": ("the header", re.compile(r"error: (\S+): No such file or directory")),
    "libraries": ("the library", re.compile(r"cannot find -l(\w+)")),
    "programs": ("the program", re.compile(r"([\w-]+): (?:command )?not found$", re.MULTILINE)),
    "modules": ("the Python package", re.compile(r"No module named '(\w+)")),
}
# What CMake's find_library, find_program and find_path say, often of one folder in which CANN would be.
_SOUGHT = re.compile(r"Could not find \w+ using the following (?:names|files):\s+([\w./+-]+)")
_IN_CANN = re.compile(r"[^\s:'\"]*(?:/Ascend|/cann-[0-9a-f]{20})/[^\s:'\"]*[\w/]")
_SAYS_MISSING = re.compile(r"no such file|not found|(?:not|n't) (?:find|exist)", re.IGNORECASE)
_LAST_LINES = 30


def find(output: str) -> str:
    """A line that names the gap, or nothing if the output shows none."""
    if said := next((line for line in output.splitlines() if UNSUPPORTED in line), None):
        return said.strip()
    what = _missing_part(output)
    return f"npuemu: error: {what} is {UNSUPPORTED}" if what else ""


def _missing_part(output: str) -> str:
    """A compiler's first error decides. With none, only the last lines count, since scripts probe and then go on."""
    error = _SOURCE_ERROR.search(output)
    lines = [error[0]] if error else output.splitlines()[-_LAST_LINES:]
    for kind, (article, pattern) in _MISSING.items():
        for name in pattern.findall("\n".join(lines)):
            if is_lacking(name, kind):
                return f"{article} {name}"
    for name in _SOUGHT.findall("\n".join(lines)):
        if any(is_lacking(name, kind) for kind in _MISSING):
            return f"a build that needs CANN's {name} where this one looks for it"
    for number, line in enumerate([] if error else lines):
        complaint = " ".join(lines[number : number + 3] if line.endswith(":") else [line])  # as CMake lays it out
        if _SAYS_MISSING.search(line) and (path := _IN_CANN.search(complaint)):
            return f"a build or test that needs {path[0]}"
    return ""
