"""Finds which ops of a shared build link to each other: one defines a C or C++ name, and the other uses it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from npuci.kinds.base import Op, Sources
from npuci.plan.calls import code_built_together
from npuci.plan.symbols import Symbol, SymbolSort, scan_symbols
from npuci.repo.graph import Graph, Layout
from npuci.repo.patterns import holder_of
from npuci.repo.references import HEADER_SUFFIXES
from npuci.repo.walks import closure

Definition = tuple[str, Symbol]  # with its file


def with_linked_ops(ops: Sequence[Op], sources: Sources, include_dirs: tuple[str, ...] | None) -> Sequence[Op]:
    """Returns the ops, each with the sources of those that it links to among its `needs`."""
    if not any(op.builder.build.shared for op in ops):
        return ops
    linker = _Linker(ops, sources, include_dirs)
    places = {op.name: op.sources for op in ops}

    def extended(op: Op) -> Op:
        needed = (place for name in sorted(linker.used_by(op)) for place in places[name])
        return replace(op, needs=tuple(dict.fromkeys((*op.needs, *needed))))

    return [extended(op) if op.builder.build.shared else op for op in ops]


def scan_looked_up(source: bytes) -> list[str]:
    """Gives the names that a Python file may look up in a library: its attributes, and its strings of one word."""
    return sorted({name.decode() for name in re.findall(rb"""[."'](\w+)""", source)})


class _Linker:
    """Follows names from their uses to their definitions, through shared code and other ops."""

    def __init__(self, ops: Sequence[Op], sources: Sources, include_dirs: tuple[str, ...] | None) -> None:
        self._sources = sources
        self._owner = partial(holder_of, {path: op.name for op in ops for path in op.sources})
        self._graph = Graph(
            sources.tree, Layout(self._owner, sources.arch_of, sources.ignored, include_dirs), sources.scans
        )
        tests = set(sources.files(*(place for op in ops for place in op.tests)))
        scanned = sources.scan(code_built_together(ops, sources), scan_symbols)
        self._symbols = {file: [Symbol(*line.split("\t")) for line in lines] for file, lines in scanned.items()}
        self._exported: dict[str, list[Definition]] = defaultdict(list)  # by bare name
        for file, symbols in self._symbols.items():
            for symbol in symbols if file not in tests and not file.endswith(HEADER_SUFFIXES) else ():
                if symbol.sort not in (SymbolSort.DEFINES, SymbolSort.DECLARES):
                    self._exported[symbol.bare_name].append((file, symbol))
        self._files_of = {op.name: tuple(filter(scanned.__contains__, sources.files(*op.sources))) for op in ops}
        self._linked_from = cache(lambda files: frozenset(self._link(files)))

    def used_by(self, op: Op) -> set[str]:
        """Returns the other ops whose code this one's sources or tests may reach."""
        own = self._sources.files(*op.sources, *op.tests)
        looked_up = self._sources.scan([file for file in own if file.endswith(".py")], scan_looked_up)
        names = {name for found in looked_up.values() for name in found}
        by_python = {file for name in names for file, symbol in self._exported.get(name, ()) if _is_plain(file, symbol)}
        start = {*self._linked_from(tuple(file for file in own if file in self._symbols)), *by_python}
        files = closure(start, lambda file: self._linked_from(self._unit(file)))
        return {owner for file in files if (owner := self._owner(file))} - {op.name}

    def _unit(self, file: str) -> tuple[str, ...]:
        """Returns the files that count as used together with this one: those of its op, or else itself."""
        return self._files_of.get(self._owner(file) or "", (file,))

    def _link(self, files: Sequence[str]) -> Iterator[str]:
        """Gives the other files that define what these use, themselves or through the headers that they include."""
        own = [(file, symbol) for file in files for symbol in self._symbols[file]]
        visible: dict[str, list[Symbol]] = defaultdict(list)
        for file in self._graph.closure(files):
            for symbol in self._symbols.get(file, ()):
                visible[symbol.bare_name].append(symbol)
        defined = {symbol.name for _, symbol in own if symbol.sort not in (SymbolSort.DECLARES, SymbolSort.MAY_EXPORT)}
        words = {word for _, symbol in own for word in symbol.uses.split()}
        is_c = any(file.endswith(".c") for file in files)  # which may call what nothing declares
        for word in closure(words, lambda word: (used for s in visible.get(word, ()) for used in s.uses.split())):
            declared = {symbol.name for symbol in visible.get(word, ())} - defined
            definitions = self._exported.get(word.lstrip('"'), [])
            sure = [(file, symbol) for file, symbol in definitions if symbol.sort != SymbolSort.MAY_EXPORT]
            for file, symbol in sure:
                by_name = (is_c or word[0] == '"') and _is_plain(file, symbol) and symbol.name not in defined
                if by_name or symbol.name in declared:
                    yield file
            if not sure and declared and all(symbol.sort == SymbolSort.DECLARES for symbol in visible[word]):
                yield from (file for file, _ in definitions)


def _is_plain(file: str, symbol: Symbol) -> bool:
    return symbol.sort == SymbolSort.EXPORTS_PLAIN or (symbol.sort == SymbolSort.EXPORTS and file.endswith(".c"))
