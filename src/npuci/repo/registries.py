"""Reads how a Python module enters its functions in a registry, and how other code takes them out again.

A registry links two modules that never name each other: one says `@register("silu")`, and the other `OPS["silu"]`.
"""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npuci.repo.outline import DEFINITIONS, dotted, parse
from npuci.repo.scans import Scans
from npuci.repo.tree import Tree


class Entries(NamedTuple):
    """Describes what a module may register as it is loaded."""

    registrars: Sequence[str] = ()  # its decorators, and the names in statements that hand one of its functions over
    keys: Sequence[str] = ()  # the strings that those are called with first
    possible_keys: Sequence[str] = ()  # the other strings in reach of them, and the functions' own names
    computes_keys: bool = False


def scan_entries(source: bytes) -> list[str]:
    """Return the module's `Entries`, as a line of JSON."""
    module = parse(source) or ast.Module([], [])
    own = {node.name for node in module.body if isinstance(node, DEFINITIONS)}
    statements = [node for node in module.body if not isinstance(node, DEFINITIONS)]
    decorators = _decorators(module)
    handing = [node for node in statements if any(_may_be_entered(inner, own) for inner in ast.walk(node))]
    names = {dotted(node.func if isinstance(node, ast.Call) else node) for node in decorators}
    names.update(dotted(inner) for node in handing for inner in ast.walk(node))
    nodes = [inner for node in (*decorators, *handing) for inner in ast.walk(node)]
    in_reach = [inner for node in (*decorators, *statements) for inner in ast.walk(node)]
    entries = Entries(
        sorted(names - own - {""}),
        sorted(filter(None, map(_key, (*decorators, *(n for n in nodes if _hands_over(n, own)))))),
        sorted(own.union(filter(None, map(_string, in_reach)))),
        any(isinstance(node, ast.JoinedStr | ast.BinOp) for node in nodes),
    )
    return [json.dumps(entries)]


def entries_of(tree: Tree, scans: Scans, path: str) -> Entries:
    lines = scans.scan(tree, [path], scan_entries).get(path)
    return Entries(*json.loads(lines[0])) if lines else Entries()


def scan_open_words(source: bytes) -> list[str]:
    """List the words of the names that a module uses with no fixed key, as in `OPS[name]` or `OPS.values()`."""
    module = parse(source) or ast.Module([], [])
    closed = {node.func if isinstance(node, ast.Call) else node for node in _decorators(module)}
    return sorted(set(_open_words(module, closed)))


def _open_words(module: ast.Module, closed: set[ast.expr]) -> Iterator[str]:
    waiting: list[ast.AST] = [module]
    while waiting:
        node = waiting.pop()
        if name := dotted(node):
            yield from () if node in closed else name.split(".")
            continue
        if isinstance(node, ast.alias) and node.asname:
            yield node.name
        elif isinstance(node, ast.Call | ast.Subscript) and _key(node):
            closed.add(node.func if isinstance(node, ast.Call) else node.value)
        waiting += ast.iter_child_nodes(node)


def _may_be_entered(node: ast.AST, own: set[str]) -> bool:
    """Tell whether a node is a function of the module's own, or a store into a table, whatever that is given."""
    return dotted(node) in own or isinstance(node, ast.Lambda) or _hands_over(node, own)


def _hands_over(node: ast.AST, own: set[str]) -> bool:
    """Tell whether a node is `register("key", function)` with one of these functions, or stores into `table["key"]`."""
    if isinstance(node, ast.Subscript):
        return isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.Call) and any(dotted(argument) in own for argument in node.args)


def _decorators(module: ast.Module) -> list[ast.expr]:
    return [each for node in ast.walk(module) if isinstance(node, DEFINITIONS) for each in node.decorator_list]


def _key(node: ast.AST) -> str:
    """Return the string in `table["key"]` or `function("key")`, or ""."""
    if isinstance(node, ast.Subscript):
        return _string(node.slice)
    return _string(node.args[0]) if isinstance(node, ast.Call) and node.args else ""


def _string(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
