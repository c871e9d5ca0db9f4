"""Supports standalone programs: CMake projects with `find_package(ASC)`, judged by how they end and what they print."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from npuci.config.builder import Build, Builder, Test
from npuci.config.pipeline import NPU_ARCHS
from npuci.kinds.asc_lists import STANDARD_VARIABLE, CMakeFile, read_cmake_files
from npuci.kinds.base import ANYWHERE, Op, Sources, places_of_tests, script
from npuci.kinds.chips import CHIPS
from npuci.kinds.names import distinct_names
from npuci.kinds.programs import PrintingKind
from npuci.lint import Linter, asc_cmake, kernel
from npuci.repo.patterns import folders_above, is_within


class AscCmake(PrintingKind):
    """Finds the ops of the kind `asc-cmake`, each a CMake project that builds its own test programs."""

    name = "asc-cmake"
    expects = "a folder whose CMakeLists.txt has add_executable, with find_package(ASC) there or in a folder above"
    placeholders = ("arch_variables", "project", "subfolder", "other_folders")
    linter = Linter((asc_cmake.language, asc_cmake.npu_arch, kernel.habits))

    def defaults(self, sources: Sources) -> Builder:
        return Builder(
            kind=self.name,
            ops=ANYWHERE,
            build=Build(run=script("asc_build"), artifacts=("npuci-out/**",)),
            # A sample keeps its data, and the scripts that check it, beside its program.
            test=Test(run=script("marked", "asc_test"), max_skipped=0, sources=True),
        )

    def find_ops(self, builder: Builder, pattern: str, sources: Sources) -> Iterator[Op]:
        programs = _programs(sources)
        names = _names(sources, tuple(dict.fromkeys((*builder.ops, pattern))))
        for folder, path in sources.matches(pattern, programs):
            program = programs[path]
            name = folder or program.name
            is_part = path != program.project
            values = {
                "op": [name],
                "arch_variables": program.variables,
                "project": [program.project or "."],
                "subfolder": [path.removeprefix(program.project).lstrip("/")] if is_part else [],
                "other_folders": _other_folders(sources, path) if is_part else [],
            }
            tests = places_of_tests(builder.tests, name, path)
            yield Op(names[path], path, builder, (path,), tests, npu_archs=program.chips or None, values=values)

    def wanted_socs(self, op: Op, sources: Sources) -> frozenset[str]:
        socs = {NPU_ARCHS[soc]: soc for soc in reversed(CHIPS)}
        return frozenset(socs[arch] for arch in op.npu_archs or () if arch in socs)


@dataclass(frozen=True)
class _Executable:
    """Describes a folder that CMake makes executables of."""

    name: str
    project: str  # the folder to configure: its own, or the one above that has find_package(ASC)
    files: tuple[CMakeFile, ...]  # from its own up to the project's

    @property
    def variables(self) -> list[str]:
        """Returns the CMake variables that set the chip."""
        flags = {flag for file in self.files for flag in file.flags} or {STANDARD_VARIABLE}
        return sorted(flag for flag in flags if not flag.startswith("dav-"))

    @property
    def chips(self) -> frozenset[str]:
        """Returns the chips that the innermost file which tells is for. No chip stands for any."""
        for file in self.files:
            if chips := frozenset(flag for flag in file.flags if flag.startswith("dav-")) or file.chips:
                return chips
        return frozenset()


@lru_cache(maxsize=1)  # each of a builder's patterns asks in turn
def _programs(sources: Sources) -> dict[str, _Executable]:
    """Finds the programs by folder. A project with an executable of its own is one, with all that lies below it."""
    files = read_cmake_files(sources)
    programs = {}
    for folder in sorted(folder for folder, file in files.items() if file.program):
        upwards = [path for path in (folder, *folders_above(folder)) if path in files]
        project = next((path for path in upwards if files[path].finds_asc), None)
        if project is None:
            continue
        chain = upwards[: upwards.index(project) + 1]
        if project == folder or (
            not any(files[path].program for path in chain[1:])
            and any(file.endswith(".asc") for file in sources.files(folder))
        ):
            programs[folder] = _Executable(files[folder].program, project, tuple(files[path] for path in chain))
    return programs


def _other_folders(sources: Sources, path: str) -> list[str]:
    """Lists the folders that the project may add and the workspace may lack: other programs, and what is ignored."""
    programs = _programs(sources)
    project = programs[path].project
    ignored = filter(sources.ignored, sources.tree.by_name["CMakeLists.txt"])
    others = [other for other, program in programs.items() if program.project == project and other != path]
    return [*others, *(file.rpartition("/")[0] for file in ignored if is_within(file, [project]))]


@lru_cache(maxsize=1)
def _names(sources: Sources, patterns: tuple[str, ...]) -> dict[str, str]:
    programs = _programs(sources)
    found = (match for pattern in patterns for match in sources.matches(pattern, programs))
    return distinct_names({path: folder or programs[path].name for folder, path in found})
