"""Reads the outline of a Python module: its top-level statements, with the names that each defines and uses.

A name is written with its dots, as in `torch.ops.npu.rope`. An import is the name that it leads to, with one more dot
in front for each level of a relative import.
"""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

TORCH_OPS = "torch.ops."
STAR = "*"  # what `from module import *` defines
AUTOMATIC = "(automatic)"  # what a hook or a fixture that no test must ask for defines, beside its own name
OVERRIDE = "(torch)"  # in front of the name of one of torch's own ops, for the entry that replaces it
OVERRIDES_TORCH = rb"""Library\(\s*["']aten["']"""
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

_NAME = re.compile(r"\.*[^\W\d]\w*(?:\.\w+)*")
_WORD = re.compile(r"[\w./+-]{1,255}")
_WITHOUT_TORCH = ("math", "cmath", "builtins", "os", "random", "numpy", "triton")
_IMPORTERS = ("import_module", "importorskip", "__import__")
_BLOCKS = (ast.If, ast.Try, ast.With, ast.ExceptHandler)
_REGISTRATION = re.compile(
    rb"""(?:\bop_name\s*=\s*|\b(?:custom_op|triton_op|define|impl)\(\s*(?:\w+\s*,\s*)?)["'](?:\w+::)?(\w+)"""
)
# The ops of torch that Python's own syntax calls on a tensor.
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub rsub",
    ast.Mult: "mul",
    ast.Div: "div true_divide reciprocal",
    ast.Pow: "pow",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.MatMult: "matmul mm bmm mv dot",
    ast.USub: "neg",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.BitAnd: "and bitwise_and",
    ast.BitOr: "or bitwise_or",
    ast.BitXor: "xor bitwise_xor",
    ast.Invert: "bitwise_not",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.Subscript: "index index_put copy",
}

Role = Literal["import", "statement", "constant", "function", "class", "summary"]


class Part(NamedTuple):
    """Describes one top-level statement, or as a summary all of them together."""

    role: Role  # the body of a function or a class runs only when it is called
    defines: Sequence[str]
    uses: Sequence[str] = ()  # names of its own module
    imports: Sequence[str] = ()  # what it loads
    borrows: Sequence[str] = ()  # what it uses of that; for an import, what the name that it defines stands for
    strings: Sequence[str] = ()  # those that could be names
    files: Sequence[str] = ()  # the strings that could be paths
    arguments: Sequence[str] = ()  # of its functions, which may be fixtures
    methods: str = ""  # the words that could name one of torch's own ops, with spaces between them


def parse(source: bytes) -> ast.Module | None:
    """Parse a module, or return None if this Python cannot."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def scan_outline(source: bytes) -> list[str]:
    """Return a line of JSON for the summary and for each part. There is none if the module cannot be parsed."""
    if not (module := parse(source)):
        return []
    aliases = {
        target.id: name
        for node in (ast.walk(module) if TORCH_OPS.encode() in source else ())
        if isinstance(node, ast.Assign) and (name := dotted(node.value)).startswith(TORCH_OPS)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    overrides = list(_take_overrides(module)) if re.search(OVERRIDES_TORCH, source) else []
    parts = [*_parts(module.body, aliases, _not_of_torch(module)), *overrides]
    return [json.dumps(part, separators=(",", ":")) for part in (_summary(parts), *parts)]


def scan_registered(source: bytes) -> list[str]:
    """List the names under `torch.ops` that a Python module may register."""
    return sorted({name.decode() for name in _REGISTRATION.findall(source)})


def torch_ops_of(part: Part) -> list[str]:
    """List the last word of each `torch.ops.<namespace>.<name>` in the part."""
    return [word for name in part.uses if name.startswith(TORCH_OPS) for word in name.split(".")[3:4]]


def _summary(parts: Sequence[Part]) -> Part:
    """Merge the parts, keeping only what leads out of the module. Most modules are read no further than this."""
    others = [part for part in parts if part.role != "import"]
    names = {name for part in others for name in part.uses}
    bindings = [(part.defines[0], part.borrows[0]) for part in parts if part.role == "import"]
    return Part(
        "summary",
        [STAR] if any(bound == STAR for bound, _ in bindings) else [],
        sorted(name for name in names if name.startswith(TORCH_OPS)),
        sorted({name for part in parts for name in part.imports}),
        sorted(_borrowed(names, bindings).union(*(part.borrows for part in others))),
        sorted({text for part in others for text in part.strings}),
        sorted({text for part in others for text in part.files}),
        sorted({name for part in others for name in part.arguments}),
        " ".join(sorted({word for part in others for word in part.methods.split()})),
    )


def _not_of_torch(module: ast.Module) -> set[str]:
    """Return the names that the module imports from libraries in which `sqrt`, say, is never torch's op."""
    imports = (node for node in module.body if isinstance(node, ast.Import))
    bindings = (binding for node in imports for binding in _bindings(node))
    return {name for name, loads, _ in bindings if loads.partition(".")[0] in _WITHOUT_TORCH}


