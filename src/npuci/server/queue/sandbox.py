"""Makes the sandbox in which a fork's files are read, with bubblewrap, which takes no privilege."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from npuci.errors import UsageError
from npuci.server.home import ServerHome

_NOBODY = "65534"
_ISOLATION = ("--unshare-all", "--unshare-user", "--uid", _NOBODY, "--gid", _NOBODY, "--cap-drop", "ALL")
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")


def sandbox(home: ServerHome, *, readable: tuple[Path, ...] = (), writable: tuple[Path, ...] = ()) -> tuple[str, ...]:
    """Return the words that run a command as `nobody`, with no network and no sight of other processes.

    Besides the named folders it sees only the system's programs, git and this Python.
    """
    bwrap, git = shutil.which("bwrap"), shutil.which("git")
    if not bwrap:
        raise UsageError("A fork's files are read in a sandbox, and `bwrap` is not on PATH. Install bubblewrap.")
    programs = Path(git or "/usr/bin/git").resolve().parent
    # The working folder is on the path only by the way in which Python was started, and may hold anything.
    packages = [folder for folder in map(os.path.abspath, sys.path) if Path(folder) != Path.cwd()]
    software = {*_SYSTEM, sys.prefix, sys.base_prefix, *packages, str(programs.parent)} - {"/"}
    mounts = [
        ("--tmpfs", "/tmp"),
        *(("--ro-bind-try", folder, folder) for folder in sorted(software)),
        ("--tmpfs", str(home.folder)),  # in case one of those holds it
        *(("--ro-bind-try", str(folder), str(folder)) for folder in readable),
        *(("--bind", str(folder), str(folder)) for folder in writable),
    ]
    mounts.sort(key=lambda mount: len(Path(mount[-1]).parts))  # so that none hides one inside it
    variables = {
        "PATH": f"{programs}:/usr/bin:/bin",
        "PYTHONPATH": os.pathsep.join(packages),
        "PYTHONUTF8": "1",
        "HOME": "/tmp",
        # Git LFS writes to its storage even to tell a file's id, and the checkout cannot be written to.
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "lfs.storage",
        "GIT_CONFIG_VALUE_0": "/tmp/lfs",
    }
    return (
        *(bwrap, *_ISOLATION, "--die-with-parent", "--new-session", "--dev", "/dev", "--chdir", "/"),
        *(word for mount in mounts for word in mount),
        *(word for name, value in variables.items() for word in ("--setenv", name, value)),
        "--",
    )


def require_sandbox(home: ServerHome) -> None:
    """Raise UsageError if this host cannot make the sandbox, or npuci cannot be loaded in it."""
    command = [*sandbox(home), sys.executable, "-P", "-c", "import npuci"]
    tried = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if tried.returncode:
        said = tried.stderr.strip().rpartition("\n")[2].rstrip(".")
        raise UsageError(
            f"A fork's files are read in a sandbox, which cannot be made here ({said}). "
            "Let the server's user make user namespaces."
        )
