"""Reads the flags that choose jobs, which `ci`, `plan` and `lint` share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from npuci.errors import UsageError

if TYPE_CHECKING:
    from npuci.plan.model import Plan
    from npuci.plan.project import Project
    from npuci.plan.select import Selection

SELECTORS = {
    "changed": "Only the jobs that the change reaches, from the merge base to the working tree.",
    "base": "The branch or commit that --changed compares with. Default: the pull request's base, else main.",
    "filelist": "Only the jobs that these paths reach: a file with one path a line.",
    "ops": "Only these ops, with commas between them.",
    "targets": "Only these targets, with commas between them.",
}


def parse_selection(
    changed: bool, base: str | None, filelist: str | None, ops: str | None, targets: str | None
) -> Selection:
    """Check the flags, and gather them."""
    from npuci.plan.select import Selection

    if filelist == "":
        raise UsageError("--filelist is empty. Give it the path of a file.")
    listed = Path(filelist) if filelist else None
    return Selection(changed, base or "", listed, _names("--ops", ops), _names("--targets", targets))


def plan_here(selection: Selection) -> tuple[Project, Plan]:
    """Plan for the repo that the working folder is in."""
    from npuci.config.load import load_config
    from npuci.forge.context import Overrides, detect
    from npuci.run.planning import plan_for

    return plan_for(load_config(), selection, detect(os.environ, Overrides()).base)


def _names(flag: str, text: str | None) -> tuple[str, ...]:
    if text is None:
        return ()
    names = tuple(name.strip() for name in text.split(",") if name.strip())
    if not names:
        raise UsageError(f"{flag} is empty. List names with commas between them, or leave it out.")
    return names
