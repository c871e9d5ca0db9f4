"""Writes the script that a container's shell runs. It uses nothing but the shell's own commands."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence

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


def arguments(request: CommandRequest, setup: Sequence[str], *, guarded: bool) -> list[str]:
    """Return the arguments for `sh`. It leaves STARTED in the workspace before the step's command, and ENDED after it.

    The job's variables are set here, inside the container, because a container runtime acts on those that it is given.
    Unless it is `guarded`, the command keeps the caller's streams and takes the shell's place, so there is no ENDED.
    """
    lines = [_ONE_STREAM, _GUARD] if guarded else []
    lines += sourcing(setup)
    lines.append("unset ASCEND_RT_VISIBLE_DEVICES")  # a container counts its cards from 0
    if not request.lease:
        lines.append(_STUBS)
    lines += exports(request.variables())
    for folder in reversed(request.python_path):
        lines.append(f'export PYTHONPATH={shlex.quote(str(folder))}"${{PYTHONPATH:+:$PYTHONPATH}}"')
    workspace = request.workspace
    work, started, ended = (shlex.quote(str(workspace.root / name)) for name in (workspace.work.name, STARTED, ENDED))
    command = f"/bin/sh -c {shlex.quote(request.command)}"
    lines.append(f"set +e; cd {work} && : >{started} || exit")
    lines.append(f"{command}; status=$?; : >{ended}; exit $status" if guarded else f"exec {command}")
    return in_best_shell(lines)


def sourcing(setup: Sequence[str]) -> list[str]:
    return [f'for script in {pattern}; do if [ -f "$script" ]; then . "$script"; fi; done' for pattern in setup]


def exports(variables: Mapping[str, str]) -> list[str]:
    """Return the lines that set the variables, apart from those whose names a shell cannot pass on."""
    names = (name for name in variables if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII))
    return [f"export {name}={shlex.quote(variables[name])}" for name in names]


def in_best_shell(lines: Sequence[str]) -> list[str]:
    """Return the arguments with which `sh` runs the lines, in bash if the image has it."""
    return ["-c", _SHELL, "sh", "\n".join(lines)]
