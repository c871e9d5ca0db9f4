"""Checks that a torch extension's op has all its parts."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from npuci.lint.rules import Rule, Violation
from npuci.lint.subject import File, Subject

_PARTS = {
    Rule.ASC_SCHEMA: ("schema", r"\bTORCH_LIBRARY(?:_FRAGMENT)?\s*\("),
    Rule.ASC_META: ("Meta function", r"\bTORCH_LIBRARY_IMPL\s*\([^,()]*,\s*Meta\b|\b(?:DispatchKey::|k)Meta\b"),
    Rule.ASC_KERNEL: ("kernel", r"\b__global__\b"),
    Rule.ASC_DISPATCH: ("NPU dispatch", r"\bTORCH_LIBRARY_IMPL\s*\([^,()]*,\s*PrivateUse1\b|Key::PrivateUse1\b"),
}
_COMPILES = r"(?i)\b(?:add_sources|add_library|add_subdirectory|target_sources)\s*\("


def parts(subject: Subject) -> Iterator[Violation]:
    """Finds which parts of an op are in none of its files, nor in a header that they include."""
    for folder, sources in _sources_by_arch(subject).items():
        main = next((file for file in sources if file.path.endswith(f"/{subject.op.name}.asc")), sources[0])
        others = {name for name in subject.op.archs or () if not folder.endswith(f"/{name}")}
        files = [file for file in subject.files() if subject.sources.arch_of(file.path) not in others]
        for rule, (part, pattern) in _PARTS.items():
            if subject.lacks(pattern, files):
                yield main.violation(rule, 0, f"The op has no {part}.")


def impl_names(subject: Subject) -> Iterator[Violation]:
    """Finds implementations of undeclared ops. torch accepts them, and the declared op then has none."""
    files = subject.files()
    declared = [name for file in files for name in re.findall(r'\.def\s*\(\s*(?:"(?:\w+::)?([\w.]+)\()?', file.code)]
    if not declared or not all(declared):
        return
    for file in files:
        for match in re.finditer(r'\.impl\s*\(\s*"([\w.]+)"\s*,', file.code):
            block = re.findall(r"TORCH_LIBRARY\w*\s*\(\s*(\w+)", file.code[: match.start()])
            if match[1] not in declared and block[-1:] != ["aten"]:
                yield file.violation(Rule.ASC_IMPL_NAME, match.start(), f"No m.def declares '{match[1]}'.")


def cmake(subject: Subject) -> Iterator[Violation]:
    tree = subject.sources.tree
    for folder, sources in _sources_by_arch(subject).items():
        lists = subject.file(f"{folder}/CMakeLists.txt")
        if lists.path in tree:
            if not lists.search(_COMPILES):
                yield lists.violation(Rule.ADD_SOURCES, 0, "Nothing here compiles the op.")
        elif subject.sources.named("CMakeLists.txt"):
            yield sources[0].violation(Rule.ADD_SOURCES, 0, f"{folder} has no CMakeLists.txt, so the build omits it.")


def _sources_by_arch(subject: Subject) -> dict[str, list[File]]:
    found = defaultdict(list)
    for arch in sorted(subject.op.archs or ()):
        for file in subject.files(arch, (".asc",)):
            found[f"{subject.op.path}/{arch}"].append(file)
    return found
