"""Writes the script that a container's shell runs. It uses nothing but the shell's own commands."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from npuci.execute.environments.base import CommandRequest
from npuci.execute.environments.host import CANN_VERSION_FILES

STARTED, ENDED = "started", "ended"

# CANN's scripts are written for bash.
_SHELL = 'if command -v bash >/dev/null; then exec bash -c "$1"; else exec sh -c "$1"; fi'
# Standard input is a connection that npuci holds open. When npuci dies, however it dies, the read ends.
_GUARD = "exec 9<&0 </dev/null; ( (read _ <&9; kill -9 -1) >/dev/null 2>&1 & ); exec 9<&-"
# Docker carries the two streams apart and may reorder them, while a failure is judged by its earliest error.
_ONE_STREAM = "exec 2>&1"
# Stand-ins for the driver's libraries. They go last, and never into a test.
_STUBS = """\
for folder in "$ASCEND_HOME_PATH"/*-linux/devlib "$ASCEND_HOME_PATH"/runtime/lib64/stub; do
    if [ -d "$folder" ]; then export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder"; fi
done"""

PRINT_CANN_VERSION = f"""\
[ -n "$ASCEND_HOME_PATH" ] && cd -P "$ASCEND_HOME_PATH" || exit 0
for file in {" ".join(CANN_VERSION_FILES)}; do
    if [ -f "$file" ]; then while read -r line || [ -n "$line" ]; do echo "$line"; done <"$file"; fi
done
echo "version=${{PWD##*/cann-}}"
"""


def arguments(request: CommandRequest, setup: Sequence[str], *, interactive: bool) -> list[str]:
    """Return the arguments for `sh`. It leaves STARTED in the workspace before the step's command, and ENDED after it.

    The job's variables are set here, inside the container, because a container runtime acts on those that it is given.
    """
    lines = [] if interactive else [_ONE_STREAM, _GUARD]
    for pattern in setup:
        lines.append(f'for script in {pattern}; do if [ -f "$script" ]; then . "$script"; fi; done')
    lines.append("unset ASCEND_RT_VISIBLE_DEVICES")  # a container counts its cards from 0
    if not request.lease:
        lines.append(_STUBS)
    for name, value in request.variables().items():
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):  # a shell can pass on no other
            lines.append(f"export {name}={shlex.quote(value)}")
    for folder in reversed(request.python_path):
        lines.append(f'export PYTHONPATH={shlex.quote(str(folder))}"${{PYTHONPATH:+:$PYTHONPATH}}"')
    workspace = request.workspace
    work, started, ended = (shlex.quote(str(workspace.root / name)) for name in (workspace.work.name, STARTED, ENDED))
    command = f"/bin/sh -c {shlex.quote(request.command)}"
    lines.append(f"set +e; cd {work} && : >{started} || exit")
    lines.append(f"exec {command}" if interactive else f"{command}; status=$?; : >{ended}; exit $status")
    return ["-c", _SHELL, "sh", "\n".join(lines)]
