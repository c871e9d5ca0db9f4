"""What is known of a run before it starts."""

from __future__ import annotations

import time
import uuid
from pathlib import Path
from typing import Literal

from npuci.repo.git import Git
from npuci.repo.tree import Tree
from npuci.results.model import RunInfo


def new_run_id() -> str:
    """A name for a run that starts now. Names sort by that time."""
    now = time.time()
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
    return f"{stamp}-{int(now % 1 * 1000):03}{uuid.uuid4().hex[:4]}"


def run_info(
    root: Path,
    kind: Literal["ci", "nightly", "import", "bisect"],
    *,
    tree: Tree | None = None,
    main_branch: str | None = None,
    branch: str = "",
    pull_request: str = "",
) -> RunInfo:
    """Describe a run of `tree`, the working tree as it was planned; by default, of the checkout as it is now.

    `branch` is the CI system's word, for a detached checkout. Only a clean checkout of main is a baseline.
    """
    git = Git(root)
    run_id, started = new_run_id(), time.time()
    if tree is None and git.commit_of("HEAD"):
        tree = Tree.working(root)
    commit, parents, subject, dirty = "", "", "", False
    if tree and tree.head:
        commit, dirty = tree.head, tree.is_dirty()
        described = git.ask("log", "-1", "--no-show-signature", "--format=%P:%s", commit, "--")
        parents, _, subject = described.partition(":")
        branch = tree.branch or branch
    on_main = bool(commit and branch) and branch == git.main_branch(main_branch)
    return RunInfo(
        id=run_id,
        kind=kind,
        started=started,
        commit=commit,
        subject=subject,
        branch=branch,
        dirty=dirty,
        pull_request=pull_request,
        baseline=kind != "import" and on_main and not dirty and not pull_request,
        parent=parents.partition(" ")[0],
    )
