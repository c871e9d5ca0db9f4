"""Supports CANN's own op repos: ops-nn, ops-math, ops-transformer and their siblings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property, lru_cache

from npuci.config.builder import Build, Builder, HostTest, Test
from npuci.kinds import cann_unit_tests as unit_tests
from npuci.kinds.base import Op, Prerequisite, Sources, places_of_tests, script
from npuci.kinds.cann_loading import card_users_of
from npuci.kinds.cann_output import read_run
from npuci.kinds.cann_tables import changed_entries
from npuci.kinds.cann_test_kit import MODES, PLACEHOLDERS, kit_options
from npuci.kinds.opdef import scan_definition, scan_types, socs_of
from npuci.kinds.rooted import RootedKind, folder_of_build_script
from npuci.lint import Linter, kernel, prototype
from npuci.placeholders import Values
from npuci.repo.comments import text_of
from npuci.repo.references import HEADER_SUFFIXES, is_test_file
from npuci.results.model import Case
from npuemu import cmake

_EXPERIMENTAL = "experimental"
_USUAL_PATTERNS = ("*/{op}", _EXPERIMENTAL + "/*/{op}")
_PARTS = ("op_host", "op_kernel", "op_api", "op_graph", "op_kernel_aicpu")
_NOT_CATEGORIES = ("common", "tests", "scripts", "cmake", "docs", "third_party", _EXPERIMENTAL)
_SHARED_NAME = re.compile(r"(?:.*_)?(?:common|utils)|3rd")
_OF_CATEGORY = ("common", "3rd")  # built with every op of their category
_BUILD_FILES = ("build.sh", "cmake", "scripts", "version.*", "requirements.txt", "torch_extension")
_COMMON_SOURCES = ("common/**/*.cpp", "common/**/*.cc", "common/**/CMakeLists.txt")
_MISNAMED = "example"  # build.sh looks only in examples/
_GOLDEN = "tests/assets/golden.py"
_TEST_COMMAND = script("marked", "package", "cann_build_sh", "cann_ops")
_WITHOUT_EXAMPLE = (
    "The op has no example for this SoC, so nothing ran on a card. "
    "Add one, or set NPUCI_EXAMPLE: optional in the builder's test.env."
)
_WHOLE, _HOST, _FOLDER = "whole", "host", "folder"


class CannOps(RootedKind):
    """Finds the ops of the kind `cann-ops`, each a folder that the repo's build.sh builds by name."""

    name = "cann-ops"
    prerequisites = (Prerequisite.CANN, Prerequisite.THIRD_PARTY)
    expects = "a <category>/<op> folder with op_host/, op_kernel/, op_api/ or op_graph/"
    placeholders = ("experimental", *PLACEHOLDERS)
    # These repos write their aclnn interfaces by hand, which lifts the limit on ValueDepend, and pick tiling keys in
    # ways that text cannot follow. So neither is checked.
    linter = Linter((prototype.dtype_lists, kernel.habits))

    def defaults(self, sources: Sources) -> Builder:
        return Builder(
            kind=self.name,
            ops=_USUAL_PATTERNS,
            tests=("{path}/tests", "{path}/examples", "{path}/test", f"{{path}}/{_MISNAMED}"),
            workspace="tree-on-cards",  # their CMake copies folders that the op never includes, and needs them
            build=Build(
                run=script("cann_build_sh", "cann_ops_build"),
                artifacts=("build_out/*.run",),
                inputs=(*_BUILD_FILES, *_COMMON_SOURCES),
            ),
            host_test=HostTest(run=unit_tests.OF_ONE_OP, tests=unit_tests.PLACES, timeout=3600),
            test=Test(
                prepare=script("package", "cann_build_sh", "cann_ops_install"),
                run=_TEST_COMMAND,
                inputs=("tests",),
                sources=True,  # the emulator reads the op's definition
                timeout=3600,
            ),
        )

    def root_of(self, given: Builder, sources: Sources) -> str:
        """Returns the project's folder whatever the commands are, since the ops are found from there."""
        return folder_of_build_script(given, sources)

    def find_ops(self, builder: Builder, pattern: str, sources: Sources) -> Iterator[Op]:
        root = "" if builder.root in (None, ".") else f"{builder.root}/"
        modules = _modules(sources, root, _unusual_modules(builder, pattern, root, sources))
        for name, path in sources.matches(pattern, modules.ops):
            # An experimental op may have the name of a released one.
            experimental = path.startswith(f"{root}{_EXPERIMENTAL}/")
            used = modules.used_by(path)
            yield Op(
                f"{_EXPERIMENTAL}.{name}" if experimental else name,
                path,
                builder,
                sources=(path,),
                tests=places_of_tests(builder.tests, name, path),
                needs=tuple(file for other, how in used.items() for file in modules.compiled(other, how)),
                socs=modules.ops[path],
                soc_folders=frozenset(pair for other in (path, *used) for pair in modules.declared(other).soc_folders),
                values={"op": [name], "experimental": ["--experimental"] if experimental else []},
                emulator_obstacle=_emulator_obstacle(builder, path, sources),
            )

    def recognise(self, sources: Sources) -> dict[str, list[Op]]:
        return super().recognise(sources) if "build.sh" in sources.tree else {}

    def definitions_changed_by(self, path: str, before: Sources, after: Sources) -> set[str]:
        types = changed_entries(path, before.tree, after.tree)
        if not types:
            return set()
        known = [_modules(sources, "", ()).definitions_by_type for sources in (before, after)]
        definitions = [{file for files in known for file in files.get(name, ())} for name in types]
        return set().union(*definitions) if all(definitions) else set()

    def card_users_of(self, path: str, builders: Sequence[Builder], before: Sources, after: Sources) -> set[str] | None:
        has_own_tests = any(builder.test.run != _TEST_COMMAND for builder in builders)
        return None if has_own_tests else card_users_of(path, before, after)

    def built_only_for(self, op: Op) -> Iterable[str]:
        return op.needs

    def test_values(self, op: Op, files: Sequence[str], sources: Sources) -> Values:
        return kit_options(sources, "" if op.builder.root in (None, ".") else str(op.builder.root))

    def has_host_tests(self, op: Op, arch: str, files: Sequence[str]) -> bool:
        if op.builder.host_test.run != unit_tests.OF_ONE_OP:
            return True
        gtests = filter(unit_tests.is_unit_test, (file.removeprefix(op.path) for file in files))
        return any(f"/{arch}/" in path or not fnmatchcase(path, "*arch[0-9]*/*") for path in gtests)

    def shared_host_tests(self, builder: Builder, files: Sequence[str]) -> tuple[list[str], str] | None:
        if builder.host_test.run != unit_tests.OF_ONE_OP:
            return None
        gtests = filter(unit_tests.is_unit_test, files)
        shared = [file for file in gtests if any(map(_SHARED_NAME.fullmatch, file.partition("/ut/")[0].split("/")))]
        return shared, unit_tests.command_for_shared(shared)

    def tests_passed_over(self, op: Op, files: Sequence[str], sources: Sources) -> dict[str, str]:
        misplaced = (file for file in files if file.startswith(f"{op.path}/{_MISNAMED}/") and is_test_file(file))
        why = f"lies in {_MISNAMED}/, where build.sh does not look. Move it to examples/"
        return dict.fromkeys(misplaced, why) if op.builder.test.run == _TEST_COMMAND else {}

    def emulates_host_tests(self, op: Op) -> bool:
        return not unit_tests.calls_build_script(op.builder.host_test.run)

    def host_tests_suffice(self, op: Op) -> bool:
        return super().host_tests_suffice(op) or op.builder.test.env.get("NPUCI_EXAMPLE") == "optional"

    def lacks_for_card(self, op: Op, arch: str, files: Sequence[str]) -> str:
        """Looks where scripts/cann_ops.sh does."""
        if op.builder.test.run != _TEST_COMMAND:
            return ""
        folder, arch_folder = re.escape(op.path), rf"(?:{re.escape(arch)}/)?"
        runnable = rf"{folder}/examples/{arch_folder}test_(?:aclnn|geir)_[^/]*\.cpp"
        if any(re.fullmatch(rf"{folder}/tests/assets/[^/]*\.py", file) for file in files):
            runnable += rf"|{folder}/tests/st/{arch_folder}ttk_(?:{'|'.join(MODES)})_[^/]*\.csv"
        return "" if any(re.fullmatch(runnable, file) for file in files) else _WITHOUT_EXAMPLE

    def generates_cases(self, op: Op) -> bool:
        return "npuemu-op test" in op.builder.test.run

    def read_output(self, output: str, exit_status: int) -> list[Case]:
        return read_run(output, exit_status)


