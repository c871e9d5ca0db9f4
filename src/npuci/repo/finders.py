"""Finds the Python code that can get from an op's name, held in a string, to the op's module.

A library's shared code names its ops for many reasons, as in a table of tuning settings. Such a string runs the op
only if some code looks it up.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import partial
from posixpath import basename, dirname

from npuci.repo.graph import Graph
from npuci.repo.patterns import folders_above, join

# These reach a module wherever it lies: an op of torch's by a computed name, and the classes that derive from one.
_FINDS_ANY = rb"\bgetattr\(\s*torch(?:_npu)?\b[\w.]*\s*,(?!\s*[\"']\w+[\"']\s*[,)]|[\s\w.]*type)|\b__subclasses__\b"
_COLLECTS_CLASSES = rb"\b__init_subclass__\b|\bclass \w+\((?:type|(?:abc\.)?ABCMeta)\)"
_DERIVES = rb"(?m)^\s*class \w+\("
_READS_OWN_NAMES = rb"\b(?:globals|vars)\(\)\s*[\[.]|\bsys\.modules\b"
IMPORTS_BY_PATH_OR_NAME = rb"""\b(?:import_module|__import__|run_path|spec_from_file_location)\((?!["'][\w.]+["']\))"""
# An import from a package that is computed too: (f"{package}.{name}"), (package + "." + name) or (name, package).
_IMPORTS_FROM_ANY = rb"""\bimport_module\((?:\s*f["']\{[^{}]*\}\.\{|[^()\n]*["']\.["']|[^()\n]*,)"""


def finders_of(path: str, files: Iterable[str], graph: Graph) -> set[str]:
    """Choose those of the files that may find the module at `path` by its bare name."""
    containing = partial(graph.scans.containing, graph.tree)
    python = [file for file in files if file.endswith(".py")]
    above = set(folders_above(path))
    near = {file for file in python if dirname(file) in above or file.endswith("conftest.py")}
    found = containing(python, _FINDS_ANY) | containing(near, _READS_OWN_NAMES)
    if containing([path], _DERIVES):
        found |= containing(python, _COLLECTS_CLASSES)
    importers = containing(python, IMPORTS_BY_PATH_OR_NAME)
    if join(dirname(path), "__init__.py") not in graph.tree:  # so its bare name is all that an import needs
        return found | importers
    package = re.escape(basename(dirname(path)).encode(errors="surrogateescape"))
    naming_it = rb"""\b%b[./](?:\{|%%s|["'])|["'/]%b["']\s*/|\bjoin\(.*["'/]%b["'],""" % ((package,) * 3)
    shared = {file for file in importers & near if not graph.layout.owner(file)}  # ops load the code that they generate
    return found | shared | containing(importers, _IMPORTS_FROM_ANY) | containing(importers, naming_it)
