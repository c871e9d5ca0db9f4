"""Names the container's user and group. HCCL and CANN's installers fail for a user whom /etc/passwd lacks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from npuci.execute.environments.containers.daemon import Daemon

NAME = "npuci"
FILES = ("passwd", "group")  # of /etc

# Copies the image's files to the working folder, with nothing but the shell's own commands.
COPY_FILES = f"""\
for name in {" ".join(FILES)}; do
    if [ -r "/etc/$name" ]; then while IFS= read -r line || [ -n "$line" ]; do
        printf '%s\\n' "$line"
    done <"/etc/$name"; fi >"$name"
done
"""


def user_and_group(daemon: Daemon) -> tuple[int, int]:
    """Return the ids that a step runs under. A rootless daemon's root is this user."""
    return (0, 0) if daemon.rootless else (os.getuid(), os.getgid())


def completed_files(of_image: Mapping[str, str], ids: tuple[int, int], home: Path) -> dict[str, Path]:
    """Write a copy, with an entry added, of each of the image's files that lacks its id.

    Returns each copy by the path that it takes in the container.
    """
    user, group = ids
    folder = home if ":" not in str(home) else "/"
    entries = {"passwd": (user, f"{NAME}:x:{user}:{group}::{folder}:/bin/sh"), "group": (group, f"{NAME}:x:{group}:")}
    copies = {}
    for name, text in of_image.items():
        number, entry = entries[name]
        if all(line.split(":")[2:3] != [str(number)] for line in text.splitlines()):
            copies[f"/etc/{name}"] = copy = home.with_name(name)
            copy.unlink(missing_ok=True)  # an earlier command of the step may have left a link there
            copy.write_text(f"{text}{entry}\n", encoding="utf-8")
            copy.chmod(0o644)
    return copies
