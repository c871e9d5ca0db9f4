"""Works out which paths a script puts together, and which folders it lists, without running it.

Each finding is a pattern. It starts with HERE if it starts at the script's own file, with SOMEWHERE if its start is not
known, and otherwise at the repo's root, where commands run. The job's own op is OWN_OP, and what cannot
be worked out is `*`.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, product

from npuci.repo.searches import scan_script_searches

HERE, SOMEWHERE, OWN_OP = "@", "~/", "NPUCI_OP"
GIT = ".git/index"  # the pattern of a script that asks git about the files
_UNKNOWN = "\0"
_MOST_VALUES = 8  # of one expression
_READS_FILES = re.compile(
    rb"glob\b|listdir|scandir|iterdir|copytree|__file__|(?:walk|exists|is_?file|is_?dir|open|read_text|read_bytes)\("
)
_LISTS_BY_GIT = re.compile(rb"""ls-(?:files|tree)\b|git["', ]+(?:grep|archive)\b""")
_PLAIN = re.compile(r"[\w./+*?@\0 -]+")
_UNKNOWN_START = re.compile(r"^\0+(?:/\.\.?(?=/))*/?")
_MAY_BE_PATH = re.compile(r"(?=.*\w).*[./]")
_BARE = re.compile(r"[./*]*")
_FIELD = re.compile(r"\{[^{}]*\}|%\w")
_CHARACTER_CLASS = re.compile(r"\[[^\]]*\]")
_JOINS = ("join", "joinpath", "Path", "PurePath")
_KEEPS = ("str", "fspath", "abspath", "realpath", "normpath", "resolve", "absolute", "as_posix", "sorted", "list")
_LISTS = ("listdir", "scandir", "iterdir", "walk", "copytree")
_LOOKS_AT = ("isdir", "is_dir", "exists")


def scan_python_paths(source: bytes) -> list[str]:
    """Gives the patterns of the files that a Python script may look at."""
    return [*_through_git(source), *(_put_together(source) if _READS_FILES.search(source) else ())]


def _through_git(source: bytes) -> list[str]:
    """Gives every file if the script has git list or search them, and GIT if it needs a repository."""
    return [GIT, "**"] if _LISTS_BY_GIT.search(source) else [GIT] if b"--show-toplevel" in source else []


def _put_together(source: bytes) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _patterns(_Paths(ast.parse(source)).looked_at())
    except (SyntaxError, ValueError, RecursionError):
        return [f"{SOMEWHERE}*"] if re.search(rb"glob\b|listdir|scandir|iterdir|walk\(", source) else []


def scan_shell_paths(source: bytes) -> list[str]:
    """Gives the patterns of the files that a shell script may look at: its words with a folder or a wildcard."""
    words = scan_script_searches(re.sub(rb"\$\{?NPUCI_OP\b\}?", OWN_OP.encode(), source))
    places = (f"{word}{below}" for word in words if "/" in word for below in ("", "/**"))
    return [*_through_git(source), *places, *_anywhere(words)]


def _anywhere(words: Iterable[str]) -> Iterator[str]:
    return (SOMEWHERE + name for word in words if "*." in (name := word.rpartition("/")[2]))


def _patterns(values: Iterable[str]) -> list[str]:
    patterns = set()
    for value in filter(_PLAIN.fullmatch, (_CHARACTER_CLASS.sub("?", value) for value in values)):
        start = SOMEWHERE if "/" in value else f"{SOMEWHERE}*"
        patterns.add(_UNKNOWN_START.sub(start, value).replace(_UNKNOWN, "*"))
    return sorted(patterns)


