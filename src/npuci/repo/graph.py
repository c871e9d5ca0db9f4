"""Finds which file uses which, by looking their references up in a tree."""

from __future__ import annotations

import posixpath
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from npuci.repo import references as ref
from npuci.repo.namers import Namers, name_in
from npuci.repo.patterns import folders_above, join, matcher
from npuci.repo.scans import Scanner, Scans, lines_of
from npuci.repo.searches import search_scanner_in
from npuci.repo.tree import Tree


def _may_mean_any(reference: str, namesakes: Iterable[str]) -> bool:
    """Tell quickly whether a reference could mean one of the files of its name: each lookup keeps its last folder."""
    folder = posixpath.dirname(reference[1:]).rpartition("/")[2]
    return folder in ("", ".", "..") or any(f"/{folder}/" in f"/{path}" for path in namesakes)


@dataclass(frozen=True)
class Layout:
    """Holds what the lookup must know of the repo, since it does not see the compiler's search path."""

    owner: Callable[[str], str | None]  # the op that a file belongs to
    arch: Callable[[str], str | None]  # the arch folder that a file lies in
    ignored: Callable[[str], bool]
    include_dirs: tuple[str, ...] | None = None
    needed: Callable[[str], bool] = lambda _path: False  # whether it is known which ops build this shared file


