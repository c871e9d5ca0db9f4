"""Collects what a build made, so that the tests find it as the build left it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from npuci.errors import UsageError
from npuci.execute.cache.store import FileEntry, Store
from npuci.execute.workspace import Workspace
from npuci.repo.patterns import fixed_part, matcher


def collect(workspace: Workspace, pattern: str, store: Store) -> dict[str, FileEntry]:
    """Store all that matches the pattern.

    A link within the workspace gives way to what it leads to, which need not be an artifact itself. A link that leads
    out, nowhere or in a circle stays a link.
    """
    matches = matcher((pattern,)).match
    top = workspace.work / fixed_part(pattern)
    if not top.parent.resolve().is_relative_to(workspace.root.resolve()):
        return {}
    entries = {}
    for path in _leaves(top, workspace, above=frozenset()):
        name = path.relative_to(workspace.work).as_posix()
        if name != "." and matches(name) and (entry := _entry(path, workspace, store)):
            entries[name] = entry
    return entries


def laid_together(artifacts: Sequence[str], store: Store) -> dict[str, FileEntry]:
    """Join the artifacts of several steps. Raises UsageError where one would overwrite another."""
    joined: dict[str, FileEntry] = {}
    for digest in artifacts:
        for path, entry in store.manifest(digest).items():
            if joined.setdefault(path, entry) != entry:
                raise UsageError(f"Two steps that it needs made different files at {path}. Give each its own path.")
    return joined


def _leaves(path: Path, workspace: Workspace, above: frozenset[Path]) -> Iterator[Path]:
    """The files, empty folders and links not to be followed, at or below a path. `above` is how it was reached."""
    real = Path(os.path.realpath(path))
    circular = any(folder.is_relative_to(real) for folder in above)
    follow = real.is_relative_to(workspace.root.resolve()) and real.is_dir() and not circular
    children = sorted(path.iterdir()) if follow else []
    for child in children:
        yield from _leaves(child, workspace, above | {real})
    if not children:
        yield path


def _entry(path: Path, workspace: Workspace, store: Store) -> FileEntry | None:
    if workspace.holds(path):
        with path.open("rb") as stream:
            return FileEntry(store.put_stream(stream), os.access(path, os.X_OK))
    if path.is_symlink():
        target = path.readlink()
        if target.is_relative_to(workspace.work):  # the tests' workspace lies elsewhere
            target = Path(os.path.relpath(target, path.parent))
        return FileEntry(store.put(os.fsencode(target)), kind="link")
    return FileEntry(store.put(b""), kind="folder") if path.is_dir() else None