def _take_overrides(module: ast.Module) -> Iterator[Part]:
    """Cut each `("abs", my_abs)` and `impl("abs", my_abs)` out of the module, and yield it as a part of its own.

    Whoever enables such a table would otherwise use every op in it, though torch runs only those that are called.
    """
    for node in ast.walk(module):
        is_impl = isinstance(node, ast.Call) and dotted(node.func).endswith(".impl")
        items = (
            node.elts if isinstance(node, ast.Tuple) else node.args if isinstance(node, ast.Call) and is_impl else []
        )
        if len(items) > 1 and (key := _text(items[0])) and (function := dotted(items[1])):
            yield Part("function", [OVERRIDE + key.partition(".")[0].strip("_")], [function])
            del items[:2]


def _parts(nodes: Sequence[ast.AST], aliases: Mapping[str, str], foreign: set[str]) -> Iterator[Part]:
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (Part("import", [name], (), [loads], [means]) for name, loads, means in _bindings(node))
        elif isinstance(node, ast.If) and dotted(node.test).endswith("TYPE_CHECKING"):
            yield from _parts(node.orelse, aliases, foreign)
        elif isinstance(node, _BLOCKS):
            yield from _parts(list(ast.iter_child_nodes(node)), aliases, foreign)
        elif isinstance(node, DEFINITIONS):
            options = {word.arg for call in node.decorator_list if isinstance(call, ast.Call) for word in call.keywords}
            automatic = node.name.startswith("pytest_") or not options.isdisjoint(("autouse", "name"))
            role: Role = "class" if isinstance(node, ast.ClassDef) else "function"
            part = _part(role, [node.name, AUTOMATIC] if automatic else [node.name], node, aliases, foreign)
            is_kernel = any(dotted(getattr(each, "func", each)).endswith("triton.jit") for each in node.decorator_list)
            yield part._replace(methods="") if is_kernel else part
        else:
            stored = [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
            is_constant = stored and isinstance(getattr(node, "value", None), ast.Constant)
            yield _part("constant" if is_constant else "statement", stored, node, aliases, foreign)


def _part(role: Role, defines: Sequence[str], top: ast.AST, aliases: Mapping[str, str], foreign: set[str]) -> Part:
    names: set[str] = set()
    strings: set[str] = set()
    bindings: list[tuple[str, str, str]] = []
    whole_modules: set[str] = set()
    arguments: set[str] = set()
    methods: set[str] = set()
    waiting = [top]
    while waiting:
        node = waiting.pop()
        if name := dotted(node):
            head, dot, rest = name.partition(".")
            names.update((name, aliases.get(head, head) + dot + rest))
            methods.update(() if head in foreign else rest.split("."))
            continue
        waiting += ast.iter_child_nodes(node)
        if isinstance(node, ast.Import | ast.ImportFrom):
            bindings += _bindings(node)
        elif isinstance(node, ast.arg):
            arguments.add(node.arg)
        elif isinstance(node, ast.Call) and dotted(node.func).endswith(_IMPORTERS):
            whole_modules.update(filter(None, map(_text, node.args[:1])))
        elif text := _text(node):
            strings.add(text)
        else:
            methods.add(node.attr if isinstance(node, ast.Attribute) else _OPERATORS.get(type(node), ""))
    if "pytest_plugins" in defines:
        whole_modules, defines = whole_modules | strings, [*defines, AUTOMATIC]
    borrows = _borrowed(names, [(bound, means) for bound, _, means in bindings]) | whole_modules
    imports = {loads for _, loads, _ in bindings}
    files = {text.lstrip("/") for text in strings if "." in text or "/" in text}
    words = filter(_NAME.fullmatch, strings)
    return Part(
        role,
        defines,
        sorted(names),
        sorted(imports),
        sorted(borrows),
        sorted(words),
        sorted(files),
        sorted(arguments),
        " ".join(sorted({word.strip("_") for word in methods} - {""})),
    )


def _borrowed(names: Iterable[str], bindings: Sequence[tuple[str, str]]) -> set[str]:
    """Say what the names stand for, given each name that an import defines and its meaning."""
    return {
        f"{means}.{name}" if bound == STAR else means + name.removeprefix(bound)
        for name, head in ((name, name.partition(".")[0]) for name in names)
        for bound, means in bindings
        if bound in (STAR, head)
    }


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


def dotted(node: ast.AST) -> str:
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
