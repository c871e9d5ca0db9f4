"""What changed: from git, or from a list of paths."""

from __future__ import annotations

import codecs
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from npuci.errors import UsageError
from npuci.files import read_user_text
from npuci.kinds import KINDS
from npuci.plan.project import Project

MAX_FILELIST_BYTES = 16 << 20


@dataclass(frozen=True, eq=False)
class TreeDiff:
    """The project before and after a change, and the paths that differ."""

    before: Project
    after: Project
    paths: frozenset[str]
    tables: Mapping[str, str] = field(default_factory=dict)  # one of `paths` -> the changed file that it stands for
    only_built: frozenset[str] = frozenset()  # those of `paths` that all ops build, and only their users load on a card

    @classmethod
    def between(cls, before: Project, after: Project) -> TreeDiff:
        """Compare two projects. When a submodule's pointer moves, all of its files count as changed."""
        paths = before.tree.differences(after.tree)
        paths.update(*map(after.tree.under, paths & after.tree.submodules))
        return cls(before, after, frozenset(paths))

    def as_seen_by(self, kind_name: str) -> TreeDiff:
        """Narrow the change by what a kind knows of its repo-wide files. The answer holds only for that kind's jobs.

        When only some ops' entries in a table differ, those ops' definitions count in the table's place.
        """
        kind, before, after = KINDS[kind_name], self.before.sources, self.after.sources
        card_users_of = self._card_users(kind_name)
        paths, only_built = set(self.paths), set()
        tables: dict[str, str] = {}
        for path in sorted(self.paths):
            if users := kind.definitions_changed_by(path, before, after):
                paths.remove(path)
            elif (loading := card_users_of(path)) is not None:
                only_built.add(path)
                users = loading
            tables |= dict.fromkeys(users - self.paths, path)
        if paths == self.paths and not only_built:
            return self
        paths.update(tables)
        return TreeDiff(self.before, self.after, frozenset(paths), tables, frozenset(only_built))

    def seldom_loaded(self, kind_name: str, paths: Iterable[str]) -> dict[str, set[str]]:
        """Return those of the files that few of a kind's ops load on a card, each with files of those ops."""
        card_users_of = self._card_users(kind_name)
        return {path: users for path in paths if (users := card_users_of(path)) is not None}

    def _card_users(self, kind_name: str) -> Callable[[str], set[str] | None]:
        builders = [builder for builder in self.after.builders if builder.kind == kind_name]
        before, after = self.before.sources, self.after.sources
        return partial(KINDS[kind_name].card_users_of, builders=builders, before=before, after=after)

    @classmethod
    def listed(cls, filelist: Path, project: Project) -> TreeDiff:
        """Read the changed paths from a file. A folder stands for its files, and a missing path was deleted."""
        tree = project.tree
        paths = {file for path in _read_filelist(filelist, tree.root) for file in tree.under(path) or [path]}
        paths |= {alias for alias, real in tree.aliases.items() if real in paths}
        return cls(Project(project.config, tree.with_unknown(paths), project.scans), project, frozenset(paths))

    def verb(self, path: str) -> str:
        """What happened to the path, as words that follow its name."""
        if path in self.tables:
            return f"depends on what changed in {self.tables[path]}"
        if path not in self.after.tree:
            return "was deleted"
        return "changed" if path in self.before.tree else "was added"


def _read_filelist(filelist: Path, root: Path) -> set[str]:
    paths = set()
    for number, line in enumerate(read_user_text(filelist, MAX_FILELIST_BYTES).splitlines(), 1):
        text = line.strip()
        if not text:
            continue
        if "\0" in text:
            raise UsageError(f"{filelist}:{number}: not a path. Save the file as UTF-8, with one path a line.")
        if len(text) > 1 and text[0] == text[-1] == '"':  # git quotes names that are not ASCII
            text = _unquote(text[1:-1])
        path = posixpath.normpath(text.replace("\\", "/")).removeprefix(f"{root}/")
        paths.add("" if path == "." else path)
    return paths


def _unquote(text: str) -> str:
    try:
        return os.fsdecode(codecs.decode(text.encode(), "unicode_escape").encode("latin-1"))
    except UnicodeError:
        return text
