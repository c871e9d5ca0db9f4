"""Writes the files that an op repo needs for npuci, for `init`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from npuci.config.load import PIPELINE
from npuci.scaffold.draft import Draft
from npuci.scaffold.origin import own_origin
from npuci.scaffold.workflows import FILES, write_workflows

TASKS = '"""npuci\'s tasks, for `invoke`."""\n\nfrom npuci.tasks import namespace  # noqa: F401\n'


def init(root: Path, forge: str = "") -> Iterator[str]:
    """Write the files that are missing, with a forge's workflows if one is named, and yield what there is to say."""
    tasks = root / "tasks.py"
    has_own_tasks = tasks.exists() and tasks.read_bytes() != TASKS.encode()
    if (root / PIPELINE).exists():
        yield f"Kept {PIPELINE}, which exists. To start again, delete it first."
    else:
        draft = Draft(root, (*(() if has_own_tasks else [tasks.name]), *FILES.get(forge, {}).values()))
        text = draft.text()
        with (root / PIPELINE).open("x", encoding="utf-8") as file:
            file.write(text)
        yield from draft.remarks()
        drafts = "Complete what it marks DRAFT, delete" if "# DRAFT." in text else "Delete"
        yield f"Wrote {PIPELINE}. {drafts} the targets that you have no cards for, and commit it. Then: npuci ci"
    if has_own_tasks:
        yield "Kept tasks.py, which exists. For npuci's tasks under invoke, it needs: from npuci.tasks import namespace"
    elif tasks.exists():
        yield "Kept tasks.py, which exists."
    else:
        tasks.write_text(TASKS)
        yield "Wrote tasks.py."
    if forge:
        yield from write_workflows(root, forge, own_origin())