def scan_cmake(source: bytes) -> list[str]:
    """Gives lines of `whole NAME` for DEPENDENCIES, `host PATH` for <op>_depends, and `folder SOC ARCH`."""
    text = text_of(source)
    return [
        *(f"{_WHOLE} {name}" for name in cmake.dependencies(text)),
        *(f"{_HOST} {path}" for path in cmake.host_dependencies(text)),
        *(f"{_FOLDER} {soc} {arch}" for soc, arch in cmake.arch_folders(text)),
    ]


@dataclass(frozen=True)
class _Declared:
    uses: list[tuple[str, str]]  # (module, how)
    soc_folders: list[tuple[str, str]]


class _Modules:
    """Knows the folders that CMake builds as one: the ops, and the shared folders beside them."""

    def __init__(self, sources: Sources, root: str, unusual: tuple[str, ...]) -> None:
        self._sources = sources
        self._root = root  # empty, or with its slash
        paths = sorted(
            {*(path for path in _with_parts(sources, root) if _is_module(path.removeprefix(root))), *unusual}
        )
        paths = [path for path in paths if not sources.ignored(path)]
        definitions = {
            path: [file for file in sources.tree.under(f"{path}/op_host") if file.endswith("_def.cpp")]
            for path in paths
        }
        self._definitions = [file for files in definitions.values() for file in files]
        socs = sources.scan(self._definitions, scan_definition)
        self.ops = {
            path: socs_of(socs.get(file, []) for file in files)
            for path, files in definitions.items()
            if files or not _SHARED_NAME.fullmatch(path.rpartition("/")[2])
        }
        self._cmake = sources.scan((file for path in paths for file in _cmake_files(path)), scan_cmake)
        self._by_name: dict[str, list[str]] = {}
        for path in paths:
            self._by_name.setdefault(path.rpartition("/")[2], []).append(path)
        self.declared = cache(self._declared)
        self.compiled = cache(self._compiled)

    @cached_property
    def definitions_by_type(self) -> dict[str, list[str]]:
        """Returns the files that register each op type, such as AddRmsNorm."""
        found: dict[str, list[str]] = {}
        for file, types in self._sources.scan(self._definitions, scan_types).items():
            for name in types:
                found.setdefault(name, []).append(file)
        return found

    def _declared(self, path: str) -> _Declared:
        declared = _Declared([(f"{path.rpartition('/')[0]}/{name}", _HOST) for name in _OF_CATEGORY], [])
        for how, first, *rest in (line.split() for file in _cmake_files(path) for line in self._cmake.get(file, ())):
            if how == _FOLDER:
                declared.soc_folders.append((first, rest[0]))
            else:
                declared.uses.extend((other, how) for other in self._named(first, path))
        return declared

    def used_by(self, path: str) -> dict[str, str]:
        """Returns the modules that are built with this one, however indirectly, and how much of each."""
        used: dict[str, str] = {}
        waiting = [path]
        while waiting:
            for other, how in self.declared(waiting.pop()).uses:
                if other != path and used.get(other) not in (how, _WHOLE):
                    used[other] = how
                    waiting.append(other)
        return used

    def _compiled(self, path: str, how: str) -> list[str]:
        """Lists what of a module is built for its users. Headers count only where they are included."""
        parts = ["tests", "test", "examples", _MISNAMED] if path in self.ops else []
        if how != _WHOLE or path not in self.ops:
            parts.append("op_kernel")
        left_out = tuple(f"{path}/{part}/" for part in parts)
        files = (file for file in self._sources.tree.under(path) if not file.endswith(HEADER_SUFFIXES))
        return [file for file in files if not file.startswith(left_out)]

    def _named(self, name: str, user: str) -> list[str]:
        if "/" in name:
            return [self._root + name]
        found = self._by_name.get(name, [])
        experimental = self._root + _EXPERIMENTAL
        alike = [path for path in found if path.startswith(experimental) == user.startswith(experimental)]
        return alike or found


