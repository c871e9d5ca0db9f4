"""Follows what Python code uses, name by name. That is less than all that it imports, which `Graph` gives.

A package's `__init__.py` often imports every op, so by imports alone each test would depend on them all.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property

from npuci.repo import references as ref
from npuci.repo.graph import Graph
from npuci.repo.outline import AUTOMATIC, STAR, TORCH_OPS, Part, scan_outline, scan_registered
from npuci.repo.patterns import join
from npuci.repo.walks import closure

LOADED = "(loaded)"  # what runs when a module is imported
WHOLE = "(whole)"
_MAX_WORDS = 6  # of a name. Modules that import each other could otherwise lengthen one without end

Rule = Callable[[str], bool]  # of a path
Use = tuple[str, str | int]  # a file, and of it: LOADED, WHOLE, a dotted name, or the number of a part


class Modules:
    """Reads the Python modules of one tree as they are asked about, and says which uses each use leads to."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.parts = cache(self._parts)
        self.definers = cache(self._definers)
        self.after: Callable[[Use], frozenset[Use]] = cache(lambda use: frozenset(self._after(*use)))
        self._folder_names = {folder.rpartition("/")[2] for folder in graph.tree.folders}
        self._along = cache(self._modules_along)

    def loaded_by(self, paths: Iterable[str]) -> set[str]:
        """Return these modules, and those that importing them imports before any function is called."""
        return closure(paths, self._imported_at_once)

    def _imported_at_once(self, path: str) -> Iterator[str]:
        names = (part.imports[0] for part in self.parts(path) if part.role == "import")
        return (module for name in names for module, _ in self._along(path, name))

    def _parts(self, path: str) -> Sequence[Part]:
        """Return the module's outline. Empty for another kind of file, and for one that cannot be parsed."""
        if not path.endswith(".py"):
            return ()
        lines = self.graph.scans.scan(self.graph.tree, [path], scan_outline).get(path, ())
        return [Part(*json.loads(line)) for line in lines]

    def _definers(self, path: str) -> dict[str, list[int]]:
        """Map each name to the numbers of the module's parts that define it."""
        numbers = defaultdict(list)
        for number, part in enumerate(self.parts(path)):
            for name in part.defines:
                numbers[name].append(number)
        return dict(numbers)

    def _after(self, path: str, what: str | int) -> Iterator[Use]:
        parts = self.parts(path)
        yield path, LOADED
        if not parts:
            yield from ((used, WHOLE) for used in self.graph.uses(path))
        elif isinstance(what, int):
            yield from self._of_part(path, parts[what])
        elif what == LOADED:
            yield from ((path, number) for number, part in enumerate(parts) if part.role != "definition")
        elif what == WHOLE:
            for number, part in enumerate(parts):
                yield path, number
                if part.role == "import" and path.endswith("__init__.py"):
                    yield from self._imported(path, part.borrows[0], WHOLE)
        else:
            yield from self._of_name(path, what)

    def _of_name(self, path: str, name: str) -> Iterator[Use]:
        """Yield what defines the name's first word in the module."""
        parts, definers = self.parts(path), self.definers(path)
        head = name.partition(".")[0]
        for number in definers.get(head, ()):
            yield path, number
            if parts[number].role == "import":
                yield from self._imported(path, parts[number].borrows[0] + name.removeprefix(head), WHOLE)
            elif path.endswith("__init__.py"):
                # A statement that defines nothing may change what a name holds, as `register("relu", relu)` does.
                yield from ((path, n) for n, part in enumerate(parts) if part.role == "statement" and not part.defines)
        if head not in definers:
            yield from ((path, number) for number in definers.get("__getattr__", ()))
            for number in definers.get(STAR, ()):
                modules = (module for module, rest in self._along(path, parts[number].borrows[0]) if not rest)
                yield from ((module, name) for module in modules if self.definers(module).keys() & {head, STAR})

    def _of_part(self, path: str, part: Part) -> Iterator[Use]:
        for name in part.imports:
            yield from self._imported(path, name, LOADED)
        if part.role == "import":
            return
        for name in (*part.borrows, *(text for text in part.strings if "." in text.lstrip("."))):
            yield from self._imported(path, name, WHOLE)
        definers = self.definers(path)
        yield from ((path, name) for name in part.uses if STAR in definers or name.partition(".")[0] in definers)
        yield from ((module, WHOLE) for name in torch_ops_of(part) for module in self.registrars.get(name, ()))
        yield from ((file, WHOLE) for name in part.files for file in self.graph.resolve(path, ref.NAMED + name))

    def _imported(self, source: str, name: str, of_module: str) -> Iterator[Use]:
        """Return the uses of other modules that a dotted name makes. `of_module` is its use of one at which it ends."""
        for path, rest in self._along(source, name):
            if path != source and rest:
                yield path, ".".join(rest.split(".")[:_MAX_WORDS])
            elif path != source:
                yield path, LOADED if self._is_shadowed(path, source) else of_module

    def _is_shadowed(self, path: str, source: str) -> bool:
        """Tell whether the module's name means something else in its package, as after `from .relu import relu`."""
        folder, _, name = path.removesuffix(".py").rpartition("/")
        package = join(folder, "__init__.py")
        return package != source and name in self.definers(package)

    def _modules_along(self, source: str, name: str) -> list[tuple[str, str]]:
        """List the modules that a dotted name in `source` passes through, each with the rest of the name."""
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
        return [(path, rest) for reference, rest in steps for path in self.graph.resolve(source, reference)]

    @cached_property
    def registrars(self) -> dict[str, list[str]]:
        """Map each name under `torch.ops` to the modules that register it."""
        graph, found = self.graph, defaultdict(list)
        python = [path for path in graph.tree.paths if path.endswith(".py") and not graph.layout.ignored(path)]
        for path, names in graph.scans.scan(graph.tree, python, scan_registered).items():
            for name in () if ref.is_test_file(path) else names:
                found[name].append(path)
        return dict(found)


