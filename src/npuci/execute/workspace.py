"""Makes the fresh folder that a step runs in, and removes it afterwards."""

from __future__ import annotations

import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from npuci.execute import spares
from npuci.execute.cache.store import Manifest, Store
from npuci.files import locked
from npuci.repo.patterns import all_above

_BUILDS = "builds"  # in the cache folder


@dataclass(frozen=True)
class Workspace:
    """Names the folders of one step, and fills them."""

    root: Path  # all that a container needs mounted
    session: Path  # the folder of the run that it belongs to
    stamps: spares.Stamps = field(default_factory=dict, compare=False, repr=False)  # of a large one's files, once laid

    @property
    def work(self) -> Path:
        """Return the folder with the step's inputs, laid out as in the repo."""
        return self.root / "work"

    @property
    def scratch(self) -> Path:
        """Return the folder for the step's own use, which is `{scratch}` and TMPDIR."""
        return self.root / "tmp"

    @property
    def home(self) -> Path:
        """Return the step's HOME, where compilers and JITs keep their caches."""
        return self.root / "home"

    @property
    def caches(self) -> Path:
        """Return the folder with the step's copy of each of the pool's `caches`, named by its variable."""
        return self.root / "caches"

    @property
    def mark(self) -> str:
        """Return `<session>/<workspace>`, which names the step's processes and containers."""
        return f"{self.session.name}/{self.root.name}"

    def lay(self, manifest: Manifest, store: Store) -> None:
        """Write the manifest's files. Links come after all folders, so that nothing is written through one."""
        folders, is_large = all_above(manifest) - {""}, len(manifest) >= spares.MIN_FILES
        kept, kept_folders = self._start_from_spare(manifest, folders) if is_large else ({}, set())
        missing = [path for path in manifest if path not in kept]
        work = str(self.work)  # there can be tens of thousands, and a Path costs more than the call
        for folder in sorted(folders - kept_folders):
            os.mkdir(f"{work}/{folder}")  # noqa: PTH102
        for path in missing:
            entry = manifest[path]
            if entry.kind == "folder":
                (self.work / path).mkdir(exist_ok=True)
            elif entry.kind == "link":
                (self.work / path).symlink_to(os.fsdecode(store.get(entry.digest)))
            else:
                store.copy(entry.digest, f"{work}/{path}")
                if entry.executable:
                    (self.work / path).chmod(0o755)
        if is_large:
            self.stamps.update(kept | spares.stamp_files(self.work, manifest, missing))

    def find(self, folder: Path, pattern: str) -> list[Path]:
        """Return the plain files that the step left. A link that leads out of the workspace does not count."""
        return sorted(path for path in folder.glob(pattern) if self.holds(path))

    def left(self, pattern: str) -> list[Path]:
        """Find the plain files that the step left below its own folder or its scratch folder."""
        return self.find(self.work, pattern) + self.find(self.scratch, pattern)

    def holds(self, path: Path) -> bool:
        """Return whether it is a file in the workspace, or a link to one."""
        return path.is_file() and path.resolve().is_relative_to(self.root)

    def tidy(self, text: str) -> str:
        """Return the text with paths as they are in the repo, so that editors and forges can follow them."""
        return text.replace(f"{self.work}/", "")

    def _start_from_spare(self, manifest: Manifest, folders: set[str]) -> tuple[spares.Stamps, set[str]]:
        """Take over what an earlier step of the run left untouched. Gives those files and folders."""
        try:
            return spares.prune(self.work, spares.take_spare(self.session, self.work), manifest, folders)
        except OSError:  # it left something that cannot be deleted as it is
            remove_tree(self.work.rename(self.session / uuid.uuid4().hex))
            self.work.mkdir()
            return {}, set()


def fresh_workspace(session: Path) -> AbstractContextManager[Workspace]:
    return _made(Workspace(session / uuid.uuid4().hex[:6], session))


@contextmanager
def named_workspace(session: Path, store: Store, name: str) -> Iterator[Workspace]:
    """Yield a fresh workspace at the same path each time, since builds embed it; another if that is in use."""
    root = store.folder / _BUILDS / name
    with locked(root.with_suffix(".lock"), wait=False) as free:
        if free:
            remove_tree(root)
        with _made(Workspace(root, session)) if free and not root.exists() else fresh_workspace(session) as workspace:
            yield workspace


def clear_named_workspaces(cache: Path) -> None:
    """Delete the named workspaces that killed runs left."""
    for root in filter(Path.is_dir, cache.glob(f"{_BUILDS}/*")):
        with locked(root.with_suffix(".lock"), wait=False) as unused:
            if unused:
                remove_tree(root)


@contextmanager
def _made(workspace: Workspace) -> Iterator[Workspace]:
    try:
        for folder in (workspace.root, workspace.work, workspace.scratch, workspace.home):
            folder.mkdir()
        yield workspace
        if workspace.stamps:
            spares.leave_spare(workspace.session, workspace.work, workspace.stamps)
    finally:
        remove_tree(workspace.root)


def remove_tree(folder: Path) -> None:
    """Delete a folder, also where a build left folders read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
