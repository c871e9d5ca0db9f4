"""Tells tests that are plain scripts from pytest's modules, and reads what they proved."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

from npuci.kinds.base import Sources
from npuci.kinds.programs import cases_of
from npuci.kinds.transcript import Transcript, marked_programs, numbered
from npuci.repo.patterns import is_within
from npuci.repo.references import C_SUFFIXES, HEADER_SUFFIXES
from npuci.results.model import Case, Outcome

_ASSERTED = "npuci: an assertion held"  # printed by npuci_pytest.script
_SILENT = "It exited 0, but ran no assertion of its own and printed no verdict."
_TEST_NAME = re.compile(r"test_.*|.*_test(?:\.\w+)?")
_PYTEST_FILES = ("conftest.py", "__init__.py")
_MODULE, _SELF_DRIVEN = "module", "self-driven"


def sort_tests(places: Sequence[str], files: Sequence[str], sources: Sources) -> tuple[list[str], list[str]]:
    """Returns the scripts among an op's test files, and the arguments with which pytest runs the rest.

    A file counts as a test if it is named as one, or is itself one of `places`. The others are helpers and data.
    """
    python = [file for file in files if file.endswith(".py") and not file.endswith(_PYTEST_FILES)]
    modules = {file for file, lines in sources.scan(python, scan_module).items() if _MODULE in lines}
    tests = [file for file in files if file in places or _TEST_NAME.fullmatch(file.rpartition("/")[2])]
    used = _imported_names(sources, python)
    scripts = [
        file for file in tests if file not in modules and _is_program(file, sources) and _module_name(file) not in used
    ]
    for_pytest = [place for place in places if any(is_within(file, [place]) for file in modules.intersection(tests))]
    left_out = [f"--ignore={file}" for file in scripts if is_within(file, for_pytest)]
    return scripts, [*for_pytest, *left_out]


def unknown_to_pytest(scripts: Sequence[str], sources: Sources) -> list[str]:
    """Returns those of the scripts in which pytest would find no test."""
    sorts = sources.scan([file for file in scripts if file.endswith(".py")], scan_module)
    return [file for file in scripts if not sorts.get(file)]


def read_scripts(output: str) -> list[Case]:
    """Returns the cases of the scripts that the default test command ran. One that proved nothing is skipped."""
    return numbered(case for program in marked_programs(output) for case in _cases(program))


def scan_module(source: bytes) -> list[str]:
    """Says what sort of test file it is. One with no test function gives no line.

    A file is self-driven if it calls all of its test functions itself, some with arguments that pytest may not have.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return [_MODULE]  # pytest reports the fault, unless its Python is newer and sees none
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    tests = [function for function in functions if function.name.startswith("test")]
    named = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    has_main = b"__main__" in source
    if not tests:
        inherits_tests = any(isinstance(node, ast.ClassDef) and "Test" in node.name for node in tree.body)
        return [_MODULE] if inherits_tests and not has_main else []
    calls_all = has_main and all(test.name in named for test in tests)
    needs_arguments = any(len(test.args.args) > len(test.args.defaults) and not test.decorator_list for test in tests)
    return [_SELF_DRIVEN if calls_all and needs_arguments else _MODULE]


def scan_imported(source: bytes) -> list[str]:
    """Returns the words of a module's import lines."""
    lines = re.findall(rb"^[ \t]*(?:from|import)[ \t]+([\w.]+)", source, re.MULTILINE)
    return sorted({line.decode().rpartition(".")[2] for line in lines} - {""})


def _imported_names(sources: Sources, python: Sequence[str]) -> set[str]:
    """Names the modules that the op's tests import. One without a test is a helper, even as `test_utils.py`."""
    return {name for names in sources.scan(python, scan_imported).values() for name in names}


def _module_name(file: str) -> str:
    return file.rpartition("/")[2].removesuffix(".py")


def _is_program(file: str, sources: Sources) -> bool:
    """Tells whether the file is code. What the default command cannot start still counts, so that it is reported."""
    if file.endswith((*_PYTEST_FILES, *HEADER_SUFFIXES)):
        return False
    return file.endswith((".py", ".sh", ".bash", *C_SUFFIXES)) or sources.tree.is_program(file)


def _cases(program: Transcript) -> list[Case]:
    asserted = [Case(program.name, "assertions", Outcome.PASSED)] if _ASSERTED in program.lines else []
    return cases_of(program) or asserted or [replace(program.silent(_SILENT), hides_tests=True)]