class CodeInUse:
    """Finds all that some files use, however indirectly.

    Loading a module counts as a use of all that it imports at its top, and of what its statements name. Of a module
    for which `by_name` holds, only what is asked for by name counts. A file for which `stop` holds is not looked into.
    """

    def __init__(self, modules: Modules, roots: Iterable[str], by_name: Rule, stop: Rule = lambda _: False) -> None:
        self._modules = modules
        self._uses = closure(
            self._of_roots(list(roots), by_name),
            lambda use: () if stop(use[0]) or (use[1] == LOADED and by_name(use[0])) else modules.after(use),
        )

    @cached_property
    def files(self) -> set[str]:
        """Return the files of which anything is used."""
        return {path for path, _ in self._uses}

    @cached_property
    def torch_ops(self) -> set[str]:
        """Return the names that the code calls under `torch.ops.<namespace>`."""
        return {name for part in self._parts() for name in torch_ops_of(part)}

    @cached_property
    def strings(self) -> set[str]:
        """Return the code's strings that could be names."""
        return {text for part in self._parts() for text in part.strings}

    def _parts(self) -> Iterator[Part]:
        return (self._modules.parts(path)[what] for path, what in self._uses if isinstance(what, int))

    def _of_roots(self, roots: Sequence[str], by_name: Rule) -> Iterator[Use]:
        """A root is used whole, except those files of pytest's that count by name."""
        ambient = [path for path in roots if path.endswith(("conftest.py", "__init__.py")) and by_name(path)]
        whole = [path for path in roots if path not in ambient]
        yield from ((path, WHOLE) for path in whole)
        yield from ((path, LOADED) for path in ambient)
        conftests = [path for path in ambient if path.endswith("conftest.py")]
        asked = self._fixtures_asked_for(whole, conftests) if conftests else set()
        yield from ((path, name) for path in conftests for name in asked & self._modules.definers(path).keys())

    def _fixtures_asked_for(self, tests: Collection[str], conftests: Collection[str]) -> set[str]:
        """Return the arguments and strings of the tests, and in turn of the fixtures that those name."""
        parts = self._modules.parts
        fixtures = [part for path in conftests for part in parts(path)]

        def asked_by(askers: Iterable[Part]) -> list[str]:
            return [name for part in askers for name in (*part.arguments, *part.strings)]

        asked = [AUTOMATIC, *asked_by(part for path in tests for part in parts(path))]
        return closure(asked, lambda name: asked_by(part for part in fixtures if name in part.defines))


def torch_ops_of(part: Part) -> Iterator[str]:
    """Return the last word of each `torch.ops.<namespace>.<name>` in the part."""
    for name in part.uses:
        if name.startswith(TORCH_OPS):
            yield from name.split(".")[3:4]
