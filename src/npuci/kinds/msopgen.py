"""Supports projects made by msopgen: `op_host` and `op_kernel`, packed as a `.run` file and tested through aclnn."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from npuci.config.builder import Build, Builder, Test
from npuci.kinds.base import ANYWHERE, Op, Prerequisite, Sources, places_of_tests, script
from npuci.kinds.opdef import scan_definition, socs_of
from npuci.kinds.programs import PrintingKind
from npuci.lint import Linter, kernel, prototype
from npuci.placeholders import Values
from npuci.repo.patterns import join

ACLNN_CHECKS = (prototype.dtype_lists, prototype.value_depend, kernel.tiling_keys, kernel.habits)
_TESTS = ("{path}/test", "{path}/tests", "{path}/examples", "tests/{op}")
_OLDER_FORM = (
    "The emulator cannot build the older form of msopgen project, which has a cmake/util folder and calls no npu_op_ "
    "function. Run it on a card, or generate the project again with a newer msopgen."
)


class Msopgen(PrintingKind):
    """Finds the ops of the kind `msopgen`. One project may define several, and its build packs them all."""

    name = "msopgen"
    prerequisites = (Prerequisite.CANN,)
    expects = "an OP_ADD in the op_host/ of a folder that also has op_kernel/ and build.sh"
    linter = Linter((*ACLNN_CHECKS, prototype.json_lists))

    def defaults(self, sources: Sources) -> Builder:
        return Builder(
            kind=self.name,
            ops=ANYWHERE,
            tests=_TESTS,
            build=Build(run=script("msopgen"), artifacts=("{path}/build_out/*.run",)),
            test=aclnn_test(NPUCI_PACKAGES="{path}/build_out"),
        )

    def find_ops(self, builder: Builder, pattern: str, sources: Sources) -> Iterator[Op]:
        """Gives all of a project's ops the same sources, since its build takes in the whole project."""
        projects = [path.rpartition("/")[0] for path in sources.named("build.sh")]
        for _, path in sources.matches(pattern, projects):
            if not sources.files(join(path, "op_kernel")):
                continue
            obstacle = _OLDER_FORM if _is_older_form(sources, path) else ""
            for name, socs in _defined(sources, path).items():
                tests = (*places_of_tests(builder.tests, name, path), *_loose_tests(sources, path, name))
                yield Op(name, path, builder, (path,), tests, socs=socs_of([socs]), emulator_obstacle=obstacle)

    def test_values(self, op: Op, files: Sequence[str], sources: Sources) -> Values:
        """In a project of several ops, a program is the test of those that it calls."""
        code = sorted({file for file in files if file.endswith((".cpp", ".cc"))})
        calls, alone = sources.scan(code, scan_calls), len(_defined(sources, op.path)) == 1
        name = op.name.replace("_", "").lower()
        return {"tests": [file for file in code if calls.get(file) and (alone or name in calls[file])]}


def aclnn_test(**env: str) -> Test:
    """Returns the step that installs a `.run` package, and compiles and runs the programs that call its ops."""
    prepare, run = script("package", "aclnn_compile"), script("marked", "package", "aclnn")
    return Test(prepare=prepare, run=run, env=env, max_skipped=0)


def scan_calls(source: bytes) -> list[str]:
    """Returns the ops that a program calls, in lower case without underscores. Nothing if it has no `main`."""
    calls = {name.decode().lower() for name in re.findall(rb"\baclnn(\w+)GetWorkspaceSize\b", source)}
    return ["main", *sorted(calls)] if re.search(rb"\bmain\s*\(", source) else []


def _is_older_form(sources: Sources, path: str) -> bool:
    """Tells whether the project brings its own copy of the build's scripts, which drive CANN's own tools."""
    if join(path, "cmake/util") not in sources.tree.folders:
        return False
    return "npu_op_" not in sources.text(join(path, "CMakeLists.txt"))


def _stem(file: str) -> str:
    return file.rpartition("/")[2].rpartition(".")[0].removesuffix("_def")


def _loose_tests(sources: Sources, path: str, name: str) -> list[str]:
    """Lists the test programs beside the project's build.sh, and one named after the op beside the project."""
    inside = [file for file in sources.tree.glob(join(path, "test*.cpp")) if not sources.ignored(file)]
    return list(dict.fromkeys([*inside, join(path.rpartition("/")[0], f"test_{name}.cpp")]))


def _defined(sources: Sources, path: str) -> dict[str, list[str]]:
    """Returns the ops that the project defines, each with what its definition says of SoCs."""
    hosts = [file for file in sources.files(join(path, "op_host")) if file.endswith((".cpp", ".cc"))]
    return {_stem(file): socs for file, socs in sources.scan(hosts, scan_definition).items() if socs}
