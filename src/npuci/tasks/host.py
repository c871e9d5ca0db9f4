"""Defines the tasks about this host: `doctor`, `cards`, `images` and `shell`."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from invoke.context import Context

from npuci.errors import Exit, UsageError
from npuci.hub import VARIABLE
from npuci.tasks.base import npuci_task, words_after_dashes
from npuci.tasks.credentials import hub_credentials
from npuci.tasks.stdout import print_json, print_lines

_JSON = {"json": "Print JSON, for programs."}


@npuci_task(help=_JSON | {"probe": "Also run a small computation on each card that is not in use."})
def doctor(_: Context, json: bool = False, probe: bool = False) -> Exit:
    """Check this host's config, cache, cards, Docker, images, emulator and hub, and say how to mend each problem.

    Exit status: 0 ready, perhaps with warnings; 2 the configuration is wrong; 3 the host is.
    """
    from npuci.doctor.host import doctor as examine

    findings = examine(hub_credentials if os.environ.get(VARIABLE) else None, probe=probe)
    if json:
        print_json(findings.as_json())
    else:
        print_lines(findings.lines())
    return findings.exit_status


@npuci_task(
    help=_JSON
    | {
        "release": "End the quarantine of these cards, and forget the leases of dead jobs: 3, 0,1 or all.",
        "quarantine": "Take these cards out of service.",
        "reason": "Why, for --quarantine.",
    }
)
def cards(
    _: Context, release: str | None = None, quarantine: str | None = None, reason: str = "", json: bool = False
) -> None:
    """List this host's cards: their health, who has them, and their quarantine."""
    from npuci.execute.cards.survey import survey
    from npuci.host import cards as flow

    settings = flow.host_settings()
    news = sys.stderr if json else sys.stdout
    if release is not None:
        print_lines(flow.release(release, settings), news)
    if quarantine is not None:
        print_lines(flow.quarantine(quarantine, reason, settings), news)
    states = survey(settings)
    if json:
        print_json({"format": 1, "cards": [card.as_json() for card in states]})
    else:
        print_lines(flow.card_lines(states))


@npuci_task(
    iterable=["build_arg", "requirements"],
    help={
        "only": "Which of a2, a3, 950 and emulator, with commas between them. Default: those that the targets name.",
        "base": "The image to start from, such as a mirror's copy or another CANN version. Needs --only.",
        "tag": "The name to give the image. Needs --only.",
        "build_arg": "NAME=VALUE for the Dockerfile, such as TORCH_NPU=2.9.0 or PIP_INDEX_URL=...; may be repeated.",
        "network": "The Docker network for the build, such as host.",
        "requirements": "A requirements file of pip's to install too, such as the repo's; may be repeated.",
    },
)
def images(
    _: Context,
    only: str = "",
    base: str = "",
    tag: str = "",
    build_arg: list[str] | None = None,
    network: str = "",
    requirements: list[str] | None = None,
) -> None:
    """Build the CANN images, with torch, torch_npu and pytest, or the emulator's image."""
    from npuci.host.images import build_images

    names = list(filter(None, map(str.strip, only.split(","))))
    files = [Path(name) for name in requirements or ()]
    build_images(names, base=base, tag=tag, arguments=build_arg or (), network=network, requirements=files)


@npuci_task(
    help={
        "op": "The job's op.",
        "target": "The job's target, if the op has several.",
        "build": "Open the build's environment, which has no card, in place of the test's.",
    }
)
def shell(_: Context, op: str = "", target: str = "", build: bool = False) -> int:
    """Open a shell in one job's workspace, container and card, on this host. `-- COMMAND` runs that in its place."""
    from npuci.tasks.shell_run import shell as enter

    if not op:
        raise UsageError("shell needs a job, as in: npuci shell --op add --target atlas-a2")
    return enter(op, target, words_after_dashes(), build=build)
