"""Finds the files that tests look at by a path which they put together, or in a folder which they list.

A test that does not find such a file often passes, as a loop over an empty list does. So it gets the file, even if that
is a header, is ignored, or belongs to another op.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from collections.abc import Set as AbstractSet
from functools import cache, cached_property
from typing import TYPE_CHECKING

from npuci.plan.model import CONFIGURATION
from npuci.plan.paths_in_code import GIT, HERE, OWN_OP, SOMEWHERE, scan_python_paths, scan_shell_paths
from npuci.repo.pattern_index import PatternIndex
from npuci.repo.patterns import fixed_part, is_literal, may_fit, translate
from npuci.repo.references import HEADER_SUFFIXES
from npuci.repo.searches import Haystack

if TYPE_CHECKING:
    from npuci.plan.project import Project

_SHELL = (".sh", ".bash")


class Lookups:
    """Answers for the tests of one project."""

    def __init__(self, project: Project, is_of_build: Callable[[str], bool]) -> None:
        self._is_of_build = is_of_build  # a test that names a build script seldom runs it
        self._project = project
        self._tree = project.tree
        self._found_by = cache(self._files_found_by)

    def of_script(self, path: str) -> set[str]:
        """Returns the files that one of the tests' scripts may look at."""
        return set().union(*map(self._found_by, self._patterns_of_tests.get(path, ())))

    def scripts_for(self, path: str) -> list[str]:
        """Returns those of the tests' scripts that may look at the file."""
        return self._index.sources_for(path, lambda pattern: path in self._found_by(pattern))

    def _files_found_by(self, pattern: str) -> set[str]:
        """A pattern that names no folder, such as `*.h` in one that is not known, leads to no other op's files."""
        if OWN_OP in pattern:
            fitting = self._files_fitting(pattern.replace(OWN_OP, "*")) if _names_a_place(pattern) else ()
            return {path for path in fitting if not self._project.owner(path)}
        if _names_a_place(pattern):
            return set(self._files_fitting(pattern))
        return set(_those_fitting(pattern, self._shared_headers)) if re.search(r"\w", pattern) else set()

    @cached_property
    def _patterns_of_tests(self) -> dict[str, list[str]]:
        return self._project.conclusions.get("tests' patterns", lambda: self._patterns(self._scripts_of_tests))

    @cached_property
    def _index(self) -> PatternIndex:
        return PatternIndex(self._patterns_of_tests, _plain)

    def seen_among(self, files: Collection[str], scripts: Iterable[str], command: str) -> set[str]:
        """Returns those of the files that the scripts or the command may look at, by any pattern however vague."""
        patterns = set(scan_shell_paths(command.encode())).union(*self._patterns(scripts).values())
        sources = [file for file in files if not self._is_of_build(file)]  # a bare listing is seldom after build.sh
        among = {pattern: files if re.search(r"\w", pattern) else sources for pattern in patterns}
        return {file for pattern in patterns for file in _those_fitting(pattern, among[pattern])}

    def asks_git(self, files: AbstractSet[str], command: str, build_scripts: AbstractSet[str]) -> bool:
        """Tells whether the command asks git about the files, or one of its tests' or build's scripts does."""
        scripts = (self._patterns_of_tests.keys() & files) | (build_scripts & files)
        return any(GIT in found for found in (scan_shell_paths(command.encode()), *self._patterns(scripts).values()))

    @cached_property
    def _scripts_of_tests(self) -> set[str]:
        """Lists the ops' tests and conftests, and the shared scripts that those use. Packages are the ops' affair."""
        project = self._project

        def shared_helpers(path: str) -> Iterable[str]:
            scripts = (used for used in project.graph.uses(path) if _is_script(used) and not project.owner(used))
            return (
                script for script in scripts if not script.endswith("/__init__.py") and not self._is_of_build(script)
            )

        tests = project.sources.files(*(place for op in project.ops.values() for place in op.tests))
        return project.graph.closure(
            [*filter(_is_script, tests), *project.sources.named("conftest.py")], shared_helpers
        )

    def _patterns(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """Returns each script's patterns, as they read from the repo's root."""
        scripts, scan = set(filter(_is_script, paths)), self._project.sources.scan
        shell = {path for path in scripts if path.endswith(_SHELL)}
        scanned = scan(scripts - shell, scan_python_paths) | scan(shell, scan_shell_paths)
        return {
            path: [posixpath.normpath(pattern.replace(HERE, path)) for pattern in patterns]
            for path, patterns in scanned.items()
            if patterns
        }

    def _files_fitting(self, pattern: str) -> list[str]:
        if pattern.startswith(SOMEWHERE):
            search = re.sub(r"(?:\*+/?|\?)+", "*", pattern.removeprefix(SOMEWHERE)).rstrip("/*")
            candidates: Collection[str] = self._everything.matching([search])
        elif is_literal(pattern):
            candidates = self._tree.entries_of_files([pattern])
        else:
            candidates = self._tree.under(fixed_part(pattern))
        return [path for path in _those_fitting(pattern, candidates) if not CONFIGURATION.match(path)]

    @cached_property
    def _shared_headers(self) -> list[str]:
        """Lists the headers that no op owns. `Sharing` already gives a script any other shared file."""
        project = self._project
        headers = (path for path in self._tree.paths if path.endswith(HEADER_SUFFIXES))
        return [path for path in headers if not project.owner(path) and not project.ignored(path)]

    @cached_property
    def _everything(self) -> Haystack:
        return Haystack(self._tree.paths)


def _is_script(path: str) -> bool:
    return path.endswith((".py", *_SHELL))


def _names_a_place(pattern: str) -> bool:
    """Tells whether the pattern starts at a known folder, or has a folder's name in it."""
    return not pattern.startswith(SOMEWHERE) or bool(re.search(r"\w[^/]*/", pattern.removesuffix("/**")))


def _plain(pattern: str) -> str:
    """Returns the pattern with wildcards in place of its marks."""
    return pattern.replace(SOMEWHERE, "**/", 1).replace(OWN_OP, "*")


def _those_fitting(pattern: str, paths: Collection[str]) -> Iterable[str]:
    plain = _plain(pattern)
    candidates = may_fit(plain, paths)  # mostly none
    return filter(_expression(plain).fullmatch, candidates) if candidates else ()


@cache
def _expression(pattern: str) -> re.Pattern[str]:
    return re.compile(translate(pattern), re.DOTALL)
