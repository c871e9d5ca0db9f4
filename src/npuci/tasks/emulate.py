"""Defines the task `emulate`."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path

from invoke.context import Context

from npuci.errors import UsageError
from npuci.tasks.base import npuci_task, words_after_dashes


@npuci_task(
    help={
        "soc": "The chip to emulate, such as ascend910b. Default: the one that the kernels were compiled for.",
        "no_torch": "Leave out torch_npu, which takes longest to set up. Standalone programs do not need it.",
    }
)
def emulate(_: Context, soc: str | None = None, no_torch: bool = False) -> None:
    """Run a command with the emulator's toolchain in its environment: emulate -- COMMAND.

    The command sees `bisheng`, ASCEND_HOME_PATH, NPUCI_EMULATED=1 and, where torch is installed, `torch_npu`.
    """
    from npuci.execute.environments.emulator import has_torch, prepare

    if not (command := words_after_dashes()):
        raise UsageError("emulate needs a command after `--`, as in: npuci emulate -- bash build.sh")
    toolchain = prepare(torch=has_torch() and not no_torch, announce=lambda text: print(text, file=sys.stderr))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    # npuci's fixtures and scripts take the device for a card unless they are told.
    variables = {**os.environ, "PATH": path, "NPUCI_EMULATED": "1"}
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, toolchain.environment(variables, soc=soc))
    except OSError as error:
        raise UsageError(f"Cannot run '{command[0]}': {error.strerror}. Check its name and PATH.") from None
