"""Supports TBE ops: Python modules in `tbe/impl`, whose SoCs are the folders of `tbe/op_info_cfg` that name them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from npuci.config.builder import Build, Builder, Test
from npuci.kinds.base import Kind, Op, Prerequisite, Sources, places_of_tests, script
from npuci.lint import Linter, tbe
from npuci.repo.patterns import is_within, join

_MODULE = re.compile(r"(?:(.*?)/)??(?:tbe/)?(?:\w+_)?impl/(?:dynamic/)?[^/]+")
_TESTS = ("{project}/tbe/testcases/ut/{op}", "{project}/tbe/testcases/st/{op}", "{project}/tests/{op}")
_NOT_BUILT = ("tbe/op_info_cfg", "tbe/testcases", "tests", "build_out")


class Tbe(Kind):
    """Finds the ops of the kind `tbe`, each a Python module."""

    name = "tbe"
    prerequisites = (Prerequisite.CANN,)
    expects = "a Python module that an .ini in tbe/op_info_cfg describes, or that builds a kernel with tbe"
    placeholders = ("project",)
    linter = Linter((tbe.python, tbe.dtype_lists))

    def defaults(self, sources: Sources) -> Builder:
        return Builder(
            kind=self.name,
            ops=("**/*impl/{op}.py", "**/*impl/dynamic/{op}.py"),
            tests=_TESTS,
            build=Build(run=script("tbe_build"), artifacts=("npuci-out/*",)),
            test=Test(
                prepare=script("package", "tbe_install"),
                run=script("package", "tbe_test"),
                inputs=("pytest.ini", "{project}/pytest.ini"),
                sources=True,  # the tests import the module
            ),
        )

    def find_ops(self, builder: Builder, pattern: str, sources: Sources) -> Iterator[Op]:
        projects: dict[str, dict[str, str]] = defaultdict(dict)
        for name, path in sources.matches(pattern, (path for path in sources.tree.paths if path.endswith(".py"))):
            if not sources.ignored(path) and not name.startswith("test_"):
                match = _MODULE.fullmatch(path)
                projects[(match[1] or "") if match else ""][path] = name.removesuffix(".py")
        for project, modules in projects.items():
            described, builds = _descriptions(sources, project), sources.scan(modules, scan_builds)
            shared = _shared_files(sources, project)
            imports = sources.scan([path for path in modules if modules[path] in described], scan_imported_words)
            parts = set().union(*imports.values())  # a module that builds the kernel of a described op is none itself
            for path, name in modules.items():
                inis = described.get(name, [])
                if inis or builds.get(path):
                    socs = frozenset(ini.split("/")[-2] for ini in inis) or None
                    values = {"project": [project or "."]}
                    tests = places_of_tests(builder.tests, name, path, values)
                    if inis or name not in parts or sources.files(*tests):
                        yield Op(name, path, builder, (path, *inis), tests, shared, socs=socs, values=values)

    def recognise(self, sources: Sources) -> dict[str, list[Op]]:
        """Returns a module that builds a kernel is an op wherever it lies."""
        builder, found = self.defaults(sources), super().recognise(sources)
        if not found:
            for op in self.find_ops(builder, "**/{op}.py", sources):
                found.setdefault(join(op.path.rpartition("/")[0], "{op}.py"), []).append(op)
        return found


def scan_builds(source: bytes) -> list[str]:
    uses_tbe = re.search(rb"^[ \t]*(?:import|from)[ \t]+(?:tbe|te)\b", source, re.MULTILINE)
    return ["builds"] if uses_tbe and re.search(rb"\b(?:build|BuildCCE|cce_build_code)\(", source) else []


def scan_imported_words(source: bytes) -> list[str]:
    lines = re.findall(rb"^[ \t]*(?:import|from)[ \t](.*)", source, re.MULTILINE)
    return [word.decode() for word in re.findall(rb"\w+", b" ".join(lines))]


def scan_op_files(source: bytes) -> list[str]:
    return [name.decode() for name in re.findall(rb"^[ \t]*opFile\.value[ \t]*=[ \t]*(\w+)", source, re.MULTILINE)]


def _descriptions(sources: Sources, project: str) -> dict[str, list[str]]:
    """Returns for each module's name the .ini files that name it in `opFile`, or are named after it."""
    inis = [file for file in sources.files(join(project, "tbe/op_info_cfg")) if file.endswith(".ini")]
    described = defaultdict(list)
    for ini, names in sorted(sources.scan(inis, scan_op_files).items()):
        for name in {*names, ini.rpartition("/")[2].removesuffix(".ini")}:
            described[name].append(ini)
    return described


def _shared_files(sources: Sources, project: str) -> tuple[str, ...]:
    """Lists what the project's build.sh reads besides the op. Python modules count only where they are imported."""
    if join(project, "build.sh") not in sources.tree:
        return ()
    left_out = [join(project, folder) for folder in _NOT_BUILT]
    files = (file for file in sources.files(project) if not is_within(file, left_out))
    return tuple(file for file in files if not _MODULE.fullmatch(file) or file.endswith("/__init__.py"))
