"""Finds what each of many groups of files uses, such as the files of each job, in one walk through the code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from posixpath import dirname
from typing import Generic, TypeVar

from npuci.repo.finders import finders_of
from npuci.repo.modules import LOADED, WHOLE, Modules, Use
from npuci.repo.naming import TEST_FOLDERS, is_test
from npuci.repo.outline import AUTOMATIC, Part, torch_ops_of
from npuci.repo.registries import entries_of, scan_open_words
from npuci.repo.walks import closure, joined, marked, spread

Group = TypeVar("Group")
Rule = Callable[[str], bool]  # of a path


class CodeInUse(Generic[Group]):
    """Follows all that the files of each group use, however indirectly.

    Loading a module counts as a use of all that it imports at its top, and of what its statements name. Of a module
    for which `by_name` holds, only what is asked for by name counts. A use for which `stop` holds is followed only
    by a group whose own file it is of. `broadly`, any use of an op's module is one of all of it, which is far
    quicker to follow. With `through_torch`, `torch.abs(x)` is a use of what the repo puts in its place.

    A set of groups is kept as a number with a bit for each, since there may be thousands of them.
    """

    def __init__(
        self,
        modules: Modules,
        groups: Mapping[Group, Iterable[str]],
        by_name: Rule,
        stop: Callable[[Use], bool] = lambda _: False,
        *,
        broadly: bool = True,
        through_torch: bool = False,
    ) -> None:
        self._modules = modules
        self._groups = list(groups)
        self._by_name = by_name
        self._fixtures = cache(self._fixtures_in)
        self._readers = cache(self._readers_of)

        @cache
        def is_taken_whole(path: str) -> bool:
            return broadly and not path.endswith("__init__.py") and bool(modules.graph.layout.owner(path))

        def after(use: Use) -> Collection[Use]:
            path, what = use
            if isinstance(what, str):
                return [(path, WHOLE)] if what != WHOLE and is_taken_whole(path) else modules.after(use)
            return (*modules.after(use), *modules.overrides_called(use)) if through_torch else modules.after(use)

        def unless_stopped(use: Use) -> Collection[Use]:
            return () if stop(use) or (use[1] == LOADED and by_name(use[0])) else after(use)

        marks: dict[Use, int] = defaultdict(int)
        for bit, roots in enumerate(groups.values()):
            mark = 1 << bit
            for use in self._of_roots(list(roots)):
                for found in (use, *after(use)) if stop(use) and use[1] != LOADED else (use,):
                    marks[found] = joined(marks[found], mark)
        self._marks = spread(marks, unless_stopped)

    def using(self, *paths: str) -> list[Group]:
        """List the groups that use anything of one of the files."""
        return self._in(_union(self._by_file.get(path, 0) for path in paths))

    def running(self, path: str, name: str) -> list[Group]:
        """List the groups that may run a module's code: by using it, by its `name` in a string, or from a registry."""
        return self._in(self._by_file.get(path, 0) | self._by_string.get(name, 0) | self._through_registry(path))

    def calling(self, path: str, name: str) -> list[Group]:
        """List the groups that are `running` a module, less those that only have its name in shared code.

        A string there counts only for a group that also uses code which can find a module by its name.
        """
        graph = self._modules.graph
        naming = ((file, mark) for file, part, mark in self._parts if name in part.strings)
        of_tests = {dirname(file) for file in self._by_file if is_test(file) or file.endswith("conftest.py")}
        sure = self._by_file.get(path, 0) | self._through_registry(path)
        for file, mark in naming:
            if (
                graph.layout.owner(file)
                or dirname(file) in of_tests
                or not set(TEST_FOLDERS).isdisjoint(file.split("/"))
            ):
                sure |= mark
        if unsure := self._by_string.get(name, 0) & ~sure:
            sure |= unsure & _union(self._by_file[file] for file in finders_of(path, self._by_file, graph))
        return self._in(sure)

    def files(self) -> Collection[str]:
        """Return the files of which any group uses anything."""
        return self._by_file.keys()

    def calls(self, bound: Collection[str]) -> Iterator[tuple[str, list[Group]]]:
        """Yield each name that is called under `torch.ops`, or is one of pybind's `bound` names, with its callers."""
        marks: dict[str, int] = defaultdict(int)
        for path, part, mark in self._parts:
            for name in (*torch_ops_of(part), *(self._modules.bound_names(path, part, bound) if bound else ())):
                marks[name] |= mark
        return ((name, self._in(mark)) for name, mark in marks.items())

    def _through_registry(self, path: str) -> int:
        """Mark the groups that ask a registry for one of the module's keys, or for a key that cannot be read."""
        graph = self._modules.graph
        entries = entries_of(graph.tree, graph.scans, path)
        mark = _union(self._by_string.get(key, 0) for key in entries.keys)
        for table, accessors in self._modules.registries(path, entries.registrars):
            asking = _union(self._by_string.get(key, 0) for key in entries.possible_keys)
            asking |= self._readers(table[0], frozenset(accessors), entries.computes_keys)
            mark |= asking & (self._marks.get(table, 0) | self._marks.get((table[0], WHOLE), 0))
        return mark

    def _readers_of(self, home: str, accessors: frozenset[str], with_fixed_keys: bool) -> int:
        """Mark the groups that name one of a registry's accessors outside its home, as a rule only with an open key."""
        graph, mark = self._modules.graph, 0
        for file, part, readers in self._parts:
            named = accessors.intersection(".".join((*part.uses, *part.borrows)).split("."))
            if named and file != home and part.role != "import":
                is_open = not named.isdisjoint(graph.scans.scan(graph.tree, [file], scan_open_words)[file])
                mark |= readers if is_open or with_fixed_keys else 0
        return mark

    def _in(self, mark: int) -> list[Group]:
        return marked(self._groups, mark)

    @cached_property
    def _by_file(self) -> Mapping[str, int]:
        marks: dict[str, int] = defaultdict(int)
        for (path, _), mark in self._marks.items():
            marks[path] = joined(marks[path], mark)
        return marks

    @cached_property
    def _by_string(self) -> Mapping[str, int]:
        marks: dict[str, int] = defaultdict(int)
        for _, part, mark in self._parts:
            for text in part.strings:
                marks[text] = joined(marks[text], mark)
        return marks

    @cached_property
    def _parts(self) -> list[tuple[str, Part, int]]:
        part = self._modules.part
        return [(path, part(path, what), mark) for (path, what), mark in self._marks.items() if isinstance(what, int)]

    def _of_roots(self, roots: Sequence[str]) -> Iterator[Use]:
        """Yield a group's own uses. A file is used whole, except those of pytest's that count by name."""
        ambient = [path for path in roots if path.endswith(("conftest.py", "__init__.py")) and self._by_name(path)]
        whole = [path for path in roots if path not in ambient]
        yield from ((path, WHOLE) for path in whole)
        yield from ((path, number) for path in whole for number in self._modules.numbers_of_whole(path))
        yield from ((path, LOADED) for path in ambient)
        conftests = [path for path in ambient if path.endswith("conftest.py")]
        asked = self._fixtures_asked_for(whole, conftests) if conftests else set()
        yield from ((path, name) for path in conftests for name in asked & self._modules.definers(path).keys())

    def _fixtures_in(self, conftests: tuple[str, ...]) -> Mapping[str, list[Part]]:
        fixtures: dict[str, list[Part]] = defaultdict(list)
        for path in conftests:
            for name, numbers in self._modules.definers(path).items():
                parts = (self._modules.part(path, number) for number in numbers)
                fixtures[name] += [part for part in parts if name not in part.borrows]  # a module is no fixture
        return fixtures

    def _fixtures_asked_for(self, tests: Collection[str], conftests: Collection[str]) -> set[str]:
        """Collect the arguments and strings of the tests, and in turn of the fixtures that those name."""
        modules, fixtures = self._modules, self._fixtures(tuple(conftests))

        def asked_by(parts: Iterable[Part]) -> list[str]:
            return [name for part in parts for name in (*part.arguments, *part.strings) if fixtures.get(name)]

        asked = asked_by(modules.part(path, number) for path in tests for number in modules.numbers_of_whole(path))
        return closure([AUTOMATIC, *asked], lambda name: asked_by(fixtures.get(name, ())))


def _union(marks: Iterable[int]) -> int:
    union = 0
    for mark in marks:
        union |= mark
    return union
