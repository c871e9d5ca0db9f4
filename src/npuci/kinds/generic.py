"""Supports any op: a file or a folder, in any language, with or without a build."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, lru_cache

from npuci.config.builder import Build, Builder, Test
from npuci.kinds.base import Op, Prerequisite, Sources, places_of_tests, script
from npuci.kinds.defaults import with_defaults
from npuci.kinds.names import distinct_names
from npuci.kinds.plain_scripts import read_scripts, sort_tests, unknown_to_pytest
from npuci.kinds.programs import PrintingKind
from npuci.kinds.wheels import wheel_documents
from npuci.placeholders import Values, fill, names_in
from npuci.repo.patterns import all_above, fixed_part, folders_above, is_literal, join, matcher
from npuci.repo.references import C_SUFFIXES, HEADER_SUFFIXES, is_test_file
from npuci.repo.searches import may_load_any_module
from npuci.results.model import Case

BY_ARCH = "/{arch}"  # ends a pattern whose ops run only on the targets of their arch folders
_NEVER_OPS = re.compile(r"\..*|__(?:init|main|pycache)__|conftest|tests?")
_ONLY_PYTEST = re.compile(r"(?:\S+ -m )?pytest [^;&|\n]*")
_PLAIN_SCRIPT = (
    "is a plain script, in which pytest finds no test. Remove 'test.run', since the default command runs scripts too"
)
_TRITON_KERNEL = rb"(?m)^[ \t]*@triton\.jit\b"
_TRITON = "The emulator cannot run Triton kernels. Run the op on a card."


class Generic(PrintingKind):
    """Assumes no layout: the builder's `ops` say where the ops are."""

    name = "generic"
    expects = "a folder, for a pattern such as ops/{op}, or a file, for one such as ops/{op}.py"
    placeholders = ("scripts", "pytest_args", "pytest_runs", "wheels")
    prerequisites = (Prerequisite.TORCH,)

    def defaults(self, sources: Sources) -> Builder:
        tests = ("tests/{op}", "tests/test_{op}.py", "{path}/tests", "{path}/**/test_*.py")
        return Builder(kind=self.name, tests=tests, test=Test(run=script("marked", "use_wheels", "generic")))

    def complete(self, given: Builder, sources: Sources) -> Builder:
        """Where the build makes wheels, also gives it their documents, and has the tests' preparation install them."""
        default = self.defaults(sources)
        if any(pattern.endswith(".whl") for pattern in given.build.artifacts):
            prepare = script("install_wheels") + 'wheels="{wheels}"\ninstall_wheels $wheels'
            test = default.test.model_copy(update={"prepare": prepare})
            default = default.model_copy(update={"build": Build(inputs=wheel_documents(sources)), "test": test})
        return with_defaults(given, default)

    def find_ops(self, builder: Builder, pattern: str, sources: Sources) -> Iterator[Op]:
        found = places_found(pattern, builder.exclude, sources)
        patterns = tuple(dict.fromkeys((*builder.ops, pattern)))
        bare_names, names, mains = _names_and_parts(
            patterns, builder.exclude, sources, in_one_build=builder.build.shared
        )
        paths = {mains.get(path, path): bare_names[mains.get(path, path)] for path in found}
        python = [file for file in sources.files(*paths) if file.endswith(".py")]
        with_triton = sources.containing(python, _TRITON_KERNEL)
        beside = [place for place in builder.tests if not place.startswith("{path}/")]
        versions = defaultdict(list)
        for version, main in mains.items():
            versions[main].append(version)
        for path, name in paths.items():
            yield Op(
                names[path],
                path,
                builder,
                sources=(path, *versions[path]),
                tests=places_of_tests(beside if sources.tree.is_file(path) else builder.tests, name, path),
                archs=arch_folders(path, sources) if pattern.endswith(BY_ARCH) else None,
                values={"op": [name]},
                emulator_obstacle="" if with_triton.isdisjoint(sources.tree.under(path)) else _TRITON,
            )

    def test_values(self, op: Op, files: Sequence[str], sources: Sources) -> Values:
        scripts, pytest_args = sort_tests(op.tests, files, sources)
        wheels = [pattern for pattern in op.builder.build.artifacts if pattern.endswith(".whl")]
        any_name = {name: ["*"] for pattern in wheels for name in names_in(pattern)}
        return {
            "scripts": scripts,
            "pytest_args": pytest_args,
            "pytest_runs": _pytest_runs(pytest_args, sources),
            "wheels": [fill(pattern, any_name) for pattern in wheels],
        }

    def tests_passed_over(self, op: Op, files: Sequence[str], sources: Sources) -> dict[str, str]:
        if not _ONLY_PYTEST.fullmatch(op.builder.test.run.strip()):
            return {}
        return dict.fromkeys(unknown_to_pytest(sort_tests(op.tests, files, sources)[0], sources), _PLAIN_SCRIPT)

    def read_output(self, output: str, exit_status: int) -> list[Case]:
        return [] if read_scripts(output) else super().read_output(output, exit_status)

    def read_scripts(self, output: str) -> list[Case]:
        return read_scripts(output)


