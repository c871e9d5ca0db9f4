"""Reads the outline of a Python module: its top-level statements, with the names that each defines and uses.

A name is written with its dots, as in `torch.ops.npu.rope`. An import is the name that it leads to, with one more dot
in front for each level of a relative import.
"""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

TORCH_OPS = "torch.ops."
STAR = "*"  # what `from module import *` defines
AUTOMATIC = "(automatic)"  # what a hook or a fixture that no test must ask for defines, beside its own name

_NAME = re.compile(r"\.*[^\W\d]\w*(?:\.\w+)*")
_WORD = re.compile(r"[\w./+-]{1,255}")
_IMPORTERS = ("import_module", "importorskip", "__import__")
_BLOCKS = (ast.If, ast.Try, ast.With, ast.ExceptHandler)
_REGISTRATION = re.compile(
    rb"""(?:\bop_name\s*=\s*|\b(?:custom_op|triton_op|define|impl)\(\s*(?:\w+\s*,\s*)?)["'](?:\w+::)?(\w+)"""
)


class Part(NamedTuple):
    """Describes one top-level statement."""

    role: Literal["import", "definition", "statement"]  # a definition's body runs only when it is called
    defines: Sequence[str]
    uses: Sequence[str] = ()  # names of its own module
    imports: Sequence[str] = ()  # what it loads
    borrows: Sequence[str] = ()  # what it uses of that; for an import, what the name that it defines stands for
    strings: Sequence[str] = ()  # those that could be names
    files: Sequence[str] = ()  # the strings that could be paths
    arguments: Sequence[str] = ()  # of its functions, which may be fixtures


def scan_outline(source: bytes) -> list[str]:
    """Return a line of JSON for each part. There is none if the module cannot be parsed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return []
    aliases = {
        target.id: name
        for node in (ast.walk(module) if TORCH_OPS.encode() in source else ())
        if isinstance(node, ast.Assign) and (name := _dotted(node.value)).startswith(TORCH_OPS)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    return [json.dumps(part) for part in (Part("statement", ()), *_parts(module.body, aliases))]


def scan_registered(source: bytes) -> list[str]:
    """Return the names under `torch.ops` that a Python module may register."""
    return sorted({name.decode() for name in _REGISTRATION.findall(source)})


def _parts(nodes: Sequence[ast.AST], aliases: Mapping[str, str]) -> Iterator[Part]:
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (Part("import", [name], (), [loads], [means]) for name, loads, means in _bindings(node))
        elif isinstance(node, ast.If) and _dotted(node.test).endswith("TYPE_CHECKING"):
            yield from _parts(node.orelse, aliases)
        elif isinstance(node, _BLOCKS):
            yield from _parts(list(ast.iter_child_nodes(node)), aliases)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            options = {word.arg for call in node.decorator_list if isinstance(call, ast.Call) for word in call.keywords}
            automatic = node.name.startswith("pytest_") or not options.isdisjoint(("autouse", "name"))
            yield _part("definition", [node.name, AUTOMATIC] if automatic else [node.name], node, aliases)
        else:
            stored = [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
            yield _part("statement", stored, node, aliases)


def _part(
    role: Literal["definition", "statement"], defines: Sequence[str], top: ast.AST, aliases: Mapping[str, str]
) -> Part:
    names: set[str] = set()
    strings: set[str] = set()
    bindings: list[tuple[str, str, str]] = []
    whole_modules: set[str] = set()
    arguments: set[str] = set()
    waiting = [top]
    while waiting:
        node = waiting.pop()
        if name := _dotted(node):
            head, dot, rest = name.partition(".")
            names.update((name, aliases.get(head, head) + dot + rest))
            continue
        waiting += ast.iter_child_nodes(node)
        if isinstance(node, ast.Import | ast.ImportFrom):
            bindings += _bindings(node)
        elif isinstance(node, ast.arg):
            arguments.add(node.arg)
        elif isinstance(node, ast.Call) and _dotted(node.func).endswith(_IMPORTERS):
            whole_modules.update(filter(None, map(_text, node.args[:1])))
        elif text := _text(node):
            strings.add(text)
    if "pytest_plugins" in defines:
        whole_modules, defines = whole_modules | strings, [*defines, AUTOMATIC]
    borrows = {
        f"{means}.{name}" if bound == STAR else means + name.removeprefix(bound)
        for bound, _, means in bindings
        for name in names
        if bound in (STAR, name.partition(".")[0])
    }
    imports = {loads for _, loads, _ in bindings}
    files = {text.lstrip("/") for text in strings if "." in text or "/" in text}
    words = filter(_NAME.fullmatch, strings)
    return Part(role, defines, *map(sorted, (names, imports, borrows | whole_modules, words, files, arguments)))


def _bindings(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str, str]]:
    """Yield each name that an import defines, with what the import loads and what the name stands for."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name, alias.name if alias.asname else top
        else:
            last = "" if alias.name == STAR else alias.name
            name = "." * node.level + ".".join(filter(None, (node.module, last)))
            yield alias.asname or alias.name, name, name


def _dotted(node: ast.AST) -> str:
    """Return the name that an expression such as `a.b.c` or `getattr(a.b, "c")` spells, or ""."""
    attributes = []
    while not isinstance(node, ast.Name):
        match node:
            case ast.Attribute(value=node, attr=attribute):
                attributes.append(attribute)
            case ast.Call(func=ast.Name(id="getattr"), args=[node, ast.Constant(value=str(attribute))]):
                attributes.append(attribute)
            case _:
                return ""
    return ".".join([node.id, *reversed(attributes)])


def _text(node: ast.AST) -> str:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str) and _WORD.fullmatch(node.value)
    return is_text[0] if is_text else ""
