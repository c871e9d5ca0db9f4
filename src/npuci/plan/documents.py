"""Finds the ignored files that a build or an op reads all the same, such as a table in docs/ or a licence.

A step often passes without such a file, so it gets it. A script that lists a folder of sources is not after the
documents among them, and an ignored file with code in it stays out, since only a user can have ignored that.
"""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import filterfalse
from typing import TYPE_CHECKING

from npuci.plan.paths_in_code import HERE, SOMEWHERE, scan_python_paths
from npuci.repo.pattern_index import PatternIndex
from npuci.repo.patterns import fixed_part, folders_above, is_literal, join, matcher, may_fit
from npuci.repo.references import scan_python, scan_script, scanner_in
from npuci.repo.searches import scan_script_searches

if TYPE_CHECKING:
    from npuci.plan.project import Project

_RUN_WITHOUT_A_NAME = ("setup.py", "Makefile")  # by pip and by make


class Documents:
    """Answers for the ignored files of one project."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._tree = project.tree
        self._fitting = cache(self._documents_fitting)
        self.of_script = cache(self._read_by)

    @cached_property
    def build_scripts(self) -> set[str]:
        """Returns the scripts that no op owns, and that a build's command leads to."""
        project = self._project
        builds = [builder.build for builder in project.builders if builder.build.run]
        named = [word[1:].removeprefix("./") for build in builds for word in scan_script(build.run.encode())]

        def shared_scripts(paths: Iterable[str]) -> Iterator[str]:
            shared = (path for path in paths if not project.owner(path) and not path.endswith("/__init__.py"))
            return filter(self._is_script, shared)

        roots = shared_scripts([*named, *project.roots.above_ops, *_RUN_WITHOUT_A_NAME] if builds else ())
        return project.graph.closure(roots, lambda path: shared_scripts(project.graph.uses(path)))

    @cached_property
    def of_every_build(self) -> frozenset[str]:
        """Returns the documents that the builds' commands and shared scripts may read."""
        if not self._below:
            return frozenset()
        return self._project.conclusions.files("every build's documents", self._of_builds)

    def _of_builds(self) -> set[str]:
        commands = "\n".join(builder.build.run for builder in self._project.builders)
        wildcards = [word for word in scan_script_searches(commands.encode()) if not is_literal(word)]
        return self.named_by("", wildcards).union(*map(self.of_script, self.build_scripts))

    def _read_by(self, script: str) -> set[str]:
        """Returns the documents that a file may read, if it is a script."""
        if not (self._below and self._is_script(script)):
            return set()
        patterns = self._patterns([script]).get(script, ())
        if script.endswith(".py"):
            return {document for pattern in patterns for document in self._fitting("", pattern)}
        return self.named_by(script, patterns)

    def readers_of(self, path: str) -> list[str]:
        """Returns those of the ops' own files that may read the document."""
        suspects = self._scripts_of_ops.sources_for(path) if path in self._below else ()
        return [script for script in suspects if path in self.of_script(script)]

    def named_by(self, script: str, words: Iterable[str]) -> set[str]:
        """Returns the documents that these words may mean, from the root or any other folder above the script."""
        folders = [*folders_above(script)] or [""]
        patterns = [f"**/{word}" if word.startswith("*.") else word for word in filter(self._may_name_one, words)]
        return {path for pattern in patterns for folder in folders for path in self._fitting(folder, pattern)}

    def _may_name_one(self, word: str) -> bool:
        return word.partition("/")[0] in self._names or "*" in word

    @cached_property
    def _scripts_of_ops(self) -> PatternIndex:
        return PatternIndex(self._project.conclusions.get("ops' documents", self._patterns_of_ops))

    def _patterns_of_ops(self) -> dict[str, list[str]]:
        """Returns the patterns by which each of the ops' scripts could read a document."""
        project = self._project
        files = (file for op in project.ops.values() for place in op.sources for file in self._tree.under(place))
        found = self._patterns([*filterfalse(project.ignored, filter(self._is_script, files))]).items()
        return {script: patterns for script, patterns in found if patterns}

    def _patterns(self, scripts: Collection[str]) -> dict[str, list[str]]:
        """Returns what each script may read. Python's patterns start at the repo's root."""
        scan = self._project.sources.scan
        searches = scan([path for path in scripts if not path.endswith(".py")], scan_script_searches)
        found = {script: list(filter(self._may_name_one, words)) for script, words in searches.items()}
        for script, patterns in scan([path for path in scripts if path.endswith(".py")], scan_python_paths).items():
            plain = (each.replace(HERE, script).replace(SOMEWHERE, "**/", 1) for each in patterns)
            found[script] = list(map(posixpath.normpath, plain))
        return found

    def _documents_fitting(self, folder: str, pattern: str) -> list[str]:
        """Returns the documents that a pattern names from a folder, unless it also names code."""
        start = join(folder, fixed_part(pattern)).rstrip("/")
        if not (candidates := may_fit(pattern, self._below.get(start, ()))):
            return []

        def fitting(paths: Iterable[str]) -> Iterator[str]:
            fits, skipped = matcher((pattern,)).match, len(join(folder, ""))
            return (path for path in paths if fits(path[skipped:]))

        documents = list(fitting(candidates))
        return (
            []
            if not documents or any(map(self._is_code, fitting(may_fit(pattern, self._tree.under(start)))))
            else documents
        )

    @cached_property
    def _below(self) -> Mapping[str, list[str]]:
        """Lists the documents at or below each path that has any."""
        below = defaultdict(list)
        for path in filter(self._project.ignored, self._project.graph.by_scanner[None]):
            for place in (path, *folders_above(path)):
                below[place].append(path)
        return dict(below)

    @cached_property
    def _names(self) -> set[str]:
        return {path.rpartition("/")[2] for path in self._below}

    def _is_code(self, path: str) -> bool:
        return bool(scanner_in(self._tree, path))

    def _is_script(self, path: str) -> bool:
        return path in self._scripts

    @cached_property
    def _scripts(self) -> set[str]:
        by_scanner = self._project.graph.by_scanner
        return {*by_scanner[scan_script], *by_scanner[scan_python]}
