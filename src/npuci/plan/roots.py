"""Lists the roots of a job's inputs: the files that its kind and pipeline.yaml name, without what those use."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache, partial
from itertools import chain
from posixpath import basename
from typing import TYPE_CHECKING, NamedTuple

from npuci.config.builder import StepSettings
from npuci.kinds.base import Op
from npuci.placeholders import Values, fill, names_in
from npuci.plan.model import Job
from npuci.repo.patterns import all_above, fixed_part, is_literal, is_within, join
from npuci.repo.references import scan_script
from npuci.repo.tree import Tree

if TYPE_CHECKING:
    from npuci.plan.project import Project

_ABOVE_SOURCES = ("CMakeLists.txt",)
_ABOVE_TESTS = ("conftest.py", "__init__.py", "pytest.ini")
_ANY_VALUE = "ANY_VALUE"


def job_values(job: Job) -> Values:
    """Returns what the placeholders stand for that do not depend on the tree."""
    return {
        "op": [job.op.name],
        "arch": [job.arch],
        "soc": [job.target.soc],
        "npu_arch": [job.target.compiler_arch],
        "target": [job.target_name],
        "path": [job.op.path or "."],
        "args": shlex.split(job.variant.args) if job.variant.args else [],
        **job.target.matrix,
        **job.op.values,
    }


class Roots:
    """Lists the roots of a project's jobs.

    Selection passes a `tree` that also lists the deleted files, so that they are seen as the roots they were.
    """

    def __init__(self, project: Project, tree: Tree | None = None) -> None:
        self.project = project
        self.tree = tree or project.tree
        self.matching = cache(self._matching)
        self._split = cache(partial(_split, self.tree))
        self._own_patterns: dict[tuple[Op, str, str, _Templates], tuple[str, ...]] = {}

    def of_op_sources(self, job: Job, among: Container[str] | None = None) -> Iterator[str]:
        """Returns the build's roots that follow from where the op lies."""
        op = job.op
        files = self.for_target(job, (*op.sources, *op.needs), among)
        yield from (path for path in files if not is_within(path, op.tests))
        yield from _above([op.path], _ABOVE_SOURCES)

    def of_op_tests(self, job: Job, among: Container[str] | None = None) -> Iterator[str]:
        """Returns the test's roots that follow from where the op's tests lie."""
        yield from self.for_target(job, job.op.tests, among)
        yield from _above(job.op.tests, _ABOVE_TESTS)

    def of_build(self, job: Job) -> set[str]:
        """Returns all the roots of the job's build."""
        return {*self.of_op_sources(job), *self._of_step(job, job.op.builder.build)}

    def of(self, job: Job) -> set[str]:
        """Returns all the job's roots."""
        of_steps = (file for step in job.op.builder.steps for file in self._of_step(job, step))
        return {*self.of_op_sources(job), *self.of_op_tests(job), *of_steps}

    def among(self, files: frozenset[str], *, of_host_tests: bool = True) -> Callable[[Job], set[str]]:
        """Makes a function that gives a job's roots among `files`. It rules most jobs out at once."""
        folders = files | all_above(files)
        may_be_above = any(path.endswith((*_ABOVE_SOURCES, *_ABOVE_TESTS)) for path in files)

        @cache
        def matching(patterns: tuple[str, ...]) -> frozenset[str]:
            touched = (pattern for pattern in patterns if fixed_part(pattern) in folders)
            return frozenset().union(*(files & self.matching(pattern) for pattern in touched))

        @cache
        def above(op: Op) -> frozenset[str]:
            if not may_be_above:
                return frozenset()
            return files.intersection((*_above([op.path], _ABOVE_SOURCES), *_above(op.tests, _ABOVE_TESTS)))

        def roots(job: Job) -> set[str]:
            op = job.op
            found = set(above(op))
            if not all(map(folders.isdisjoint, (op.sources, op.needs, op.tests))):
                found |= files.intersection((*self.of_op_sources(job, files), *self.of_op_tests(job, files)))
            for step in op.builder.steps if of_host_tests else (op.builder.build, op.builder.test):
                found.update(*map(matching, self.patterns(job, step)))
            return found

        return roots

    @cached_property
    def assigned(self) -> set[str]:
        """Returns the files that a kind, the `ops` table or a pattern with a placeholder gives to an op."""
        needed = {path for op in self.project.ops.values() for path in op.needs}
        steps = ((job, step) for job in self.project.matrix for step in job.op.builder.steps)
        patterns = {pattern for job, step in steps for pattern in self.patterns(job, step)[1]}
        table = self.project.config.pipeline.ops.values()
        patterns.update(pattern for settings in table for pattern in settings.inputs if "{" not in pattern)
        return {file for path in needed for file in self.tree.under(path)}.union(*map(self.matching, patterns))

    def common(self) -> set[str]:
        """Returns the roots that ops have in common: their builder's, and the files of pytest above their tests."""
        ops = self.project.ops.values()
        steps = [step for builder in self.project.builders for step in builder.steps]
        patterns = [pattern for step in steps for pattern in self._split(step.commands, step.inputs).common]
        above = _above([path for op in ops for path in op.tests], _ABOVE_TESTS)
        return set(filter(self.tree.is_file, above)).union(*map(self.matching, patterns))

    @cached_property
    def build_scripts(self) -> set[str]:
        """Returns the shell scripts that the builds' commands name."""
        named = (file for builder in self.project.builders for file in _named_files(builder.build.run, self.tree))
        return {file for file in named if file.endswith((".sh", ".bash"))}

    @cached_property
    def above_ops(self) -> set[str]:
        """Returns the CMake files in the folders above any op."""
        above = _above([op.path for op in self.project.ops.values()], _ABOVE_SOURCES)
        return set(filter(self.tree.is_file, above))

    def for_target(self, job: Job, paths: Iterable[str], among: Container[str] | None = None) -> Iterator[str]:
        """Returns the files at or below `paths`, less the ignored ones and those in other targets' arch folders."""
        for path in paths:
            for file in self.tree.under(path):
                if (among is None or file in among) and not self.project.ignored(file):
                    arch = self.project.sources.arch_of(file[len(path) :] or file.removeprefix(job.op.path))
                    if not arch or self._reads(job, arch):
                        yield file

    def patterns(self, job: Job, step: StepSettings) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Returns the step's `inputs` and the files that its command names: those of every job, and this job's own."""
        templates = self._split(step.commands, step.inputs)
        if not templates.inputs and not templates.words:
            return templates.common, ()
        if (key := (job.op, job.target_name, job.variant_name, templates)) not in self._own_patterns:
            values = job_values(job)
            declared = [fill(pattern, values).removeprefix("./") for pattern in templates.inputs]
            self._own_patterns[key] = (*declared, *_named_files(fill(templates.words, values), self.tree))
        return templates.common, self._own_patterns[key]

    def _matching(self, pattern: str) -> frozenset[str]:
        """Returns the files that a pattern names. One that it names outright counts even if it is ignored."""
        outright = is_literal(pattern) and self.tree.is_file(pattern)
        return frozenset(path for path in self.tree.glob(pattern) if outright or not self.project.ignored(path))

    def _reads(self, job: Job, arch: str) -> bool:
        """Tells whether the job reads an arch folder. Where SoCs decide the targets, all read an unclaimed one."""
        op = job.op
        if arch in job.target.archs or (job.target.soc, arch) in op.soc_folders:
            return True
        return op.archs is None and not any(arch in other.target.archs for other in self.project.jobs_of(op))

    def _of_step(self, job: Job, step: StepSettings) -> Iterator[str]:
        return chain(*map(self.matching, chain(*self.patterns(job, step))))


class _Templates(NamedTuple):
    """Holds a step's patterns and its command's words, split once so that little is left to do for each job."""

    common: tuple[str, ...]
    inputs: tuple[str, ...]  # with placeholders
    words: str  # of the command, with placeholders


def _split(tree: Tree, commands: tuple[str, ...], inputs: tuple[str, ...]) -> _Templates:
    text = "\n".join(commands)
    own = [word for word in text.split() if names_in(word) and ("." in word or "/" in word)]
    named = _named_files(re.sub(r"\S+", lambda word: "" if word[0] in own else word[0], text), tree)
    common = (*(pattern for pattern in inputs if "{" not in pattern), *named)
    fruitful = [word for word in dict.fromkeys(own) if _may_name_a_file(word, tree)]
    return _Templates(common, tuple(pattern for pattern in inputs if "{" in pattern), " ".join(fruitful))


def _may_name_a_file(word: str, tree: Tree) -> bool:
    """Tells whether some values of the word's placeholders would make it the path of a file."""
    paths = _path_words(fill(word, dict.fromkeys(names_in(word), (_ANY_VALUE,))))
    return any(_ANY_VALUE in name or name in tree.by_name for name in map(basename, paths))


def _named_files(command: str, tree: Tree) -> list[str]:
    return list(filter(tree.is_file, _path_words(command)))


@lru_cache(maxsize=16)  # an op's jobs come in a row, and mostly have the same words
def _path_words(command: str) -> list[str]:
    return [word[1:].removeprefix("./") for word in scan_script(command.encode(errors="replace"))]


def _above(paths: Iterable[str], names: Sequence[str]) -> list[str]:
    return [join(folder, name) for folder in all_above(filter(None, paths)) for name in names]
