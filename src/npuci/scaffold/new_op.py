"""Writes the files of a torch-extension op that builds and passes its test as it stands."""

from __future__ import annotations

import keyword
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from string import Template

from npuci.config.builder import Builder
from npuci.errors import UsageError, suggest
from npuci.kinds.base import places_of_tests
from npuci.kinds.torch_extension import TorchExtension, packages
from npuci.plan.project import Project
from npuci.repo.patterns import is_literal, matcher

_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
_DEFAULT_CATEGORY = "llm"


def new_op(project: Project, name: str, archs: Sequence[str], category: str | None) -> list[str]:
    """Write all of the files or none, and return their paths."""
    builder = next((builder for builder in project.builders if builder.kind == TorchExtension.name), None)
    if not builder:
        raise UsageError("new-op makes torch-extension ops, and pipeline.yaml has no builder of that kind.")
    if not _NAME.fullmatch(name) or keyword.iskeyword(name):
        raise UsageError(f"'{name}' cannot name an op. Use snake_case, such as rms_norm, and no Python keyword.")
    if name in project.ops:
        raise UsageError(f"There is already an op '{name}', at {project.ops[name].path}. Choose another name.")
    claimed = project.sources.claimed_archs
    for arch in set(archs) - claimed:
        raise UsageError(f"--arch: no target builds '{arch}'. {suggest(arch, claimed)}")

    path = f"{_parent(project, builder, category)}/{name}".lstrip("/")
    tests = places_of_tests(builder.tests, name, path)[:1]
    root = project.config.root
    for folder in (path, *tests):
        if (root / folder).exists():
            raise UsageError(f"{folder} exists, and new-op overwrites nothing. Choose another name.")
    package = _package(project)
    files = {}
    for arch in archs or sorted({target.arch for target in project.config.pipeline.targets.values()}):
        files[f"{path}/{arch}/{name}.asc"] = _render("op.asc", op=name, module=_module(project, package))
        files[f"{path}/{arch}/CMakeLists.txt"] = "add_sources()\n"
    for place in tests:
        file = place if place.endswith(".py") else f"{place}/test_{name}.py"
        files[file] = _render("test_op.py", op=name, package=package)
    for file, text in files.items():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_text(text)
    return list(files)


def _parent(project: Project, builder: Builder, category: str | None) -> str:
    """Return the folder that holds most of the category's ops, or else the one that the builder's pattern gives it."""
    if category is not None and not re.fullmatch(r"\w[\w-]*", category):
        raise UsageError(f"--category takes a folder's name, such as {_DEFAULT_CATEGORY}, not '{category}'.")
    parents = Counter(op.path.rpartition("/")[0] for op in project.ops.values() if op.builder is builder)
    for parent, _ in parents.most_common():
        if not category or category in parent.split("/"):
            return parent
    for pattern in builder.ops:
        parent, _, last = pattern.rpartition("/")
        if last == "{op}" and not (category and is_literal(parent)):
            folder = re.sub(r"\*+", category or _DEFAULT_CATEGORY, parent)
            if not folder or matcher((parent,)).fullmatch(folder):
                return folder
    raise UsageError(f"No pattern in the builder's 'ops' has room for the new op: {', '.join(builder.ops)}. Add one.")


def _package(project: Project) -> str:
    for folder in packages(project.sources):
        return folder.rpartition("/")[2]
    raise UsageError(
        "Found no Python package that loads the ops' libraries, so the test would have nothing to import. "
        "Add <package>/__init__.py, which calls torch.ops.load_library."
    )


def _module(project: Project, package: str) -> str:
    """Return the name under `torch.ops`: the macro that the build defines for it, if there is one."""
    macro = "EXTENSION_MODULE_NAME"
    build_files = ["CMakeLists.txt", *project.sources.files("cmake")]
    return macro if any(macro in project.sources.text(file) for file in build_files) else package


def _render(name: str, **values: str) -> str:
    return Template((Path(__file__).with_name("templates") / f"{name}.in").read_text()).substitute(values)
