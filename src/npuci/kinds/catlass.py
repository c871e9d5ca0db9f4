"""Supports ops built on the Catlass template library: `ops/<op>`, packed by `build.sh --pkg` and run through aclnn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from npuci.config.builder import Build, Builder
from npuci.kinds.base import Op, Prerequisite, Sources, places_of_tests
from npuci.kinds.msopgen import ACLNN_CHECKS, aclnn_test
from npuci.kinds.opdef import scan_definition, socs_of
from npuci.kinds.programs import PrintingKind
from npuci.kinds.rooted import RootedKind, in_root
from npuci.lint import Linter, catlass
from npuci.placeholders import Values
from npuci.repo.patterns import join

_BUILD = "bash build.sh --pkg --soc={soc} --ops={op}"
_BUILD_FILES = ("build.sh", "cmake", "scripts", "common", "version.*", "ascendc_config.json", "ops/common")


class Catlass(RootedKind, PrintingKind):
    """Finds the ops of the kind `catlass`, each a folder that the repo's build.sh packs by name."""

    name = "catlass"
    prerequisites = (Prerequisite.CANN,)
    packing = (_BUILD, "bash build.sh --pkg --soc={soc}")
    expects = "a folder with op_host/ and op_kernel/"
    linter = Linter(
        (*ACLNN_CHECKS, catlass.naming, catlass.host_files, catlass.kernel, catlass.options),
        test_file="test_aclnn_{op}.cpp",
    )

    def defaults(self, sources: Sources) -> Builder:
        return Builder(
            kind=self.name,
            ops=("ops/{op}",),
            tests=("{path}/examples", "{path}/tests", "examples/test_aclnn_{op}.cpp"),
            build=Build(
                run=in_root(_BUILD, sources),
                artifacts=("build_out/*.run",),
                inputs=(*_BUILD_FILES, _library(sources).removeprefix(f"{sources.root}/")),
            ),
            test=aclnn_test(NPUCI_PACKAGES=join(sources.root, "build_out"), NPUCI_CATLASS=_library(sources)),
        )

    def find_ops(self, builder: Builder, pattern: str, sources: Sources) -> Iterator[Op]:
        for name, path in sources.matches(pattern, sources.tree.folders):
            hosts = [file for file in sources.files(f"{path}/op_host") if file.endswith(".cpp")]
            if hosts and name != "common" and sources.files(f"{path}/op_kernel"):
                tests = places_of_tests(builder.tests, name, path)
                socs = socs_of(sources.scan(hosts, scan_definition).values())
                yield Op(name, path, builder, (path,), tests, socs=socs)

    def test_values(self, op: Op, files: Sequence[str], sources: Sources) -> Values:
        return {"tests": list(filter(_is_example, files))}

    def recognise(self, sources: Sources) -> dict[str, list[Op]]:
        """Asks for Catlass's name or library too, since the layout alone is also that of cann-ops."""
        found = super().recognise(sources)
        named = any("catlass" in op.name for ops in found.values() for op in ops)
        return found if named or sources.tree.under(_library(sources)) else {}


def _library(sources: Sources) -> str:
    submodules = (path for path in sources.tree.submodules if path.rpartition("/")[2] == "catlass")
    return min(submodules, default=join(sources.root, "catlass"))


def _is_example(file: str) -> bool:
    return file.rpartition("/")[2].startswith("test_aclnn_") and file.endswith(".cpp") and "/tests/ut/" not in file
