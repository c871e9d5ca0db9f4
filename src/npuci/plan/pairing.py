"""Reads from the code which tests use each op, and which compiled ops each calls through `torch.ops`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from posixpath import dirname

from npuci.kinds.base import Op, Sources
from npuci.kinds.generic import is_generic
from npuci.repo.bindings import Bindings, scan_bindings
from npuci.repo.graph import Graph, Layout
from npuci.repo.naming import plain
from npuci.repo.patterns import folders_above, holder_of, join
from npuci.repo.references import C_SUFFIXES, is_test_file
from npuci.repo.searches import ANYTHING, scan_python_searches
from npuci.repo.usage import CodeInUse, Modules, Rule


class Pairing:
    """Reads the code of the ops of one project."""

    def __init__(self, ops: Sequence[Op], sources: Sources, include_dirs: tuple[str, ...] | None) -> None:
        self._ops = {op.name: op for op in ops}
        self._sources = sources
        self._owner = partial(holder_of, {path: op.name for op in ops for path in op.sources})
        layout = Layout(self._owner, sources.arch_of, sources.ignored, include_dirs)
        self._modules = Modules(Graph(sources.tree, layout, sources.scans))
        self._used_by = cache(self._used_by_op)
        self._called = cache(self._ops_behind)

    def with_tests(self, kept: Collection[str]) -> list[Op]:
        """Return the ops, with the tests that their builders' `tests_by_use` give them.

        A file that tests use only through other ops becomes part of those, unless it is one of `kept`.
        """
        tests: dict[str, list[str]] = defaultdict(list)
        hosts: dict[str, list[str]] = {}  # such a file's op -> those that it becomes part of
        for patterns in {op.builder.tests_by_use for op in self._ops.values()} - {()}:
            names = {name for name, op in self._ops.items() if op.builder.tests_by_use == patterns}
            subjects = {test: self._subjects(test, names) for test in self._unowned_tests(patterns)}
            for test, of_test in subjects.items():
                for name in of_test:
                    tests[name].append(test)
            reached = {test: self._used_through_ops(test) for test in subjects}
            untested = [
                name for name in sorted(names) if not tests[name] and not self._sources.files(*self._ops[name].tests)
            ]
            for name in untested:
                through = [test for test in subjects if name in reached[test]]
                users = sorted({op for test in through for op in subjects[test] if name in self._used_by(op)})
                if users and self._sources.tree.is_file(self._ops[name].path) and name not in kept:
                    hosts[name] = users
                else:
                    tests[name] = through
        return [
            replace(
                op,
                tests=(*op.tests, *tests[name]),
                sources=(*op.sources, *(self._ops[part].path for part, users in hosts.items() if name in users)),
            )
            for name, op in self._ops.items()
            if name not in hosts
        ]

    def with_needs(self, op: Op) -> Op:
        """Return the op, with the sources of the ops that it or its tests call without importing them."""
        if not op.builder.build.shared and not is_generic(op.builder):
            return op
        python = [file for file in self._sources.files(*op.sources, *op.tests) if file.endswith(".py")]
        usage = CodeInUse(self._modules, python, lambda path: path.endswith(("__init__.py", "conftest.py")))
        registrars = (module for name in usage.torch_ops for module in self._modules.registrars.get(name, ()))
        called = {self._owner(module) for module in registrars}
        if op.builder.build.shared:  # or the compiled ops would not be there to call
            called.update(other for name in usage.torch_ops for other in self._called(name))
        if self._is_loaded_by_listing(op):
            called.update(map(self._owner, usage.files))
            called.update(name for name, other in self._ops.items() if other.bare_name in usage.strings)
        needed = sorted(self._ops[name].path for name in called if name and name != op.name)
        return replace(op, needs=(*op.needs, *needed))

    def _is_loaded_by_listing(self, op: Op) -> bool:
        """Tell whether a package above the op imports whichever modules it finds, so that no import names them."""
        packages = (join(folder, "__init__.py") for folder in folders_above(op.path))
        scanned = self._sources.scan(packages, scan_python_searches)
        return any(search in (ANYTHING, "*.py") for searches in scanned.values() for search in searches)

    def _unowned_tests(self, patterns: Iterable[str]) -> list[str]:
        """Return the Python tests that the patterns name, less those that `tests` gives to an op."""
        taken = set(self._sources.files(*(place for op in self._ops.values() for place in op.tests)))
        files = {file for pattern in patterns for file in self._sources.tree.glob(pattern)} - taken
        return sorted(
            file for file in files if file.endswith(".py") and is_test_file(file) and not self._sources.ignored(file)
        )

    def _subjects(self, test: str, names: set[str]) -> Collection[str]:
        """Of the ops that a test calls, choose the one in its name, or else the outermost ones."""
        folder = dirname(test)
        used = names & self._used([test], lambda path: bool(self._owner(path)) or dirname(path) != folder)
        if not used:
            return self._named_in(test, names & self._used([test], lambda _: False))
        outermost = {name for name in used if not any(self._lies_below(name, other) for other in used)}
        return self._named_in(test, used) or outermost

    def _lies_below(self, name: str, other: str) -> bool:
        return name in self._used_by(other) and other not in self._used_by(name)

    def _named_in(self, test: str, names: Iterable[str]) -> list[str]:
        """Return those of the ops that have the longest name that is part of the test's."""
        stem = test.rpartition("/")[2]
        bare = {name: self._ops[name].bare_name for name in names}
        named = {name: len(word) for name, word in bare.items() if re.search(rf"_{re.escape(word)}[_.]", f"_{stem}")}
        return [name for name, length in named.items() if length == max(named.values())]

    def _used_by_op(self, name: str) -> set[str]:
        """Return the ops that this one calls, itself or through other ops."""
        python = {file for file in self._sources.files(*self._ops[name].sources) if file.endswith(".py")}
        return self._used(python, lambda path: not self._owner(path)) - {name}

    def _used_through_ops(self, test: str) -> set[str]:
        """Return the ops that a test calls: itself, through the helpers beside it, or through other ops."""
        folder = dirname(test)
        return self._used([test], lambda path: not self._owner(path) and dirname(path) != folder)

    def _used(self, roots: Collection[str], ends_at: Rule) -> set[str]:
        """Return the ops whose code the files use by name. A module that is merely loaded on the way does not count."""

        def stop(path: str) -> bool:
            return path not in roots and ends_at(path) and (bool(self._owner(path)) or not path.endswith("__init__.py"))

        usage = CodeInUse(self._modules, roots, lambda path: path not in roots, stop)
        called = {op for name in usage.torch_ops for op in self._called(name)}
        return called | {owner for path in usage.files if (owner := self._owner(path))}

    def _ops_behind(self, name: str) -> set[str]:
        """Return the compiled ops that `torch.ops.<namespace>.<name>` runs."""
        files, interfaces = self._bindings.behind(name)
        spelt = {plain(word) for word in (*interfaces, name.removeprefix("npu_"))} if files else set()
        by_file = {owner for path in files if (owner := self._owner(path))}
        return by_file | {op for word in spelt for op in self._compiled.get(word, ())}

    @cached_property
    def _bindings(self) -> Bindings:
        files = (file for file in self._sources.files("") if file.endswith(C_SUFFIXES))
        own = [file for file in files if not self._sources.tree.submodule_of(file)]
        return Bindings(self._sources.scan(own, scan_bindings))

    @cached_property
    def _compiled(self) -> Mapping[str, list[str]]:
        """Return the ops that have C++ files, by their names in lower case without underscores."""
        found = defaultdict(list)
        for name, op in self._ops.items():
            if any(file.endswith(C_SUFFIXES) for file in self._sources.files(*op.sources)):
                found[plain(op.bare_name)].append(name)
        return found
