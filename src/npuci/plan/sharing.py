"""Decides which jobs get the loose files: those that no op owns and that are not ignored.

A loose file goes to every job, unless it is traced: some job's roots lead to it by name. A traced file goes to those
jobs, and to each job with a script that could find it without naming it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from npuci.placeholders import names_in
from npuci.plan.compiled_reads import CompiledReads
from npuci.plan.documents import Documents
from npuci.plan.lookups import Lookups
from npuci.plan.model import CONFIGURATION
from npuci.plan.other_tests import helpers_among
from npuci.repo.patterns import all_above, folders_above, holder_of, matcher
from npuci.repo.references import HEADER_SUFFIXES, is_test_file, scanner_for
from npuci.repo.searches import Haystack, scan_script_searches
from npuci.repo.walks import Closures

if TYPE_CHECKING:
    from npuci.plan.project import Project

Uses = Callable[[str], Iterable[str]]  # gives the files that a file uses
_BUILD_FILES = matcher(("**/CMakeLists.txt", "**/*.cmake", "**/Makefile", "setup.py"))


class Sharing:
    """Shares out the loose files of one project."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._roots = project.roots
        self._tree = project.tree
        self._graph = project.graph
        self._conclusions = project.conclusions
        self.lookups = Lookups(project, self._is_of_build)
        self.documents = Documents(project)
        self.compiled = CompiledReads(project, self.documents)
        leads_to = cache(lambda path: (*self._uses(path), *self._looked_at(path)))  # most jobs share most files
        self._closures = Closures(leads_to, self._graph.scan)

    def is_loose(self, path: str) -> bool:
        """Tells whether no op owns the path and it is not ignored."""
        return not self._project.owner(path) and not self._project.ignored(path)

    @cached_property
    def untraced(self) -> frozenset[str]:
        """Returns the loose files that no job's roots lead to, less the configuration, which no step reads."""
        paths = self._loose.difference(self._traced, *self._idle_headers.values())
        return frozenset(path for path in paths if not CONFIGURATION.match(path))

    def untraced_among(self, paths: Iterable[str]) -> set[str]:
        """Returns those of the paths that are untraced. A submodule's tests and kernels are its own affair."""
        loose = (path for path in paths if self.is_loose(path) and not self._tree.submodule_of(path))
        return {path for path in loose if path in self.untraced}

    @cached_property
    def stray_tests(self) -> list[str]:
        """Returns the test files that no op owns, and that nothing imports or names. None, if no target runs tests."""
        if all(target.build_only for target in self._project.config.pipeline.targets.values()):
            return []
        if not (loose := set(filter(is_test_file, self._loose))):
            return []
        helpers = self._conclusions.files("helpers", lambda: helpers_among(loose, self._project.sources))
        return sorted(self.untraced_among(loose - helpers))

    @cached_property
    def everyones(self) -> frozenset[str]:
        """Returns the files that are inputs of every step.

        CMake files above any op are among them, since the root's file may add every category.
        """
        roots = self._roots.above_ops | self.documents.of_every_build
        return self._conclusions.files("everyone's", lambda: self._with_uses(roots, self._unowned_uses))

    @cached_property
    def every_tests(self) -> frozenset[str]:
        """Returns those of them that are not known to be the build's."""
        uses = partial(self._short_of_the_build, self._unowned_uses)
        return self._conclusions.files("every test's", lambda: self._with_uses(set(), uses))

    def _with_uses(self, more_roots: set[str], uses: Uses) -> set[str]:
        commands = (
            command for builder in self._project.builders for step in builder.steps for command in step.commands
        )
        words = " ".join(word for command in commands for word in command.split() if not names_in(word))
        searched = self._findable.matching(search for search in scan_script_searches(words.encode()) if "*" in search)
        roots = self.untraced | more_roots | searched
        # Nothing includes these headers and nothing runs these tests, so what they use is not needed for their sake.
        unread = {path for path in self.untraced if path.endswith(HEADER_SUFFIXES) or is_test_file(path)}
        return self._graph.closure(roots - unread, uses) | unread

    def is_everyones(self, path: str, *, is_edit: bool) -> bool:
        """Tells whether a change of the file reaches every step. For an op's file or a document, that costs little."""
        if self._project.ignored(path) and path in self.documents.of_every_build:
            return True
        if self._project.owner(path) or (self._project.ignored(path) and not self._may_be_used(path, is_edit)):
            return False
        return path in self.everyones

    def _may_be_used(self, path: str, is_edit: bool) -> bool:
        """Tells whether an ignored file is CMake's, or any file includes, imports or opens one of its name."""
        is_opened = bool(self.compiled.sources_for(path, is_edit=is_edit))
        return is_opened or path.endswith("CMakeLists.txt") or self._graph.is_included_or_imported(path)

    def closure(self, roots: Iterable[str]) -> set[str]:
        """Returns the roots and all that they use or may find, however indirectly."""
        self._graph.scan_all()
        return self._closures.of(filter(self._tree.__contains__, roots))

    def closure_without_build(self, roots: Iterable[str]) -> set[str]:
        """Does what `closure` does, for tests that get only the artifacts."""
        self._graph.scan_all()
        uses = partial(self._short_of_the_build, self._uses)
        return self._graph.closure(roots, lambda path: (*uses(path), *self._looked_at(path)))

    def _looked_at(self, path: str) -> Iterable[str]:
        documents = () if path in self._unowned else self.documents.of_script(path)
        return *self.lookups.of_script(path), *self.compiled.of_source(path), *documents

    def _short_of_the_build(self, uses: Uses, path: str) -> Iterable[str]:
        """Python that names a build script in a message, or lists a folder to find a library, does not run it."""
        if not path.endswith(".py"):
            return uses(path)
        return [used for used in uses(path) if not self._is_of_build(used)]

    def _is_of_build(self, path: str) -> bool:
        return path in self._roots.build_scripts or bool(_BUILD_FILES.match(path))

    def unnamed_users(self, path: str, *, is_edit: bool) -> Iterator[str]:
        """Returns the files that have this one among their inputs without naming it."""
        yield from self.lookups.scripts_for(path)
        if not scanner_for(path):
            yield from self.compiled.sources_for(path, is_edit=is_edit)
            yield from self.documents.readers_of(path) if self._project.ignored(path) else ()
        if not self.is_loose(path):
            return
        if path in self._tree.submodules:
            yield from filter(self.is_loose, self._tree.under(path))
        if submodule := self._tree.submodule_of(path):
            yield submodule
        if not path.endswith(HEADER_SUFFIXES):
            for scripts in self._finders.get(path, ()) if path in self._findable else ():
                yield from scripts
        elif (neighbour := self._built_beside(path)) and path in self._idle_headers.get(neighbour, ()):
            yield neighbour

    def _uses(self, path: str) -> Iterable[str]:
        searches = (self._shared_searches if path in self._unowned else self._ops_searches).get(path, ())
        return *self._named_uses(path), *self._findable.matching(searches), *self._idle_headers.get(path, ())

    def _unowned_uses(self, path: str) -> Iterable[str]:
        opened = self.compiled.of_source(path)
        return (used for used in (*self._uses(path), *opened) if not self._project.owner(used))

    def _named_uses(self, path: str) -> Iterable[str]:
        """Lists what the file names. A submodule is used whole, so a file leads to it and it leads to its files."""
        if not self._tree.submodules or not self.is_loose(path):
            return self._graph.uses(path)
        whole = filter(self.is_loose, self._tree.under(path)) if path in self._tree.submodules else ()
        submodule = self._tree.submodule_of(path)
        return *self._graph.uses(path), *whole, *([submodule] if submodule else [])

    @cached_property
    def _shared_searches(self) -> dict[str, list[str]]:
        return self._graph.searches(self._unowned)

    @cached_property
    def _ops_searches(self) -> dict[str, list[str]]:
        """Returns the searches of the ops' own files, which are many, and which most plans do without."""
        return self._graph.searches(self._tree.entries.keys() - self._unowned)

    @cached_property
    def _findable(self) -> Haystack:
        """Returns the files for which a search counts as a use. A header is read only through `#include`."""
        paths = self._conclusions.files("findable", lambda: (self._loose & self._traced) - self._roots.assigned)
        return Haystack([path for path in paths if not path.endswith(HEADER_SUFFIXES)])

    @cached_property
    def _idle_headers(self) -> Mapping[str, list[str]]:
        """Returns the headers that nothing includes, by a file of their folder that only some ops build."""
        headers = defaultdict(list)
        for path in self._loose - self._traced:
            if path.endswith(HEADER_SUFFIXES) and (neighbour := self._built_beside(path)):
                headers[neighbour].append(path)
        return headers

    def _built_beside(self, path: str) -> str:
        """Returns the nearest file of a shared folder that only some ops build, by choice a CMake file, or ""."""
        return holder_of(self._built_in_folder, path) or ""

    @cached_property
    def _built_in_folder(self) -> dict[str, str]:
        holding_ops = all_above(op.path for op in self._project.ops.values())
        shared = (path for path in self._project.known_needs if not self._project.owner(path))
        best_last = sorted(shared, key=lambda path: (path.endswith("/CMakeLists.txt"), -path.count("/"), path))
        return {folder: path for path in best_last for folder in folders_above(path) if folder not in holding_ops}

    @cached_property
    def _finders(self) -> Mapping[str, list[list[str]]]:
        """Returns for each findable file the scripts whose searches fit it, in a list for each search."""
        scripts_by_search = defaultdict(list)
        for script, searches in sorted((self._shared_searches | self._ops_searches).items()):
            for search in searches:
                scripts_by_search[search].append(script)
        finders = defaultdict(list)
        for search, scripts in scripts_by_search.items():
            for path in self._findable.matching([search]):
                finders[path].append(scripts)
        return finders

    @cached_property
    def _traced(self) -> frozenset[str]:
        """Returns the unowned files that some job's roots lead to by name."""
        return self._conclusions.files("traced", self._trace)

    def _trace(self) -> set[str]:
        def is_owned(path: str) -> bool:
            return path not in self._unowned and not self._project.ignored(path)

        used_by_ops = self._graph.used_among(is_owned, self._unowned)
        roots = used_by_ops | self._roots.assigned | self._roots.common() | self._roots.above_ops
        traced = self._graph.closure(roots, lambda path: filter(self._unowned.__contains__, self._named_uses(path)))
        # A link is traced if a path through it is, and so is the file that the path leads to.
        through_links = [alias for alias in self._tree.aliases if alias in traced or is_owned(alias)]
        links = {folder for alias in through_links for folder in folders_above(alias) if folder in self._tree}
        return traced | links | {self._tree.aliases[alias] for alias in through_links}

    @cached_property
    def _unowned(self) -> set[str]:
        places = (path for op in self._project.ops.values() for path in (*op.sources, *op.tests))
        return set(self._tree.entries).difference(*map(self._tree.under, places))

    @cached_property
    def _loose(self) -> set[str]:
        return {path for path in self._unowned if not self._project.ignored(path)}
