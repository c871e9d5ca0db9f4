"""Supports any op: a file or a folder, in any language, with or without a build."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from npuci.config.builder import Builder, Test
from npuci.kinds.base import Op, Prerequisite, Sources, places_of_tests, script
from npuci.kinds.defaults import with_defaults
from npuci.kinds.names import distinct_names
from npuci.kinds.plain_scripts import read_scripts, sort_tests, unknown_to_pytest
from npuci.kinds.programs import PrintingKind
from npuci.placeholders import Values, fill, names_in
from npuci.repo.patterns import all_above, is_literal, matcher
from npuci.repo.references import HEADER_SUFFIXES, is_test_file
from npuci.results.model import Case

_NEVER_OPS = re.compile(r"\..*|__.*__|conftest|tests?")
_ONLY_PYTEST = re.compile(r"(?:\S+ -m )?pytest [^;&|\n]*")
_TRITON = "The emulator cannot run Triton kernels. Run the op on a card."


class Generic(PrintingKind):
    """Assumes no layout: the builder's `ops` say where the ops are, and each runs on every target."""

    name = "generic"
    expects = "a folder, for a pattern such as ops/{op}, or a file, for one such as ops/{op}.py"
    placeholders = ("scripts", "pytest_args", "wheels")
    prerequisites = (Prerequisite.TORCH,)

    def defaults(self, sources: Sources) -> Builder:
        tests = ("tests/{op}", "tests/test_{op}.py", "{path}/tests", "{path}/**/test_*.py")
        return Builder(kind=self.name, tests=tests, test=Test(run=script("marked", "use_wheels", "generic")))

    def complete(self, given: Builder, sources: Sources) -> Builder:
        """Also has the tests' preparation install the wheels, where the build makes any."""
        default = self.defaults(sources)
        if any(pattern.endswith(".whl") for pattern in given.build.artifacts):
            prepare = script("install_wheels") + 'wheels="{wheels}"\ninstall_wheels $wheels'
            default = default.model_copy(update={"test": default.test.model_copy(update={"prepare": prepare})})
        return with_defaults(given, default)

    def find_ops(self, builder: Builder, pattern: str, sources: Sources) -> Iterator[Op]:
        found = places_found(builder, pattern, sources)
        of_builder = {
            path: name for other in builder.ops for path, name in places_found(builder, other, sources).items()
        }
        names = distinct_names(of_builder | found)
        python = [file for path in found for file in sources.files(path) if file.endswith(".py")]
        with_triton = sources.containing(python, rb"(?m)^[ \t]*@triton\.jit\b")
        for path, name in found.items():
            obstacle = "" if with_triton.isdisjoint(sources.tree.under(path)) else _TRITON
            tests = places_of_tests(builder.tests, name, path)
            yield Op(names[path], path, builder, (path,), tests, values={"op": [name]}, emulator_obstacle=obstacle)

    def test_values(self, op: Op, files: Sequence[str], sources: Sources) -> Values:
        scripts, pytest_args = sort_tests(op.tests, files, sources)
        wheels = [pattern for pattern in op.builder.build.artifacts if pattern.endswith(".whl")]
        any_name = {name: ["*"] for pattern in wheels for name in names_in(pattern)}
        return {"scripts": scripts, "pytest_args": pytest_args, "wheels": [fill(p, any_name) for p in wheels]}

    def tests_passed_over(self, op: Op, files: Sequence[str], sources: Sources) -> list[str]:
        if not _ONLY_PYTEST.fullmatch(op.builder.test.run.strip()):
            return []
        return unknown_to_pytest(sort_tests(op.tests, files, sources)[0], sources)

    def read_output(self, output: str, exit_status: int) -> list[Case]:
        return [] if read_scripts(output) else super().read_output(output, exit_status)

    def read_scripts(self, output: str) -> list[Case]:
        return read_scripts(output)


def is_generic(builder: Builder) -> bool:
    """Tells whether only the code says which of the builder's ops use each other, since no layout does."""
    return builder.kind == Generic.name


def places_found(builder: Builder, pattern: str, sources: Sources) -> dict[str, str]:
    """Returns the op's name for each file or folder that one `ops` pattern finds.

    What follows the part with `{op}` is a mark: `csrc/**/{op}/op_host` finds the folders that hold an `op_host`.
    """
    tree = sources.tree
    before, op, after = pattern.partition("{op}")
    ending, _, mark = after.partition("/")
    where = before + op + ending
    last = where.rpartition("/")[2]
    if pattern == ".":
        return {"": tree.root.name}
    if mark:
        holders = all_above(tree.glob(pattern.replace("{op}", "*")))
        matches = sources.matches(where, sorted(holders))
        found = {path: name for name, path in matches if tree.glob(f"{path}/{mark.replace('{op}', name)}")}
    elif "." in last or (is_literal(pattern) and tree.is_file(pattern)):
        found = {path: name for name, path in sources.matches(where, (*tree.paths, *tree.folders))}
        if "{op}" not in last:
            found = {path: posixpath.splitext(name)[0] if tree.is_file(path) else name for path, name in found.items()}
    else:
        found = {path: name for name, path in sources.matches(where, tree.folders)}
    excluded = matcher(builder.exclude).match
    return {path: name for path, name in found.items() if not excluded(path) and _may_be_op(path, name, sources)}


def _may_be_op(path: str, name: str, sources: Sources) -> bool:
    """Tests are no op, and nor are headers alone."""
    files = (file for file in sources.files(path) if not is_test_file(file) and not file.endswith(HEADER_SUFFIXES))
    return not _NEVER_OPS.fullmatch(name) and any(files)
