"""Finds which ops of a shared build link to each other: one defines a C or C++ name, and the other uses it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import or_

from npuci.kinds.base import Op, Sources
from npuci.plan.calls import code_built_together
from npuci.plan.symbols import Symbol, SymbolSort, scan_symbols
from npuci.repo.graph import Graph, Layout
from npuci.repo.patterns import holder_of
from npuci.repo.references import HEADER_SUFFIXES
from npuci.repo.walks import closure, marked, spread

Definition = tuple[str, Symbol]  # with its file
Unit = tuple[str, ...]  # files that are linked as one
Masks = dict[str, int]  # for each file or word, some units: one bit for each


def with_linked_ops(ops: Sequence[Op], sources: Sources, include_dirs: tuple[str, ...] | None) -> Sequence[Op]:
    """Returns the ops, each with the sources of those that it links to among its `needs`."""
    if not any(op.builder.build.shared for op in ops):
        return ops
    used = _Linker(ops, sources, include_dirs).used_by_ops()
    places = {op.name: op.sources for op in ops}

    def extended(op: Op) -> Op:
        needed = (place for name in sorted(used[op.name]) for place in places[name])
        return replace(op, needs=tuple(dict.fromkeys((*op.needs, *needed))))

    return [extended(op) if op.builder.build.shared else op for op in ops]


def scan_looked_up(source: bytes) -> list[str]:
    """Gives the names that a Python file may look up in a library: its attributes, and its strings of one word."""
    return sorted({name.decode() for name in re.findall(rb"""[."'](\w+)""", source)})


class _Linker:
    """Follows names from their uses to their definitions, through shared code and other ops.

    Most files include the same headers. So all units go through them together, each as one bit of a mask.
    """

    def __init__(self, ops: Sequence[Op], sources: Sources, include_dirs: tuple[str, ...] | None) -> None:
        self._ops = ops
        self._sources = sources
        self._owner = partial(holder_of, {path: op.name for op in ops for path in op.sources})
        self._graph = Graph(
            sources.tree, Layout(self._owner, sources.arch_of, sources.ignored, include_dirs), sources.scans
        )
        tests = set(sources.files(*(place for op in ops for place in op.tests)))
        scanned = sources.scan(code_built_together(ops, sources), scan_symbols)
        self._symbols = {file: [Symbol(*line.split("\t")) for line in lines] for file, lines in scanned.items()}
        self._named: dict[str, list[Definition]] = defaultdict(list)  # by bare name
        self._exported: dict[str, list[Definition]] = defaultdict(list)
        for file, symbols in self._symbols.items():
            may_export = file not in tests and not file.endswith(HEADER_SUFFIXES)
            for symbol in symbols:
                self._named[symbol.bare_name].append((file, symbol))
                if may_export and symbol.sort not in (SymbolSort.DEFINES, SymbolSort.DECLARES):
                    self._exported[symbol.bare_name].append((file, symbol))
        self._files_of = {op.name: self._code_in(*op.sources) for op in ops}

    def used_by_ops(self) -> dict[str, set[str]]:
        """Returns for each op the other ops whose code its sources or tests may reach."""
        starts = {op.name: self._code_in(*op.sources, *op.tests) for op in self._ops}
        exporting = {file for definitions in self._exported.values() for file, _ in definitions}
        units = list({*starts.values(), *map(self._unit, exporting)})
        linked: dict[Unit, set[Unit]] = {unit: set() for unit in units}
        for target, users in self._link(units).items():
            for unit in marked(units, users):
                linked[unit].add(target)
        used = {}
        for op in self._ops:
            reached = closure({*linked[starts[op.name]], *self._looked_up_by(op)}, linked.__getitem__)
            used[op.name] = {owner for unit in reached if (owner := self._owner(unit[0]))} - {op.name}
        return used

    def _code_in(self, *places: str) -> Unit:
        return tuple(filter(self._symbols.__contains__, self._sources.files(*places)))

    def _unit(self, file: str) -> Unit:
        """Returns the files that count as used together with this one: those of its op, or else itself."""
        return self._files_of.get(self._owner(file) or "", (file,))

    def _looked_up_by(self, op: Op) -> set[Unit]:
        """Returns what the op's Python may find in a library."""
        python = [file for file in self._sources.files(*op.sources, *op.tests) if file.endswith(".py")]
        names = {name for found in self._sources.scan(python, scan_looked_up).values() for name in found}
        return {self._unit(f) for name in names for f, symbol in self._exported.get(name, ()) if _is_plain(f, symbol)}

    def _link(self, units: Sequence[Unit]) -> dict[Unit, int]:
        """Finds for each unit those that use what it defines, themselves or through the headers that they include."""
        own: Masks = defaultdict(int)
        for number, unit in enumerate(units):
            for file in unit:
                own[file] |= 1 << number
        self._graph.closure(own)  # which scans many files at once
        seeing = defaultdict(int, spread(own, self._graph.uses))
        in_c = reduce(or_, (mask for file, mask in own.items() if file.endswith(".c")), 0)  # it needs no declaration
        users: dict[Unit, int] = defaultdict(int)
        for word, using in self._words_used(own, seeing).items():
            if word.lstrip('"') in self._exported:
                for file, mask in self._meanings(word, own, seeing, -1 if word[0] == '"' else in_c):
                    users[self._unit(file)] |= mask & using
        return users

    def _words_used(self, own: Masks, seeing: Masks) -> Masks:
        """Returns the units that use each word, also through the definitions that they see."""
        using: Masks = defaultdict(int)
        for file, mask in own.items():
            for word in {word for symbol in self._symbols[file] for word in symbol.uses.split()}:
                using[word] |= mask
        waiting = dict(using)
        while waiting:
            reached: Masks = defaultdict(int)
            for word, mask in waiting.items():
                for file, symbol in self._named.get(word, ()):
                    for used in symbol.uses.split() if (seen := mask & seeing[file]) else ():
                        reached[used] |= seen
            waiting = {word: new for word, mask in reached.items() if (new := mask & ~using[word])}
            for word, mask in waiting.items():
                using[word] |= mask
        return using

    def _meanings(self, word: str, own: Masks, seeing: Masks, by_plain_name: int) -> Iterator[tuple[str, int]]:
        """Gives each file that exports the word, with the units for which it may mean that file's definition."""
        seen: Masks = defaultdict(int)  # by full name, as are those that define it themselves
        defining: Masks = defaultdict(int)
        more_than_declared = 0
        for file, symbol in self._named[word.lstrip('"')]:
            if word[0] != '"':
                seen[symbol.name] |= seeing[file]
                more_than_declared |= seeing[file] if symbol.sort != SymbolSort.DECLARES else 0
            if symbol.sort not in (SymbolSort.DECLARES, SymbolSort.MAY_EXPORT):
                defining[symbol.name] |= own.get(file, 0)
        definitions = self._exported[word.lstrip('"')]
        sure = [(file, symbol) for file, symbol in definitions if symbol.sort != SymbolSort.MAY_EXPORT]
        for file, symbol in sure:
            calling = seen[symbol.name] | (by_plain_name if _is_plain(file, symbol) else 0)
            yield file, calling & ~defining[symbol.name]
        if not sure:
            declaring = reduce(or_, (mask & ~defining[name] for name, mask in seen.items()), 0)
            yield from ((file, declaring & ~more_than_declared) for file, _ in definitions)


def _is_plain(file: str, symbol: Symbol) -> bool:
    return symbol.sort == SymbolSort.EXPORTS_PLAIN or (symbol.sort == SymbolSort.EXPORTS and file.endswith(".c"))