_modules = lru_cache(maxsize=2)(_Modules)  # each of a builder's patterns asks in turn, of a change's two trees


def _emulator_obstacle(builder: Builder, path: str, sources: Sources) -> str:
    """Says why the emulator cannot run the op, or nothing. It runs only system tests, and never the repo's build.sh."""
    commands = builder.build.run, builder.test.run
    if any("build.sh" in run for run in commands) and not all("NPUCI_EMULATED" in run for run in commands):
        return (
            "The emulator cannot run this builder's own commands, since the repo's build.sh needs CANN. "
            "Use the default commands, or let yours do something else where NPUCI_EMULATED is set."
        )
    has_cases = any(file.endswith(".csv") for file in sources.tree.under(f"{path}/tests/st"))
    if "npuemu-op test" in builder.test.run and not (has_cases and sources.tree.is_file(f"{path}/{_GOLDEN}")):
        return f"The emulator runs only an op's system tests, and this op lacks tests/st/*.csv or {_GOLDEN}."
    return ""


@lru_cache(maxsize=2)
def _with_parts(sources: Sources, root: str) -> list[str]:
    """Returns the project's folders that have an op_host/ or the like."""
    parents = (folder.rpartition("/") for folder in sources.tree.folders if folder.endswith(_PARTS))
    return sorted({path for path, _, part in parents if part in _PARTS and path.startswith(root) and path})


def _unusual_modules(builder: Builder, pattern: str, root: str, sources: Sources) -> tuple[str, ...]:
    """Returns the modules that the patterns find at another depth than <category>/<op>, as within another op."""
    unusual = [path for path in _with_parts(sources, root) if not _is_module(path.removeprefix(root))]
    patterns = {pattern, *builder.ops}.difference(_USUAL_PATTERNS)
    found = {path for other in patterns for _, path in sources.matches(other, unusual)}
    elsewhere = {*_NOT_CATEGORIES, "examples"} - {_EXPERIMENTAL}
    return tuple(sorted(path for path in found if elsewhere.isdisjoint(path.removeprefix(root).split("/"))))


def _is_module(path: str) -> bool:
    category, slash, name = path.removeprefix(f"{_EXPERIMENTAL}/").partition("/")
    return bool(slash) and "/" not in name and category not in _NOT_CATEGORIES


def _cmake_files(path: str) -> tuple[str, str]:
    return f"{path}/CMakeLists.txt", f"{path}/op_host/CMakeLists.txt"