def is_generic(builder: Builder) -> bool:
    """Tells whether only the code says which of the builder's ops use each other, since no layout does."""
    return builder.kind == Generic.name


def arch_folders(path: str, sources: Sources) -> frozenset[str]:
    """Names the arch folders directly within a folder that hold more than headers."""
    inside = (file.removeprefix(f"{path}/") for file in sources.files(path) if not file.endswith(HEADER_SUFFIXES))
    return frozenset(filter(sources.is_arch, (file.partition("/")[0] for file in inside if "/" in file)))


def places_found(pattern: str, exclude: tuple[str, ...], sources: Sources) -> dict[str, str]:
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
    if pattern.endswith(BY_ARCH):
        found = {path: name for name, path in sources.matches(where, tree.folders) if arch_folders(path, sources)}
    elif mark:
        holders = all_above(tree.glob(pattern.replace("{op}", "*")))
        matches = sources.matches(where, sorted(holders))
        found = {path: name for name, path in matches if tree.glob(f"{path}/{mark.replace('{op}', name)}")}
    elif "." in last or (is_literal(pattern) and tree.is_file(pattern)):
        near = tree.under(fixed_part(where.replace("{op}", "*")))
        found = {path: name for name, path in sources.matches(where, (*near, *sorted(all_above(near))))}
        if "{op}" not in last:
            found = {path: posixpath.splitext(name)[0] if tree.is_file(path) else name for path, name in found.items()}
    else:
        found = {path: name for name, path in sources.matches(where, tree.folders)}
    excluded = matcher(exclude).match
    return {path: name for path, name in found.items() if not excluded(path) and _may_be_op(path, name, sources)}


@lru_cache(maxsize=1)  # each of a builder's patterns asks in turn
def _names_and_parts(
    patterns: tuple[str, ...], exclude: tuple[str, ...], sources: Sources, *, in_one_build: bool
) -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
    """Gives the bare and full names of a builder's ops by their paths, and the op's path for each version or wrapper.

    A module is a version of its namesake if it lies in a package that loads modules by computed names, and the namesake
    does not: as where a library loads one vendor's kernels in place of its own.
    """
    found = {path: name for pattern in patterns for path, name in places_found(pattern, exclude, sources).items()}

    @cache
    def loads_any(folder: str) -> bool:
        return may_load_any_module(sources.tree, sources.scans, join(folder, "__init__.py"))

    namesakes, versions = defaultdict(list), {}
    for path in (path for path in found if path.endswith(".py")):
        namesakes[found[path]].append(path)
    for paths in (paths for paths in namesakes.values() if len(paths) > 1):
        loaders = {path: set(filter(loads_any, folders_above(path))) for path in paths}
        for path in paths:
            mains = [main for main in paths if loaders[main] < loaders[path] and loaders[main] == min(loaders.values())]
            if mains:
                alike = (main for main in mains if main.split("/")[-2:] == path.split("/")[-2:])
                versions[path] = next(alike, mains[0])
                del found[path]
    wrappers = _wrappers(found, {*versions.values()}, sources) if in_one_build else {}
    found = {path: name for path, name in found.items() if path not in wrappers}
    return found, distinct_names(found), versions | wrappers


def _wrappers(found: Mapping[str, str], with_versions: Collection[str], sources: Sources) -> dict[str, str]:
    """Maps each module with no kernel of its own to the compiled op that alone shares its name, but for `npu_`."""
    namesakes = defaultdict(list)
    for path, name in found.items():
        namesakes[name.removeprefix("npu_")].append(path)
    pairs = (
        sorted(paths, key=lambda path: not path.endswith(".py")) for paths in namesakes.values() if len(paths) == 2
    )
    wrappers = {
        module: other
        for module, other in pairs
        if module.endswith(".py") and any(file.endswith(C_SUFFIXES) for file in sources.files(other))
    }
    apart = sources.containing(wrappers, _TRITON_KERNEL).union(with_versions)
    return {module: other for module, other in wrappers.items() if module not in apart}


def _pytest_runs(arguments: Sequence[str], sources: Sources) -> list[str]:
    """Splits pytest's arguments into runs, each ended by `;`, where one process could not load all the tests.

    Top folders that each have a conftest.py may add the same option, and modules of one name hide each other.
    """
    options = [word for word in arguments if word.startswith("--ignore=")]
    runs: list[tuple[str, list[str], set[str]]] = []  # the folder of its conftest.py, its places, their files' names
    for place in (word for word in arguments if word not in options):
        top = place.partition("/")[0]
        top = top if f"{top}/conftest.py" in sources.tree else ""
        names = {posixpath.basename(file) for file in sources.files(place) if is_test_file(file)}
        run = next((run for run in runs if run[0] == top and run[2].isdisjoint(names)), None)
        if not run:
            runs.append(run := (top, [], set()))
        run[1].append(place)
        run[2].update(names)
    return [word for _, places, _ in runs for word in (*places, *options, ";")]


def _may_be_op(path: str, name: str, sources: Sources) -> bool:
    """Tests are no op, and nor are headers alone."""
    files = (file for file in sources.files(path) if not is_test_file(file) and not file.endswith(HEADER_SUFFIXES))
    return not _NEVER_OPS.fullmatch(name) and any(files)
