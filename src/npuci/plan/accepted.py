"""Finds the slowdowns that a change accepts."""

from __future__ import annotations

from npuci.config.document import Document
from npuci.config.figures import Performance
from npuci.config.load import PIPELINE
from npuci.config.pipeline import Pipeline
from npuci.errors import UsageError
from npuci.repo.contents import read
from npuci.repo.tree import Tree


def newly_accepted(pipeline: Pipeline, base: Tree) -> tuple[int, ...]:
    """Return the positions of the entries of `performance.accept` that the base lacks, so none outlives its change.

    Where the base's cannot be read, none is known to be new.
    """
    entries = pipeline.performance.accept
    if not entries or not base.is_file(PIPELINE):
        return tuple(range(len(entries)))
    try:
        data = Document.parse(read(base, PIPELINE).decode("utf-8-sig"), PIPELINE).data
        earlier = Performance.model_validate(data.get("performance", {}) if isinstance(data, dict) else None)
    except (UsageError, ValueError):
        return ()
    return tuple(position for position, entry in enumerate(entries) if entry not in earlier.accept)