class Graph:
    """Answers for the uses among the files of one tree. Files are scanned as they are asked about."""

    def __init__(self, tree: Tree, layout: Layout, scans: Scans) -> None:
        self.tree = tree
        self.layout = layout
        self.scans = scans
        self._references: dict[str, str] = {}  # of the files scanned so far, one a line
        self._namers = Namers()  # of the same files
        self._odd_names: set[str] = set()  # of the included files that are not named as C is
        self._has_scanned_all = False
        self._may_resolve = cache(self._has_file_of_its_name)
        self.uses = cache(self._named_by)
        self._importable = cache(self._importable_from)
        self._may_exist = cache(self._has_file_ending_in)
        self._ending_in = cache(self._files_ending_in)

    def references(self, paths: Collection[str]) -> dict[str, str]:
        """Return the references of each of the files, one a line."""
        self.scan(paths)
        return {path: self._references[path] for path in paths}

    def all_references(self) -> Iterable[str]:
        """Return the references of each of the tree's files, in the order of their paths."""
        self.scan_all()
        return map(self._references.__getitem__, self.tree.paths)

    def scan_all(self) -> None:
        """Scan the whole tree. Only then is it known of each file with an odd name whether anything includes it."""
        if not self._has_scanned_all:
            self._scan(self.by_scanner)
            self._has_scanned_all = True

    def scan(self, paths: Iterable[str]) -> None:
        """Scan those of the files that have not been scanned, all at once."""
        if unread := [path for path in paths if path not in self._references]:
            self._scan(ref.by_scanner(self.tree, unread))

    def _scan(self, groups: Mapping[Scanner | None, list[str]]) -> None:
        """Scan each group with its scanner, and then the files with odd names that those include."""
        new: list[str] = []
        for scanner, group in groups.items():
            unread = [path for path in group if path not in self._references]
            found = self.scans.texts(self.tree, unread, scanner) if scanner else {}
            self._references.update(dict.fromkeys(unread, "") | found)
            new += self._namers.add(found)
        self._scan_odd_includes(new)

    def _scan_odd_includes(self, references: Iterable[str]) -> None:
        """Scan as C the files that are included, whatever their names. One that may be a script is taken for both."""
        while names := {name_in(each) for each in references if ref.is_odd_include(each)} - self._odd_names:
            self._odd_names |= names
            odd = [path for name in names for path in self.tree.by_name.get(name, ()) if not ref.scanner_for(path)]
            self.scan(odd)
            found = self.scans.texts(self.tree, odd, ref.scan_c)
            for path, text in found.items():
                self._references[path] = f"{self._references[path]}\n{text}".strip("\n")
            references = self._namers.add(found)

    @cached_property
    def by_scanner(self) -> Mapping[Scanner | None, list[str]]:
        """Group all the tree's files by their scanner. Those that have none are not code."""
        return ref.by_scanner(self.tree, self.tree.paths)

    def searches(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """Return the searches of those of the files that have any."""
        groups: dict[Scanner, list[str]] = defaultdict(list)
        for path in paths:
            if scanner := search_scanner_in(self.tree, path):
                groups[scanner].append(path)
        scanned = (self.scans.scan(self.tree, paths, scanner) for scanner, paths in groups.items())
        return {path: searches for found in scanned for path, searches in found.items() if searches}

    @property
    def namers(self) -> Namers:
        """Index the references of the whole tree."""
        self.scan_all()
        return self._namers

    def is_included_or_imported(self, path: str) -> bool:
        """Tell whether an include or an import has the file's name. No other reference can lead to an ignored file."""
        references = self.namers.ending_in(path.rpartition("/")[2])
        return any(reference[0] not in (ref.MENTIONED, ref.NAMED) for reference in references)

    def _named_by(self, path: str) -> frozenset[str]:
        """Return the files that this one names."""
        self.scan([path])
        references = filter(self._may_resolve, lines_of(self._references[path]))
        return frozenset(found for reference in references for found in self.resolve(path, reference))

    def _has_file_of_its_name(self, reference: str) -> bool:
        """Tell whether a reference is worth looking up. Most name what is installed, or no file at all."""
        return name_in(reference) in self.tree.by_name

    def used_among(self, is_user: Callable[[str], bool], wanted: Collection[str]) -> set[str]:
        """Return those of `wanted` that one of the users names. A name is looked up only while it could add one."""
        unfound: dict[str, set[str]] = defaultdict(set)  # by file name
        for path in wanted:
            unfound[path.rpartition("/")[2]].add(path)
        for name, namesakes in unfound.items():
            for reference, sources in self.namers.ending_in(name).items():
                for source in sources if _may_mean_any(reference, namesakes) else ():
                    if namesakes and is_user(source):
                        namesakes.difference_update(self.resolve(source, reference))
        return set(wanted).difference(*unfound.values())

    def closure(self, roots: Iterable[str], uses: Callable[[str], Iterable[str]] | None = None) -> set[str]:
        """Return the roots and all that they use, however indirectly. `uses` replaces this graph's own edges."""
        uses = uses or self.uses
        reached = {path for path in roots if path in self.tree}
        frontier = reached.copy()
        while frontier:
            self.scan(frontier)
            frontier = {used for path in frontier for used in uses(path)} - reached
            reached |= frontier
        return reached

    def resolve(self, source: str, reference: str) -> list[str]:
        """Return the files that a reference in `source` may mean."""
        how, name = reference[0], reference[1:]
        if how == ref.IMPORTED:
            return self._imported(source, name) if self._may_exist(name) else []
        if not self._may_resolve(reference):
            return []
        if how in (ref.QUOTED, ref.BESIDE) and (beside := self._from([source.rpartition("/")[0]], name)):
            return beside
        if how in (ref.QUOTED, ref.ANGLED):
            return self._included(source, name)
        return [] if how == ref.BESIDE else self._mentioned(source, name, anywhere=how == ref.NAMED)

    def _imported(self, source: str, name: str) -> list[str]:
        found = self._importable(source.rpartition("/")[0], name)
        if found or name.partition("/")[0].removesuffix(".py") in sys.stdlib_module_names:
            return found
        return self._nearest(source, name)

    def _importable_from(self, folder: str, name: str) -> list[str]:
        """Look for a module in a folder, in those above it, and in src/."""
        above = self._importable(folder.rpartition("/")[0], name) if folder else []
        return [*self._from([folder] if folder else ["", "src"], name), *above]

    def _included(self, source: str, name: str) -> list[str]:
        if self.layout.include_dirs is not None:
            return self._from(self._include_dirs, name)
        ending = posixpath.normpath(name).rpartition("../")[2]
        return self._nearest(source, ending) or self._borrowed(name, ending)

    def _borrowed(self, name: str, ending: str) -> list[str]:
        """CANN's kernels write `../other_op/x.h` for `other_op/op_kernel/x.h`, as they are laid out when installed."""
        if not name.startswith("../") or "/" not in ending:
            return []
        groups = self._ending_in(ending.replace("/", "/op_kernel/", 1))
        return [path for paths in groups.values() for path in paths]

    def _mentioned(self, source: str, name: str, *, anywhere: bool) -> list[str]:
        owner = self.layout.owner(source)
        found = self._from(folders_above(source), name)
        if not found and anywhere:
            groups = self._ending_in(posixpath.normpath(name).rpartition("../")[2])
            top = source.partition("/")[0] + "/"
            found = [path for key in {owner, None} for path in groups.get(key, ()) if path.startswith(top)]
        # A repo-wide script that lists the ops' files does not make each op depend on all of them.
        if found and not self._is_for_some_ops(source):
            found = [path for path in found if not self._is_for_some_ops(path)]
        return [path for path in found if not self.layout.ignored(path)]

    def _is_for_some_ops(self, path: str) -> bool:
        return bool(self.layout.owner(path)) or self.layout.needed(path)

    def _nearest(self, source: str, ending: str) -> list[str]:
        """Return the op's own files and the shared ones with this ending; other ops' only where there are none."""
        groups = self._ending_in(ending)
        found = [path for key in {self.layout.owner(source), None} for path in groups.get(key, ())]
        found = found or [path for paths in groups.values() for path in paths]
        arch = self.layout.arch(source) if len(found) > 1 else None
        return [path for path in found if not arch or self.layout.arch(path) in (arch, None)] or found

    def _from(self, folders: Iterable[str], name: str) -> list[str]:
        paths = [join(folder, name) for folder in folders]
        return list(
            filter(self.tree.is_file, map(posixpath.normpath, paths) if "./" in name or "//" in name else paths)
        )

    def _has_file_ending_in(self, ending: str) -> bool:
        return any(path.endswith(ending) for path in self.tree.by_name.get(ending.rpartition("/")[2], ()))

    def _files_ending_in(self, ending: str) -> dict[str | None, list[str]]:
        groups: dict[str | None, list[str]] = {}
        for path in self.tree.by_name.get(ending.rpartition("/")[2], ()):
            if f"/{path}".endswith(f"/{ending}") and not self.layout.ignored(path):
                groups.setdefault(self.layout.owner(path), []).append(path)
        return groups

    @cached_property
    def _include_dirs(self) -> list[str]:
        patterns = self.layout.include_dirs or ()
        named = list(filter(matcher(tuple(p for p in patterns if p != ".")).fullmatch, self.tree.folders))
        return ["", *named] if "." in patterns else named
