"""Follows what Python code uses, name by name. That is less than all that it imports, which `Graph` gives.

A package's `__init__.py` often imports every op, so by imports alone each test would depend on them all.
"""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property

from npuci.repo import references as ref
from npuci.repo.graph import Graph
from npuci.repo.outline import OVERRIDE, OVERRIDES_TORCH, STAR, Part, scan_outline, scan_registered, torch_ops_of
from npuci.repo.patterns import join
from npuci.repo.walks import closure

LOADED = "(loaded)"  # what runs when a module is imported
WHOLE = "(whole)"
# What a statement defines that defines no name. It may change what any name holds, as `register("relu", relu)` does.
_NOTHING = "(nothing)"
_MAX_WORDS = 6  # of a name. Modules that import each other could otherwise lengthen one without end
_LIBRARIES = sys.stdlib_module_names | {"torch", "torch_npu", "numpy", "scipy", "triton"}

Use = tuple[str, str | int]  # a file, and of it: LOADED, WHOLE, a dotted name, or the number of a part


class Modules:
    """Reads the Python modules of one tree as they are asked about, and says which uses each use leads to."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.part = cache(self._part)
        self.definers = cache(self._definers)
        self.after: Callable[[Use], Collection[Use]] = cache(lambda use: set(self._after(*use)))
        self._lines = cache(self._outline_of)
        self._folder_names = {folder.rpartition("/")[2] for folder in graph.tree.folders}
        self._top_names = self._folder_names.union(name.removesuffix(".py") for name in graph.tree.by_name)
        self._uses_of_name = cache(self._uses_from)

    def loaded_by(self, paths: Iterable[str]) -> set[str]:
        """Return these modules, and those that importing them imports before any function is called."""
        return closure(paths, self._imported_at_once)

    def numbers_of_whole(self, path: str) -> Sequence[int]:
        """List the parts that together are all of a module. Mostly its summary, the first, stands for the others."""
        lines = self._lines(path)
        has_summary = lines and not path.endswith("__init__.py") and STAR not in self.part(path, 0).defines
        return [0] if has_summary else range(1, len(lines))

    def overrides_called(self, use: Use) -> Iterable[Use]:
        """List the repo's replacements for torch's own ops that a part may call, as `x.abs()` or `x + y` would."""
        path, what = use
        if not self._overrides or not isinstance(what, int):
            return ()
        return [found for word in self.part(path, what).methods.split() for found in self._overrides.get(word, ())]

    def bound_names(self, path: str, part: Part, bound: Collection[str]) -> Iterator[str]:
        """Yield those of pybind's names that a part takes from a module which is no well-known library."""
        names = list(part.borrows)
        for name in (name for name in part.uses if part.role != "summary" and name.rpartition(".")[2] in bound):
            head, dot, rest = name.partition(".")
            imports = (self.part(path, number) for number in self.definers(path).get(head, ()))
            names += [each.borrows[0] + dot + rest for each in imports if each.role == "import"]
        for name in names:
            if (last := name.rpartition(".")[2]) in bound and name.partition(".")[0] not in _LIBRARIES:
                yield last

    def registries(self, path: str, registrars: Iterable[str]) -> Iterator[tuple[Use, set[str]]]:
        """Yield each variable or class of another module that the registrars may fill, with the names that read it."""
        names: list[Use] = [(path, name) for name in registrars]
        for module, number in closure(names, lambda use: self.after(use) if _is_name(use) else ()):
            if module != path and isinstance(number, int) and (part := self.part(module, number)).defines:
                is_function = part.role == "function"
                used = (n for name in part.uses for n in self.definers(module).get(name.partition(".")[0], ()))
                tables = {n for n in used if self.part(module, n).role == "statement"} if is_function else {number}
                for table in () if part.role == "import" else tables:
                    readers = self._names_leading_to(module, table)
                    yield (module, table), readers.difference(part.defines) if is_function else readers

    @cached_property
    def registrars(self) -> dict[str, list[str]]:
        """Map each name under `torch.ops` to the modules that register it."""
        found = defaultdict(list)
        for path, names in self.graph.scans.scan(self.graph.tree, self._product, scan_registered).items():
            for name in names:
                found[name].append(path)
        return dict(found)

    @cached_property
    def _overrides(self) -> dict[str, list[Use]]:
        """Map the name of each of torch's own ops to the parts that put something in its place."""
        found: dict[str, list[Use]] = defaultdict(list)
        for path in self.graph.scans.containing(self.graph.tree, self._product, OVERRIDES_TORCH):
            for name, numbers in self.definers(path).items():
                if name.startswith(OVERRIDE):
                    found[name.removeprefix(OVERRIDE)] += [(path, number) for number in numbers]
        return dict(found)

    @cached_property
    def _product(self) -> list[str]:
        python = (path for path in self.graph.tree.paths if path.endswith(".py") and not ref.is_test_file(path))
        return [path for path in python if not self.graph.layout.ignored(path)]

    def _outline_of(self, path: str) -> Sequence[str]:
        """Return a line for each part. There is none for another kind of file, nor for one that cannot be parsed."""
        return (
            self.graph.scans.scan(self.graph.tree, [path], scan_outline).get(path, ()) if path.endswith(".py") else ()
        )

    def _part(self, path: str, number: int) -> Part:
        return Part(*json.loads(self._lines(path)[number]))

    def _statements(self, path: str) -> Iterator[tuple[int, Part]]:
        return ((number, self.part(path, number)) for number in range(1, len(self._lines(path))))

    def _definers(self, path: str) -> dict[str, list[int]]:
        """Map each name to the numbers of the module's parts that define it."""
        numbers = defaultdict(list)
        for number, part in self._statements(path):
            for name in part.defines or [_NOTHING]:
                numbers[name].append(number)
        return dict(numbers)

    def _names_leading_to(self, path: str, number: int) -> set[str]:
        """Return the names that a part defines, and those of the module whose definitions use them."""

        def users(name: str) -> Iterator[str]:
            parts = (part for _, part in self._statements(path) if name in (u.partition(".")[0] for u in part.uses))
            return (defined for part in parts for defined in part.defines)

        return closure(self.part(path, number).defines, users)

    def _imported_at_once(self, path: str) -> Iterator[str]:
        names = (part.imports[0] for _, part in self._statements(path) if part.role == "import")
        return (module for name in names for module, _ in self._imported(path, name, LOADED))

    def _after(self, path: str, what: str | int) -> Iterator[Use]:
        if not self._lines(path):
            yield from ((used, WHOLE) for used in self.graph.uses(path))
        elif isinstance(what, int):
            yield from self._of_part(path, self.part(path, what))
        elif what == LOADED:
            yield from ((path, n) for n, part in self._statements(path) if part.role not in ("function", "class"))
        elif what == WHOLE:
            for number in self.numbers_of_whole(path):
                yield path, number
                if (part := self.part(path, number)).role == "import" and path.endswith("__init__.py"):
                    yield from self._imported(path, part.borrows[0], WHOLE)
        else:
            yield path, LOADED
            yield from self._of_name(path, what)

    def _of_name(self, path: str, name: str) -> Iterator[Use]:
        """Yield what defines the name's first word in the module."""
        definers, head = self.definers(path), name.partition(".")[0]
        for number in definers.get(head, ()):
            yield path, number
            if (part := self.part(path, number)).role == "import":
                yield from self._imported(path, part.borrows[0] + name.removeprefix(head), WHOLE)
            elif path.endswith("__init__.py"):
                yield from ((path, number) for number in definers.get(_NOTHING, ()))
        if head not in definers:
            yield from ((path, number) for number in definers.get("__getattr__", ()))
            for number in definers.get(STAR, ()):
                modules = (m for m, rest in self._imported(path, self.part(path, number).borrows[0], "") if not rest)
                yield from ((module, name) for module in modules if not {head, STAR}.isdisjoint(self.definers(module)))

    def _of_part(self, path: str, part: Part) -> Iterator[Use]:
        for name in part.imports:
            yield from self._imported(path, name, LOADED)
        if part.role == "import":
            return
        for name in (*part.borrows, *(text for text in part.strings if "." in text.lstrip("."))):
            yield from self._imported(path, name, WHOLE)
        if part.role != "summary":
            definers = self.definers(path)
            yield from ((path, name) for name in part.uses if STAR in definers or name.partition(".")[0] in definers)
        yield from ((module, WHOLE) for name in torch_ops_of(part) for module in self.registrars.get(name, ()))
        yield from ((file, WHOLE) for name in part.files for file in self.graph.resolve(path, ref.NAMED + name))

    def _imported(self, source: str, name: str, of_module: str) -> list[Use]:
        """List the uses of other modules that a dotted name makes. `of_module` is its use of one at which it ends."""
        if name[:1] != "." and name.partition(".")[0] not in self._top_names:  # as most are a library's
            return []
        folder = source.rpartition("/")[0]
        uses = self._uses_of_name(folder, source.endswith("__init__.py"), name, of_module)
        return [use for use in uses if use[0] != source]

    def _uses_from(self, folder: str, is_package: bool, name: str, of_module: str) -> list[Use]:
        uses: list[Use] = []
        for path, rest in self._along(folder, name):
            # A module's name means something else in its package after `from .relu import relu`.
            home, _, own_name = path.removesuffix(".py").rpartition("/")
            may_be_hidden = not rest and of_module == WHOLE and not (is_package and home == folder)
            is_hidden = may_be_hidden and own_name in self.definers(join(home, "__init__.py"))
            uses.append((path, ".".join(rest.split(".")[:_MAX_WORDS]) or (LOADED if is_hidden else of_module)))
        return uses

    def _along(self, folder: str, name: str) -> list[tuple[str, str]]:
        """List the modules that a dotted name in a folder passes through, each with the rest of the name."""
        words = name.lstrip(".").split(".")
        level = len(name) - len(name.lstrip("."))
        prefix = ref.BESIDE + "../" * (level - 1) if level else ref.IMPORTED
        steps = [(f"{prefix}__init__.py", ".".join(words))] if level else []
        for count, word in enumerate(filter(None, words), 1):
            rest = ".".join(words[count:])
            steps.append((f"{prefix}{word}.py", rest))
            if word not in self._folder_names:
                break
            prefix += f"{word}/"
            steps.append((f"{prefix}__init__.py", rest))
        return [(path, rest) for reference, rest in steps for path in self.graph.resolve(join(folder, "*"), reference)]


def _is_name(use: Use) -> bool:
    return isinstance(use[1], str) and use[1] not in (LOADED, WHOLE)
