"""`--export`: hands a job's artifacts over."""

from __future__ import annotations

import hashlib
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from npuci.errors import UsageError
from npuci.execute.cache.store import Store
from npuci.files import ignore_in_git, replacing
from npuci.results.model import JobId
from npuci.run.logs import file_name


def prepare_export(folder: Path) -> None:
    """Make the folder before anything is built. A new one does not count as a change to the checkout around it."""
    try:
        ignore_in_git(folder)
    except OSError as error:
        raise UsageError(f"--export: {folder} cannot be made ({error.strerror}). Name another folder.") from None


def export(artifacts: str, store: Store, job: JobId, folder: Path, shared: Path | None = None) -> None:
    """Copy the artifacts to `<folder>/<target>/<op>/`, at their paths in the repo. Other files there stay.

    With a folder `shared`, files with the same content are hard links to one that is kept there.
    """
    top = folder / job.target / file_name(job.op)
    for name, entry in store.manifest(artifacts).items():
        path = top / name
        for part in (*reversed(Path(name).parents[:-1]), Path(name)):
            if (top / part).is_symlink():  # of an earlier export; nothing is written through it
                (top / part).unlink()
        path.parent.mkdir(parents=True, exist_ok=True)
        if entry.kind == "folder":
            path.mkdir(exist_ok=True)
        elif entry.kind == "link":
            path.unlink(missing_ok=True)
            path.symlink_to(os.fsdecode(store.get(entry.digest)))
        elif not (shared and _link(shared / entry.digest, path)):
            with store.require(entry.digest).open("rb") as source, replacing(path) as copy:
                shutil.copyfileobj(source, copy)
            if entry.executable:
                path.chmod(0o755)
            if shared:
                _share(path, shared)


def _share(path: Path, shared: Path) -> None:
    """Offer a file to later exports. Its name there is worked out anew, since a fork's store may lie."""
    shared.mkdir(exist_ok=True)
    with path.open("rb") as content:
        kept = shared / hashlib.file_digest(content, "sha256").hexdigest()
    with suppress(OSError):  # another job has just offered the same, or the file system has no hard links
        kept.hardlink_to(path)
        return
    _link(kept, path)


def _link(kept: Path, path: Path) -> bool:
    """Make `path` another name of the kept file, and return whether that could be done."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.hardlink_to(kept)
    except OSError:
        return False
    draft.replace(path)
    draft.unlink(missing_ok=True)  # it stays if both were the same file already
    return True
