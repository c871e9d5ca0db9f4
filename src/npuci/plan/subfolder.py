"""A project that lies in a folder of the repo, of a kind whose defaults start at the project's build.sh."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import replace

from npuci.config.builder import Builder, StepSettings
from npuci.kinds.base import Kind, Sources
from npuci.repo.patterns import fixed_part, folders_above, join


def defaults_for(given: Builder, kind: Kind, sources: Sources) -> Builder:
    """The kind's defaults for this builder, moved to the folder of its project."""
    root = _root_of(given, kind, sources) if kind.has_one_root else ""
    default = kind.fitted(kind.defaults(replace(sources, root=root) if root else sources), given)
    return _moved(default, root) if root else default


def _root_of(given: Builder, kind: Kind, sources: Sources) -> str:
    """The builder's `root`, or else the outermost folder above all its ops that has a build.sh."""
    if given.root is not None:
        return "" if given.root == "." else given.root
    if not given.ops or (given.build.run and not kind.finds_ops_from_root):
        return ""
    common = posixpath.commonpath([fixed_part(pattern.replace("{op}", "*")) for pattern in given.ops])
    folders = reversed([common, *folders_above(common)])
    return next((folder for folder in folders if join(folder, "build.sh") in sources.tree), "")


def _moved(default: Builder, root: str) -> Builder:
    def below(patterns: Iterable[str]) -> tuple[str, ...]:
        return tuple(pattern if pattern.startswith("{path}") else join(root, pattern) for pattern in patterns)

    def moved(step: StepSettings, *keys: str) -> StepSettings:
        patterns = {key: below(getattr(step, key)) for key in ("inputs", *keys)}
        return step.model_copy(update={**patterns, "env": {**step.env, "NPUCI_ROOT": root}})

    return default.model_copy(
        update={
            "root": root,
            "ops": below(default.ops),
            "tests": tuple(dict.fromkeys([*below(default.tests), *default.tests])),  # in the project, or at the top
            "build": moved(default.build, "artifacts"),
            "host_test": moved(default.host_test, "tests"),
            "test": moved(default.test),
        }
    )
