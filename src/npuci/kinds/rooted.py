"""Moves a kind's defaults to its project's build.sh, which may lie in a folder of the repo."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import replace

from npuci.config.builder import Builder, StepSettings
from npuci.kinds.base import Kind, Sources
from npuci.kinds.defaults import with_defaults
from npuci.repo.patterns import fixed_part, folders_above, join


class RootedKind(Kind):
    """Starts its defaults at the folder of the project's build.sh. Only builders of such a kind take `root`."""

    def complete(self, given: Builder, sources: Sources) -> Builder:
        if not (root := self.root_of(given, sources)):
            return super().complete(given, sources)
        return with_defaults(given, _moved(self.defaults(replace(sources, root=root)), root))

    def root_of(self, given: Builder, sources: Sources) -> str:
        """Returns the project's folder. A build command of the user's own starts at the top, unless `root` is set."""
        return "" if given.build.run and given.root is None else folder_of_build_script(given, sources)


def folder_of_build_script(given: Builder, sources: Sources) -> str:
    """Returns the builder's `root`, or else the outermost folder above all its ops that has a build.sh."""
    if given.root is not None:
        return "" if given.root == "." else given.root
    common = posixpath.commonpath([fixed_part(pattern.replace("{op}", "*")) for pattern in given.ops] or [""])
    folders = reversed([common, *folders_above(common)])
    return next((folder for folder in folders if join(folder, "build.sh") in sources.tree), "")


def in_root(command: str, sources: Sources) -> str:
    """Returns the command so that it runs in the project's folder."""
    return f'cd "$NPUCI_ROOT" && {command}' if sources.root else command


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
