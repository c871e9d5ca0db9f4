"""Keeps what planning has worked out about a whole tree, for the next plan of a tree that reads the same.

Two trees read the same if they have the same paths and modes, each file has the same references, and the files of which
planning read anything else are unchanged. So most edits of a kernel leave the conclusions standing.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from npuci.own_code import CODE
from npuci.repo.entries import FILE

if TYPE_CHECKING:
    from npuci.plan.project import Project

T = TypeVar("T", list[str], dict[str, list[str]])
_NAME = "conclusions"  # among the scans


class Conclusions:
    """Holds the conclusions about one project. Each may depend on its configuration, its paths and its scans alone."""

    def __init__(self, project: Project, *, lasting: bool) -> None:
        """Without `lasting`, nothing is taken from an earlier plan or left for a later one."""
        self._project = project
        self._lasting = lasting
        self._resting_on: set[str] = set()  # the files of which more than the references had been read
        self._has_grown = False

    def files(self, name: str, work: Callable[[], Iterable[str]]) -> frozenset[str]:
        """Return the files that `work` gives, or gave for a tree that reads the same."""
        return frozenset(self.get(name, lambda: list(work())))

    def get(self, name: str, work: Callable[[], T]) -> T:
        """Return what `work` gives, or gave for a tree that reads the same."""
        if name not in self._known:
            self._known[name] = work()
            self._resting_on |= self._project.scans.consulted
            self._has_grown = True
        answer: T = self._known[name]
        return answer

    def save(self) -> None:
        """Keep the conclusions, if there are new ones."""
        scans = self._project.scans
        if self._lasting and self._has_grown and not scans.has_met_pointer:
            files = list(self._resting_on)
            scans.write(_NAME, {"files": files, "fingerprint": self._fingerprint(files), "known": self._known})
        self._has_grown = False

    @cached_property
    def _known(self) -> dict[str, Any]:
        stored = self._project.scans.load(_NAME) if self._lasting else {}
        if not stored or stored["fingerprint"] != self._fingerprint(stored["files"]):
            return {}
        self._resting_on.update(stored["files"])
        return dict(stored["known"])

    def _fingerprint(self, files: Iterable[str]) -> str:
        """Sum up all that a conclusion can depend on, given the files that it has read."""
        entries = self._project.tree.entries
        return _digest([self._outline, *(entries.get(file, "") for file in files)])

    @cached_property
    def _outline(self) -> str:
        """Sum up npuci's code, the configuration, and the tree's paths, modes, links and references."""
        project, tree = self._project, self._project.tree
        settings = project.config.pipeline.model_dump_json(exclude_unset=True)
        unusual = sorted(path for path, entry in tree.entries.items() if not entry.startswith(FILE))
        modes = [f"{path}\0{'' if tree.is_file(path) else tree.entries[path]}" for path in unusual]
        return _digest([CODE, settings, *map(_digest, (tree.paths, modes, project.graph.all_references()))])


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0\n\n".join(texts).encode(errors="surrogatepass")).hexdigest()
