"""What npuci's tests share."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

RELEASES = ("638bddc", "a40902c")
MISSING = "needs a program that is not on PATH: "


def require(program):
    """The path of a server or tool. Its absence skips the test, and fails it in CI."""
    return shutil.which(program) or pytest.skip(MISSING + program)


def captured(kind):
    """A folder of other people's files, which the repo does not hold."""
    top = os.environ.get("NPUCI_TEST_CAPTURES") or pytest.skip("NPUCI_TEST_CAPTURES names no folder of captured files")
    return Path(top, kind)


def released_source(folder, commit):
    """Unpack a release's packages, and return the PYTHONPATH under which `python -m npuci` runs them."""
    archive = subprocess.run(["git", "archive", commit, "src"], cwd=Path(__file__).parents[3], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks the release {commit}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return str(Path(folder, "src"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
