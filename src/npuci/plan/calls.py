"""Reads from the code which ops a file calls: by import, through `torch.ops` or pybind, or from a registry."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

from npuci.kinds.base import Op, Sources
from npuci.kinds.generic import is_generic
from npuci.repo.bindings import Bindings, scan_bindings
from npuci.repo.finders import IMPORTS_BY_PATH_OR_NAME
from npuci.repo.graph import Graph, Layout
from npuci.repo.modules import WHOLE, Modules, Use
from npuci.repo.naming import plain
from npuci.repo.patterns import all_above, holder_of, join
from npuci.repo.references import C_SUFFIXES
from npuci.repo.searches import may_load_any_module
from npuci.repo.usage import CodeInUse, Rule


class Calls:
    """Answers for the ops of one project, as their builders found them."""

    def __init__(self, ops: Sequence[Op], sources: Sources, include_dirs: tuple[str, ...] | None) -> None:
        self.ops = {op.name: op for op in ops}
        self.sources = sources
        self.owner = partial(holder_of, {path: op.name for op in ops for path in op.sources})
        self._layout = Layout(self.owner, sources.arch_of, sources.ignored, include_dirs)
        self._compiled_behind = cache(self._ops_behind)

    @cached_property
    def modules(self) -> Modules:
        return Modules(Graph(self.sources.tree, self._layout, self.sources.scans))

    def ops_used(self, groups: Mapping[str, Iterable[str]], ends_at: Rule) -> dict[str, set[str]]:
        """Find the ops whose code each group of files uses by name. One that is merely loaded does not count.

        The search does not go on through a file for which `ends_at` holds. It follows a name through a shared
        `__init__.py`, but takes no use of a whole package, as in `getattr(package, name)`, for a use of each op.
        """

        def is_ops_package(path: str) -> bool:
            return path.endswith("__init__.py") and bool(self.owner(path))

        ends = cache(ends_at)

        def stop(use: Use) -> bool:
            path, what = use
            return what == WHOLE if path.endswith("__init__.py") and not self.owner(path) else ends(path)

        usage = CodeInUse(self.modules, groups, lambda path: not is_ops_package(path), stop, broadly=False)
        used: dict[str, set[str]] = {group: set() for group in groups}
        by_file = ((owner, usage.using(path)) for path in usage.files() if (owner := self.owner(path)))
        for name, users in (*by_file, *self._compiled_called(usage)):
            for group in users:
                used[group].add(name)
        return used

    def with_needs(self, ops: Sequence[Op]) -> list[Op]:
        """Give each op the sources of the ops that it or its tests call without importing them."""
        callers = {op.name: op for op in ops if op.builder.build.shared or is_generic(op.builder)}
        if not callers:
            return list(ops)
        roots = {name: self.python_in(*op.sources, *op.tests) for name, op in callers.items()}
        usage = CodeInUse(self.modules, roots, lambda path: path.endswith(("__init__.py", "conftest.py")))
        needs: dict[str, set[str]] = defaultdict(set)
        for called, users in (*self._registered_called(usage), *self._unnamed_called(usage, callers.values())):
            for user in users:
                needs[user].add(called)
        if shared := {name for name, op in callers.items() if op.builder.build.shared}:
            for called, users in self._compiled_called(usage):
                for user in shared.intersection(users):  # or the compiled op would not be there to call
                    needs[user].add(called)
        return [
            replace(op, needs=(*op.needs, *sorted(self.ops[name].path for name in needs[op.name] - {op.name})))
            for op in ops
        ]

    def python_in(self, *places: str) -> list[str]:
        return [file for file in self.sources.files(*places) if file.endswith(".py")]

    def _registered_called(self, usage: CodeInUse[str]) -> Iterator[tuple[str, list[str]]]:
        """Yield each Python op that is called through `torch.ops`, with its callers."""
        for name, users in usage.calls(bound=()):
            owners = map(self.owner, self.modules.registrars.get(name, ()))
            yield from ((owner, users) for owner in owners if owner)

    def _unnamed_called(self, usage: CodeInUse[str], ops: Iterable[Op]) -> Iterator[tuple[str, list[str]]]:
        """Yield each op that is loaded by listing a folder, so that no import names it, with those that may run it."""
        importing = self.sources.containing(self.sources.named("conftest.py"), IMPORTS_BY_PATH_OR_NAME)
        for op in ops:
            packages = (join(folder, "__init__.py") for folder in all_above([op.path]))
            conftests = (join(folder, "conftest.py") for folder in all_above(op.tests))
            if any(map(self._loads_any_module, packages)) or not importing.isdisjoint(conftests):
                yield from ((op.name, usage.running(path, op.bare_name)) for path in self.python_in(op.path))

    @cached_property
    def _loads_any_module(self) -> Rule:
        return cache(partial(may_load_any_module, self.sources.tree, self.sources.scans))

    def _compiled_called(self, usage: CodeInUse[str]) -> Iterator[tuple[str, list[str]]]:
        """Yield each compiled op that is called through `torch.ops` or pybind, with its callers."""
        for name, users in usage.calls(self._bindings.bound) if self._compiled else ():
            yield from ((op, users) for op in self._compiled_behind(name))

    def _ops_behind(self, name: str) -> set[str]:
        files, interfaces = self._bindings.behind(name)
        spelt = {plain(word) for word in (*interfaces, name.removeprefix("npu_"))} if files else set()
        by_file = {owner for path in files if (owner := self.owner(path))}
        return by_file | {op for word in spelt for op in self._compiled.get(word, ())}

    @cached_property
    def _bindings(self) -> Bindings:
        return Bindings(self.sources.scan(code_built_together(self.ops.values(), self.sources), scan_bindings))

    @cached_property
    def _compiled(self) -> Mapping[str, list[str]]:
        """Index the ops that have C++ files by their plain names."""
        found = defaultdict(list)
        for name, op in self.ops.items():
            if any(file.endswith(C_SUFFIXES) for file in self.sources.files(*op.sources)):
                found[plain(op.bare_name)].append(name)
        return found


def code_built_together(ops: Iterable[Op], sources: Sources) -> list[str]:
    """List the repo's own C and C++ files, less those of the ops that their kind builds one at a time."""
    alone = (op for op in ops if not op.builder.build.shared and not is_generic(op.builder))
    apart = {file for op in alone for place in (*op.sources, *op.tests) for file in sources.tree.under(place)}
    code = (file for file in sources.tree.paths if file.endswith(C_SUFFIXES) and file not in apart)
    return [file for file in code if not sources.ignored(file) and not sources.tree.submodule_of(file)]
