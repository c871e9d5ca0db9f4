"""Finds and reads a repo's configuration.

The models are imported only to read one. They are slow to import, and git can list the checkout meanwhile.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from npuci.errors import UsageError, suggest

if TYPE_CHECKING:
    from npuci.config.document import Document, KeyPath
    from npuci.config.pipeline import Pipeline
    from npuci.config.pool import Pool

PIPELINE = "pipeline.yaml"
RUNNERS = "runners"
REPORTS = "reports"


@dataclass(frozen=True)
class Config:
    """A repo's whole configuration: its pipeline.yaml and its pools."""

    root: Path
    pipeline: Pipeline
    pools: Mapping[str, Pool]
    document: Document

    @property
    def reports(self) -> Path:
        return self.root / REPORTS


def cache_folder() -> Path:
    """The cache's folder, which is disposable and shared by all of this user's repos."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "npuci"
    return Path(os.environ.get("NPUCI_CACHE") or default).expanduser().resolve()


def own_places() -> list[Path]:
    """The files and folders that npuci keeps for itself. Inside a checkout, they are no part of its tree."""
    named = (os.environ.get(name) for name in ("NPUEMU_CACHE", "NPUCI_HISTORY", "NPUCI_STATE", "NPUCI_HUB"))
    return [cache_folder(), *(Path(place).expanduser().resolve() for place in named if place)]


def find_root(start: Path | None = None) -> Path:
    """The nearest folder, from `start` upwards within one git checkout, that holds a pipeline.yaml."""
    start = start or Path.cwd()
    for folder in (start, *start.parents):
        if (folder / PIPELINE).exists():
            return folder
        if (folder / ".git").exists():
            break
    raise UsageError(f"No {PIPELINE} in {start} or above it. Run `npuci init` at the root of the op repo.")


def load_pool(path: Path, name: str | None = None) -> Pool:
    from npuci.config.document import Document
    from npuci.config.pool import Pool

    return Document.read(path, name or str(path)).validate(Pool)


def all_pools(root: Path, inline: Mapping[str, Pool], document: Document) -> dict[str, Pool]:
    """The pools under a document's `pools`, and those in the pool files of its folder `root`."""
    pools = dict(inline)
    for path in sorted((root / RUNNERS).glob("[!.]*.yaml")):
        name = f"{RUNNERS}/{path.name}"
        if path.stem in pools:
            raise UsageError(f"{document.where('pools', path.stem)}: pool '{path.stem}' is also in {name}. Keep one.")
        pools[path.stem] = load_pool(path, name)
    return pools


def load_config(root: Path | None = None, pools: Mapping[str, Pool] | None = None) -> Config:
    """Read a repo's configuration. With `pools`, the repo's own are not read."""
    from npuci.config.document import Document
    from npuci.config.pipeline import Pipeline

    root = root or find_root()
    document = Document.read(root / PIPELINE, PIPELINE)
    pipeline = document.validate(Pipeline)
    defined = "by the server's own files" if pools else f"under 'pools' or in {RUNNERS}/<pool>.yaml"
    pools = pools or all_pools(root, pipeline.pools, document)
    used = [(("targets", target.family, "pool"), target.pool) for target in pipeline.targets.values()]
    used += [(("steps", name, "pool"), step.pool) for name, step in pipeline.steps.items() if step.pool]
    for path, pool in used:
        if pool not in pools:
            remedy = f"{suggest(pool, pools)} Pools are defined {defined}."
            raise UsageError(f"{document.where(*path)}: there is no pool '{pool}'. {remedy}")
    named: list[tuple[KeyPath, str | None]] = []
    named += [(("known_failures", i, "target"), entry.target) for i, entry in enumerate(pipeline.known_failures)]
    named += [(("performance", "accept", i, "target"), e.target) for i, e in enumerate(pipeline.performance.accept)]
    named += [(("steps", name, "targets"), target) for name, step in pipeline.steps.items() for target in step.targets]
    for key, name in named:
        if name and not pipeline.targets_named(name):
            raise UsageError(f"{document.where(*key)}: there is no target '{name}'. {suggest(name, pipeline.targets)}")
    for name, step in pipeline.steps.items():
        if step.cards and not (step.pool or step.targets):
            raise UsageError(f"{document.where('steps', name, 'cards')}: cards need a pool. Add 'targets' or 'pool'.")
    return Config(root, pipeline, pools, document)
