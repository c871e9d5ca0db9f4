"""Finds the tests that ran on the base and run no longer, although the change neither removed nor edited them."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from npuci.repo.patterns import is_within
from npuci.repo.walks import closure
from npuci.results.model import Case, Outcome

_PYTEST_SETTINGS = ("conftest.py", "pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")
_LIBRARIES = {*sys.stdlib_module_names, "pytest", "torch", "torch_npu", "numpy"}
_READING = ("open", "read_text", "read_bytes", "load", "glob", "rglob", "listdir", "iterdir", "exists", "ops", "CDLL")


def not_run(before: Iterable[Case], now: Sequence[Case]) -> list[Case]:
    """Returns the cases that ran before, and are now skipped or absent.

    A name may hold a random parameter or a time. So an absent case counts only if fewer of its like run than did.
    """
    ran = [case for case in before if case.outcome is not Outcome.SKIPPED]
    running = [case for case in now if case.outcome is not Outcome.SKIPPED]
    lost = Counter(map(_family, ran)) - Counter(map(_family, running))
    present, still_run = {case.id for case in now}, {case.id for case in running}
    return [case for case in ran if case.id not in still_run and (case.id in present or _family(case) in lost)]


def steers_pytest(path: str) -> bool:
    """Tells whether the file can keep pytest from collecting the tests of other files."""
    return path.rpartition("/")[2] in _PYTEST_SETTINGS


def computes_parameters(source: bytes) -> bool:
    """Tells whether a test module takes parameters from a file, or from code of the repo's that a change could edit."""
    nodes = _nodes(source) if b"param" in source else []
    values: dict[str, list[ast.AST]] = defaultdict(list)
    imported = set()
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            values[node.name].append(node)
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                values[ast.unparse(target)].append(node.value)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if (getattr(node, "module", None) or alias.name).partition(".")[0] not in _LIBRARIES:
                    imported.add(alias.asname or alias.name.partition(".")[0])
    lists: list[ast.AST] = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "params"]
    lists += [node for node in nodes if isinstance(node, ast.Call) and _words(node.func) & {"parametrize"}]
    words = set().union(*map(_words, closure(lists, lambda node: (v for word in _words(node) for v in values[word]))))
    return not words.isdisjoint({*imported, *_READING})


def function_of(case: Case) -> str:
    """Returns the case's name without its parameters."""
    return case.name.partition("[")[0]


@dataclass(frozen=True)
class TestEdits:
    """Tells what a change did to one job's tests."""

    files: Collection[str]  # the job's Python files on the base
    changed: Collection[str]  # those of the job's files that differ, before or after
    before: Callable[[str], bytes]  # gives a file's content, which is empty if there is no such file
    after: Callable[[str], bytes]
    sources: Sequence[str]  # the op's own places
    tests: Sequence[str]

    def name_of(self, case: Case) -> str:
        """Returns the name by which `allow_skipped` knows the case: pytest's id, if it has one."""
        file, classes = self._place(case)
        return "::".join([file, *classes, case.name]) if file else case.id

    def explain(self, case: Case, now: Sequence[Case]) -> bool:
        """Tells whether the change removed or edited the test. `now` holds the job's cases after the change."""
        file, function = self._place(case)[0], function_of(case)
        if not file:  # another program's, of which only the name tells where it is written
            word = next(iter(re.findall(r"[^\W\d]\w*", case.name)), case.name).encode()
            return any(is_within(path, self.tests) or word in self.before(path) for path in self.changed)
        modules = (path for path in self.changed if path == file or f"def {function}(".encode() in self.before(path))
        if any(_test_code(self.before(path), function) != _test_code(self.after(path), function) for path in modules):
            return True
        # Its parameters may come from data or a helper. If they come from the op itself, the op has lost a case.
        has_lost_parameters = function != case.name and all(other.id != case.id for other in now)
        is_collected = any((other.classname, function_of(other)) == (case.classname, function) for other in now)
        return has_lost_parameters and any(self._may_hold_parameters(path, file, is_collected) for path in self.changed)

    def _may_hold_parameters(self, path: str, file: str, is_collected: bool) -> bool:
        is_source = is_within(path, self.sources) and not is_within(path, self.tests)
        return path != file and not is_source and (is_collected or not steers_pytest(path))

    def _place(self, case: Case) -> tuple[str, list[str]]:
        """Returns the Python file and the classes that the case's class name stands for, if it does."""
        for file in self.files:
            module = file.removesuffix(".py").replace("/", ".")
            if f"{case.classname}.".startswith(f"{module}."):
                return file, case.classname[len(module) :].split(".")[1:]
        return "", []


def _family(case: Case) -> tuple[str, str]:
    return case.classname, function_of(case) if case.name.startswith("test") else re.sub(r"[\d.()\s]+", "", case.name)


def _nodes(source: bytes) -> list[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return []


def _words(code: ast.AST) -> set[str]:
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(code)}


def _test_code(source: bytes, function: str) -> list[bytes]:
    """Returns the module's lines without its other tests."""
    others: set[int] = set()
    for node in _nodes(source):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test"):
            first = min(each.lineno for each in (node, *node.decorator_list))
            others.update(range(first, (node.end_lineno or first) + 1) if node.name != function else ())
    return [
        line.rstrip() for number, line in enumerate(source.splitlines(), 1) if line.strip() and number not in others
    ]
