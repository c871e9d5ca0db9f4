"""Finds in the tests' Python code what a skip depends on. Nothing is run, so it errs towards finding too much."""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from npuci.repo.walks import closure

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class _Site:
    """Describes one call that may skip a test, such as `pytest.skip(...)` or `skipIf(...)`."""

    file: int
    reason: list[str]  # the fixed parts of its reason
    conditions: list[ast.AST]  # the call itself, and the tests of the statements that lead to it

    def may_say(self, message: str) -> bool:
        return all(part.strip() in message for part in self.reason)


class SkipConditions:
    """Holds the places in some Python files where tests are skipped, and the definitions of the names used there."""

    def __init__(self, sources: Iterable[bytes]) -> None:
        self._sites: list[_Site] = []
        self._own: dict[tuple[int, str], list[ast.AST]] = defaultdict(list)  # by file and name
        self._exported: dict[str, list[tuple[int, ast.AST]]] = defaultdict(list)  # at the top of any file
        for file, source in enumerate(sources):
            try:
                with warnings.catch_warnings(action="ignore"):
                    module = ast.parse(source)
                marks = {name: value for name, value in _definitions(ast.walk(module)) if _skips(value)}
                self._sites += _sites(file, module, [], marks)
            except (SyntaxError, ValueError, RecursionError):
                continue
            for name, value in _definitions(ast.walk(module)):
                self._own[file, name].append(value)
            for name, value in _definitions(module.body):
                self._exported[name].append((file, value))

    def behind(self, message: str) -> str | None:
        """Returns the code that decides a skip with this reason: its conditions, and all that those are made from.

        It returns None for a skip that has no condition, and nothing for one that is not in these files.
        """
        sites = [site for site in self._sites if site.may_say(message)]
        sites = [site for site in sites if site.reason] or sites
        roots = [(site.file, condition) for site in sites for condition in site.conditions]
        if any(site.reason for site in sites) and all(isinstance(node, ast.Constant) for _, node in roots):
            return None
        return "\n".join(ast.unparse(node) for _, node in closure(roots, self._made_from))

    def _made_from(self, code: tuple[int, ast.AST]) -> Iterator[tuple[int, ast.AST]]:
        file, node = code
        for name in filter(None, map(_name, ast.walk(node))):
            yield from [(file, value) for value in self._own.get((file, name), ())] or self._exported.get(name, [])


def _sites(file: int, node: ast.AST, conditions: list[ast.AST], marks: Mapping[str, ast.AST]) -> Iterator[_Site]:
    """Gives the sites below a node. `marks` are those that were made in one place, to be applied in another."""
    if _skips(call := marks.get(node.id, node) if isinstance(node, ast.Name) else node):
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        yield _Site(file, _fixed_text(arguments), [*arguments, *conditions])
    if isinstance(node, ast.If | ast.IfExp | ast.While):
        conditions = [*conditions, node.test]
    elif isinstance(node, ast.BoolOp):
        conditions = [*conditions, node]
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ExceptHandler) and isinstance(node, ast.Try):
            conditions = [*conditions, *node.body]
        yield from _sites(file, child, conditions, marks)
        if isinstance(child, ast.If) and isinstance(child.body[-1], ast.Return | ast.Continue):
            conditions = [*conditions, child.test]


def _skips(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and bool(re.search("(?i)skip|^xfail$", _name(node.func)))


def _definitions(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, ast.AST]]:
    for node in nodes:
        if isinstance(node, _Function) and not node.name.startswith("test"):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = (part for target in targets for part in getattr(target, "elts", [target]))
            yield from ((_name(part), node.value) for part in parts)


def _fixed_text(nodes: Sequence[ast.AST]) -> list[str]:
    parts = (part for node in nodes for part in (node.values if isinstance(node, ast.JoinedStr) else [node]))
    return [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
