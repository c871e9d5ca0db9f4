"""Runs a small computation on a card, since npu-smi can show OK for one that no longer runs anything."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from pathlib import Path

from npuci.config.pool import CardSettings
from npuci.execute.environments.base import CommandRequest, Environment, Lease
from npuci.execute.logs import Log
from npuci.execute.specs import Control
from npuci.execute.workspace import fresh_workspace
from npuci.results.events import Phase

TIMEOUT = 300.0  # seconds, after which the probe has failed
_CANNOT_TELL = (77, 126, 127)  # its own word for that, and the shell's for a command that cannot be run
_SCRIPT = """
import sys
try:
    import torch_npu, torch
except Exception as error:
    print(error)
    sys.exit(77)
numbers = torch.arange(4096, dtype=torch.float32)
for index in range(max(torch.npu.device_count(), 1)):
    on_card = numbers.to(f"npu:{index}")
    if not torch.equal((on_card + on_card).cpu(), numbers + numbers):
        sys.exit(f"npu:{index} computed a wrong sum")
"""


@dataclass(frozen=True)
class Probe:
    """Holds the result of a quick check that a card works."""

    passed: bool
    failed: bool  # neither: it could not run, which says nothing of the card
    summary: str
    output: str = ""


def probe(environment: Environment, session: Path, lease: Lease, settings: CardSettings, control: Control) -> Probe:
    """Run the probe in a job's environment, but with none of its files or variables."""
    control.say(Phase.PREPARING, f"probing {lease.place.runner}")
    command = settings.probe or f"python -c {shlex.quote(_SCRIPT)}"
    log = Log()
    with fresh_workspace(session) as workspace:
        ending = environment.run(CommandRequest(command, workspace, {}, TIMEOUT, lease), log, control)
    output = log.text()
    said = output.strip().rpartition("\n")[2][:200]
    if not ending.status and not ending.timed_out:
        return Probe(True, False, "the probe passed", output)
    if ending.status in _CANNOT_TELL:
        return Probe(False, False, f"the probe could not run ({said or 'no output'})", output)
    how = ending.describe(TIMEOUT)
    return Probe(False, True, f"the probe {how} ({said})" if said else f"the probe {how}", output)
