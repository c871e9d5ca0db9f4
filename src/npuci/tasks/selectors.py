"""Reads the flags that choose jobs, which `ci`, `plan` and `lint` share."""

from __future__ import annotations

import logging
import os
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from npuci.errors import UsageError, suggest

if TYPE_CHECKING:
    from npuci.plan.model import Plan
    from npuci.plan.project import Project
    from npuci.plan.select import Selection
    from npuci.repo.tree import Tree

SELECTORS = {
    "changed": "Only the jobs that the change reaches, from the merge base to the working tree.",
    "base": "The branch or commit that --changed compares with. Default: the pull request's base, else main.",
    "filelist": "Only the jobs that these paths reach: a file with one path a line.",
    "ops": "Only these ops, with commas between them.",
    "targets": "Only these targets, with commas between them.",
}
STEP_SELECTORS = {
    "steps": "Only these of the repo's own steps and what they need, with commas between them.",
    "event": "What the steps' `when` sees: pull_request, push, nightly, tag or manual. Default: the CI system's.",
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


def with_steps(
    selection: Selection, steps: str | None, event: str | None, pull_request: str | None = None
) -> Selection:
    """Check the flags that choose among the repo's own steps, and add them to the selection."""
    from npuci.config.base import TRIGGERS
    from npuci.forge.context import Overrides, detect

    if event is not None and event not in TRIGGERS:
        raise UsageError(f"--event cannot be '{event}'. {suggest(event, TRIGGERS)}")
    trigger = event or detect(os.environ, Overrides(pr=pull_request)).trigger
    return replace(selection, steps=_names("--steps", steps) or None, event=trigger)


def list_here() -> Future[Tree]:
    """Begin to list the repo that the working folder is in. git does that while the rest of npuci is imported."""
    from npuci.config.load import find_root
    from npuci.repo.tree import Tree

    pool = ThreadPoolExecutor(1)
    listing = pool.submit(lambda: Tree.working(find_root()))
    pool.shutdown(wait=False)
    return listing


def plan_here(listing: Future[Tree], selection: Selection) -> tuple[Project, Plan]:
    """Plan for the repo that the working folder is in."""
    from npuci.config.load import load_config
    from npuci.forge.context import Overrides, detect
    from npuci.plan.project import Project
    from npuci.run.reading.planning import plan_for

    show_progress()
    config = load_config()
    return plan_for(config, selection, detect(os.environ, Overrides()).base, Project(config, listing.result()))


def show_progress() -> None:
    """Have a first, long reading of the repo say on stderr how far it is."""
    from npuci.repo.scans import PROGRESS

    PROGRESS.setLevel(logging.INFO)
    PROGRESS.handlers = [logging.StreamHandler()]


def _names(flag: str, text: str | None) -> tuple[str, ...]:
    if text is None:
        return ()
    names = tuple(name.strip() for name in text.split(",") if name.strip())
    if not names:
        raise UsageError(f"{flag} is empty. List names with commas between them, or leave it out.")
    return names
