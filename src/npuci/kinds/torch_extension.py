"""Supports PyTorch extensions: `<op>/<arch>/<op>.asc`, built by `build.sh` and tested with pytest."""

from __future__ import annotations

import re
from collections.abc import Iterator

from npuci.config.builder import Build, Builder, Test
from npuci.kinds.base import Op, Prerequisite, Sources, places_of_tests, script
from npuci.kinds.rooted import RootedKind, in_root
from npuci.lint import Linter, kernel, torch_extension
from npuci.repo.patterns import is_within, join
from npuci.repo.references import HEADER_SUFFIXES

_BUILD = "bash build.sh --soc={soc} --ops={op}"
_PYTEST = "python -m pytest {tests} --junitxml={junit}"
_BUILD_FILES = ("build.sh", "Makefile", "cmake", "setup.py", "setup.cfg", "pyproject.toml", "requirements.txt")
_PYTEST_FILES = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
_PROJECT_FILES = ("setup.py", "setup.cfg", "pyproject.toml")
_WHEEL_METADATA = ("README.md", "README.rst", "LICENSE")


class TorchExtension(RootedKind):
    """Finds the ops of the kind `torch-extension`, each with a folder for each arch, which build.sh builds by name."""

    name = "torch-extension"
    expects = "a folder with an arch folder, such as arch22/, that holds sources"
    prerequisites = (Prerequisite.TORCH,)
    packing = (_BUILD, "bash build.sh --soc={soc}")
    linter = Linter(
        (torch_extension.parts, torch_extension.impl_names, torch_extension.cmake, kernel.habits),
        test_file="test_{op}.py",
    )

    def defaults(self, sources: Sources) -> Builder:
        command = in_root(_BUILD, sources)
        if _makes_one_wheel(sources):
            described = "".join(sources.text(join(sources.root, name)) for name in _PROJECT_FILES)
            packed = ("MANIFEST.in", *packages(sources), *(name for name in _WHEEL_METADATA if name in described))
            build = Build(run=command, artifacts=("dist/*.whl",), inputs=(*_BUILD_FILES, *packed))
            prepare, run = (
                script("install_wheels") + 'install_wheels "${NPUCI_ROOT:-.}"/dist/*.whl',
                f"{script('use_wheels')}exec {_PYTEST}",
            )
        else:
            build = Build(run=command, artifacts=("*/lib*_{op}.so",), inputs=_BUILD_FILES)
            prepare, run = "", f'PYTHONPATH="$PWD/$NPUCI_ROOT:$PYTHONPATH" {_PYTEST}' if sources.root else _PYTEST
        return Builder(
            kind=self.name,
            ops=("applications/*/{op}", "applications/*/ops/{op}"),
            tests=("tests/{op}",),
            build=build,
            test=Test(prepare=prepare, run=run, inputs=_PYTEST_FILES),
        )

    def find_ops(self, builder: Builder, pattern: str, sources: Sources) -> Iterator[Op]:
        for name, path in sources.matches(pattern, sources.tree.folders):
            # A folder of headers alone is shared code, even if it is split by arch.
            files = (file for file in sources.files(path) if not file.endswith(HEADER_SUFFIXES))
            parts = (file.removeprefix(f"{path}/").partition("/") for file in files)
            if archs := frozenset(folder for folder, slash, _ in parts if slash and sources.is_arch(folder)):
                yield Op(name, path, builder, (path,), places_of_tests(builder.tests, name, path), archs=archs)

    def generates_cases(self, op: Op) -> bool:
        return True

    def recognise(self, sources: Sources) -> dict[str, list[Op]]:
        """Outside applications/, only an .asc file in the arch folder marks an op."""
        builder, found = self.defaults(sources), super().recognise(sources)
        known = {op.path for ops in found.values() for op in ops}
        for file in sources.files("") if "build.sh" in sources.tree else ():
            *above, _ = file.split("/") if file.endswith(".asc") else [file]
            if len(above) > 1 and sources.is_arch(above[-1]) and "/".join(above[:-1]) not in known:
                pattern = "/".join([*above[:-2], "{op}"])
                found[pattern] = list(self.find_ops(builder, pattern, sources))
                known.update(op.path for op in found[pattern])
        return found


def packages(sources: Sources) -> list[str]:
    """Returns the folders of the Python packages that load the ops' libraries, from the project's own folder."""
    inside = (path for path in sources.named("__init__.py") if is_within(path, [sources.root]))
    folders = (path.removeprefix(f"{sources.root}/").rpartition("/")[0] for path in inside)
    at_top = (folder for folder in folders if folder and "/" not in folder.removeprefix("src/"))
    return [folder for folder in at_top if re.search(r"\.so\b|load_library|\b_C\b", _loader(sources, folder))]


def _loader(sources: Sources, package: str) -> str:
    return sources.text(join(sources.root, f"{package}/__init__.py"))


def _makes_one_wheel(sources: Sources) -> bool:
    """Tells whether all ops go into one library in a wheel. With one for each op, the package searches for them."""
    if not any(join(sources.root, name) in sources.tree for name in _PROJECT_FILES):
        return False
    searches = any(re.search("glob|listdir|iterdir|scandir", _loader(sources, name)) for name in packages(sources))
    return not searches and bool(re.search(r"wheel|\.whl", sources.text(join(sources.root, "build.sh"))))
