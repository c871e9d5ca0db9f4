"""Describes an op, and the repo in which the kinds find it and lint reads it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain, filterfalse

from npuci.config.builder import Builder
from npuci.config.pipeline import Target
from npuci.repo.comments import text_of
from npuci.repo.patterns import fixed_part, is_within, translate
from npuci.repo.scans import Scanner, Scans
from npuci.repo.tree import Tree

_ARCH_FOLDER = re.compile(r"arch[-_]?\d\w*")


@dataclass(frozen=True, eq=False)
class Op:
    """Describes one operator. Its paths name files or folders, in which other targets' arch folders are left out."""

    name: str
    path: str
    builder: Builder  # with the kind's defaults filled in
    sources: tuple[str, ...]  # what the op owns and its build reads
    tests: tuple[str, ...]  # what the op owns and only its tests read; they need not exist
    host_tests: tuple[str, ...] = field(default=(), kw_only=True)  # the places in `tests` that only host tests read
    needs: tuple[str, ...] = ()  # what others own and its build reads
    archs: frozenset[str] | None = None  # where arch folders say which targets it runs on
    socs: frozenset[str] | None = None  # where its sources name them
    npu_archs: frozenset[str] | None = None  # where its build fixes `--npu-arch`
    targets: frozenset[str] | None = None  # where pipeline.yaml names them
    soc_folders: frozenset[tuple[str, str]] = frozenset()  # (SoC, arch folder), where its build pairs them
    values: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of placeholders; they win over the common ones
    emulator_obstacle: str = ""  # why the emulator cannot run it, where its files tell
    stands_for_all: bool = False  # whether it is no operator, but holds the tests that no op has

    @property
    def bare_name(self) -> str:
        """Return what `{op}` stands for: the name without what tells it from a namesake."""
        return self.values.get("op", [self.name])[0]

    def runs_on(self, target: Target) -> bool:
        by_arch = self.archs is None or not self.archs.isdisjoint(target.archs)
        by_flag = self.npu_archs is None or target.compiler_arch in self.npu_archs
        return by_arch and by_flag and (self.socs is None or target.soc in self.socs)


@dataclass(frozen=True, eq=False)
class Sources:
    """Shows the repo as a kind sees it."""

    tree: Tree
    scans: Scans
    ignored: Callable[[str], bool]
    claimed_archs: frozenset[str]
    root: str = ""  # the folder of the project whose defaults a kind is asked for

    @cached_property
    def is_arch(self) -> Callable[[str], bool]:
        """Return the test of whether a folder's name is that of an arch."""
        return cache(lambda name: name in self.claimed_archs or bool(_ARCH_FOLDER.fullmatch(name)))

    def arch_of(self, path: str) -> str | None:
        """Return the innermost arch folder that holds the file."""
        return next(filter(self.is_arch, path.split("/")[-2::-1]), None)

    def files(self, *places: str) -> list[str]:
        return list(filterfalse(self.ignored, chain.from_iterable(map(self.tree.under, places))))

    def named(self, name: str) -> list[str]:
        """Return the files with this name, in any folder."""
        return [path for path in self.tree.by_name.get(name, ()) if not self.ignored(path)]

    def text(self, path: str) -> str:
        """Return a file's text, or "" if there is no such file. For the ops' own files, `scan` is quicker."""
        return text_of(self.scans.content(self.tree, path)) if self.tree.is_file(path) else ""

    def scan(self, paths: Iterable[str], scanner: Scanner) -> dict[str, list[str]]:
        return self.scans.scan(self.tree, paths, scanner)

    def containing(self, paths: Iterable[str], expression: bytes) -> set[str]:
        return self.scans.containing(self.tree, paths, expression)

    def matches(self, pattern: str, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yield a name and a path for each of `paths` that fits a pattern. Without `{op}`, its last part names it.

        The root is "." as a pattern and "" as a path. A wildcard does not lead into a submodule.
        """
        first, *others = map(translate, ("" if pattern == "." else pattern).split("{op}"))
        expression = re.compile(first + ("(?P<op>[^/]+)" + "(?P=op)".join(others) if others else ""), re.DOTALL)
        named = fixed_part(pattern.replace("{op}", "*"))
        foreign = [path for path in self.tree.submodules if not is_within(named, [path])] if "**" in pattern else []
        for match in filter(None, map(expression.fullmatch, paths)):
            if not is_within(match[0], foreign):
                yield match["op"] if others else match[0].rpartition("/")[2], match[0]