class _Paths:
    """Evaluates the expressions of one module as far as their text and its assignments tell."""

    def __init__(self, module: ast.Module) -> None:
        self._nodes = list(ast.walk(module))
        self._assigned: dict[str, list[ast.expr]] = defaultdict(list)
        self._known: dict[str, list[str]] = {"__file__": [HERE]}
        for node in self._nodes:
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._assigned[name].append(value)
                case ast.For(target=ast.Name(id=name), iter=ast.List(elts=items) | ast.Tuple(elts=items)):
                    self._assigned[name] += items

    def looked_at(self) -> Iterator[str]:
        """Gives what the module lists, and each path that it spells out at least in part."""
        parts = {id(part) for node in self._nodes for part in _parts(node)}
        for node in self._nodes:
            if isinstance(node, ast.Call):
                # A bare `*` or `.` is mostly a folder of data, which the script was started in or has moved to.
                is_walk = _called(node)[0] == "walk"
                yield from (
                    f"{_UNKNOWN}/**" if not is_walk and _BARE.fullmatch(value) else value
                    for value in self._listed(node)
                )
            if isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp | ast.Call) and id(node) not in parts:
                yield from filter(_MAY_BE_PATH.match, self._values(node))

    def _listed(self, call: ast.Call) -> Iterable[str]:
        name, arguments = _called(call)
        if name in _LISTS:
            return self._joined([*arguments[:1], ast.Constant("**")] if arguments else [ast.Constant("./**")], "/")
        if name in _LOOKS_AT and arguments:  # a workspace has a folder only if it has a file there
            folders = self._values(arguments[0])
            return [f"{folder}/**" for folder in folders if re.search(r"\w[\w-]*$", folder) and _UNKNOWN not in folder]
        if name in ("glob", "iglob", "rglob") and arguments:
            start = [keyword.value for keyword in call.keywords if keyword.arg == "root_dir"]
            middle = [ast.Constant("**")] if name == "rglob" else []
            found = self._joined([*start, *arguments[:-1], *middle, arguments[-1]], "/")
            return [f"{value}{below}" for value in found for below in ("", "/**")]
        return ()

    def _values(self, node: ast.expr) -> list[str]:
        match node:
            case ast.Constant(value=str(text)):
                return [_FIELD.sub(_UNKNOWN, text)]
            case ast.Name(id=name):
                return self._of_name(name)
            case (
                ast.Subscript(slice=ast.Constant(value="NPUCI_OP"))
                | ast.Call(args=[ast.Constant(value="NPUCI_OP"), *_])
            ):
                return [OWN_OP]
            case ast.Attribute(attr="name", value=path) if self._values(path) == [f"{HERE}/.."]:
                return [OWN_OP]  # as tests/{op} is named
            case ast.Attribute(attr="rootpath" | "rootdir"):  # of pytest
                return ["."]
            case ast.Attribute(attr="parent", value=path):
                return self._up(path, 1)
            case ast.Subscript(value=ast.Attribute(attr="parents", value=path), slice=ast.Constant(value=int(level))):
                return self._up(path, min(level + 1, 99))
            case ast.Call(args=[path]) if _called(node)[0] == "dirname":
                return self._up(path, 1)
            case ast.Call() if _called(node)[0] in ("cwd", "getcwd"):
                return ["."]
        is_path = isinstance(node, ast.Call) or isinstance(getattr(node, "op", None), ast.Div)
        return self._joined(parts, "/" if is_path else "") if (parts := _parts(node)) else [_UNKNOWN]

    def _of_name(self, name: str) -> list[str]:
        if name not in self._known:
            self._known[name] = [_UNKNOWN]  # for a name that is made from itself
            values = {value for node in self._assigned.get(name, ()) for value in self._values(node)}
            self._known[name] = sorted(values) if 0 < len(values) <= _MOST_VALUES else [_UNKNOWN]
        return self._known[name]

    def _up(self, path: ast.expr, levels: int) -> list[str]:
        return [value + "/.." * levels for value in self._values(path)]

    def _joined(self, parts: Iterable[ast.expr], separator: str) -> list[str]:
        return [separator.join(values) for values in islice(product(*map(self._values, parts)), _MOST_VALUES**2)]


def _parts(node: ast.AST) -> list[ast.expr]:
    """Returns the expressions that a string or a path is put together from, if the node is of that sort."""
    match node:
        case ast.JoinedStr(values=parts):
            return parts
        case ast.FormattedValue(value=part) | ast.BinOp(op=ast.Mod(), left=part):
            return [part]
        case ast.BinOp(op=ast.Div() | ast.Add(), left=left, right=right):
            return [left, right]
        case ast.Call():
            name, arguments = _called(node)
            return arguments if name in _JOINS else arguments[:1] if name in (*_KEEPS, "format") else []
    return []


def _called(call: ast.Call) -> tuple[str, list[ast.expr]]:
    """Returns the function's name and its arguments. The object of a method is the first; a module is none."""
    if not isinstance(function := call.func, ast.Attribute):
        return getattr(function, "id", ""), call.args
    match function.value:
        case ast.Name(id="os" | "osp" | "glob" | "pathlib" | "shutil" | "Path") | ast.Attribute(ast.Name("os"), "path"):
            return function.attr, call.args
    return function.attr, [function.value, *call.args]
