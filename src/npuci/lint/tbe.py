"""Checks TBE ops. Their package only copies the Python source, so no build would find these faults."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator

from npuci.lint.prototype import Listed, uneven
from npuci.lint.rules import Rule, Violation
from npuci.lint.subject import Subject

_SECTION = re.compile(r"^[ \t]*\[.*?(?=^[ \t]*\[|\Z)", re.MULTILINE | re.DOTALL)
_LIST = re.compile(r"^[ \t]*((?:in|out)put\d+\.(?:dtype|format))[ \t]*=(.*)", re.MULTILINE)

# Names that tutorials use and TBE lacks, each with what TBE has instead.
_IN_DSL = re.compile(
    r"tbe\.(v[a-z]+|reduce_[a-z]+|auto_schedule|broadcast|cast_to|ceil|clip|floor|round|trunc)(?<!\.version)"
)
_REAL_NAMES = {
    "tbe.align": "a padded shape",
    "tbe.build": "tbe.dsl.build(schedule, {'name': kernel_name, 'tensor_list': tensors})",
    "tbe.compute": "tbe.tvm.compute",
    "tbe.const": "tbe.tvm.const",
    "tbe.create_schedule": "tbe.dsl.auto_schedule(result), or tbe.tvm.create_schedule(result.op) to run on the CPU",
    "tbe.dsl.create_schedule": "tbe.dsl.auto_schedule",
    "tbe.dsl.placeholder": "tbe.tvm.placeholder",
    "tbe.placeholder": "tbe.tvm.placeholder",
    "tbe.simulator": "debug, build and run from tbe.common.testing",
}


def python(subject: Subject) -> Iterator[Violation]:
    """Finds modules of the op that do not parse, and names that TBE lacks, in the op and in its tests."""
    tests = [path for top in subject.op.tests for path in subject.sources.files(top)]
    for path in (path for path in (*subject.paths, *tests) if path.endswith(".py")):
        try:
            with warnings.catch_warnings(action="ignore"):
                module = ast.parse(subject.file(path).text)
        except (SyntaxError, ValueError) as error:  # before 3.12, a NUL is a ValueError
            if path not in tests:
                yield Violation(path, getattr(error, "lineno", None) or 1, Rule.PYTHON_SYNTAX, f"{error.args[0]}.")
            continue
        for line, name in _imported_names(module):
            real = name.replace("tbe.", "tbe.dsl.") if _IN_DSL.fullmatch(name) else None
            if real := _REAL_NAMES.get(name, real):
                yield Violation(path, line, Rule.TBE_NAME, f"TBE has no {name}; use {real}.")


def _imported_names(module: ast.Module) -> Iterator[tuple[int, str]]:
    """Gives the line and full name of each import and of its attributes. `tbe` is often `tbe.dsl`, renamed."""
    bound = {}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                bound[alias.asname or top] = alias.name if alias.asname else top
                yield node.lineno, alias.name
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.lineno, node.module
            for alias in node.names:
                bound[alias.asname or alias.name] = f"{node.module}.{alias.name}"
                yield node.lineno, f"{node.module}.{alias.name}"
    for node in ast.walk(module):
        if isinstance(node, ast.Attribute):
            attributes, base = [node.attr], node.value
            while isinstance(base, ast.Attribute):
                attributes.insert(0, base.attr)
                base = base.value
            if isinstance(base, ast.Name) and base.id in bound:
                yield node.lineno, ".".join([bound[base.id], *attributes])


def dtype_lists(subject: Subject) -> Iterator[Violation]:
    for file in (subject.file(path) for path in subject.paths if path.endswith(".ini")):
        for section in _SECTION.finditer(file.text):
            matches = _LIST.finditer(file.text, *section.span())
            lists = [Listed(match[1], len(match[2].strip(" ,").split(",")), match.start()) for match in matches]
            yield from uneven(file, lists)
