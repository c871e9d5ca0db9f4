"""Checks the CMakeLists.txt of a standalone program."""

from __future__ import annotations

from collections.abc import Iterator

from npuci.lint.rules import Rule, Violation
from npuci.lint.subject import Subject
from npuci.repo.patterns import join


def language(subject: Subject) -> Iterator[Violation]:
    file = subject.file(join(subject.op.path, "CMakeLists.txt"))
    found = file.search(r"(?i:find_package)\s*\(\s*ASC\b")
    enabled = file.search(r"(?i:project|enable_language)\s*\([^)]*\bASC\b")
    if found and enabled and enabled.start() < found.start():
        yield file.violation(Rule.ASC_LANGUAGE, enabled.start(), "ASC is enabled before CMake has found it.")
    elif not enabled and (project := file.search(r"(?i:\bproject)\s*\([^$)]*\)")) and not file.search(r"include\s*\("):
        yield file.violation(Rule.ASC_LANGUAGE, project.start(), "ASC is not among the project's languages.")


def npu_arch(subject: Subject) -> Iterator[Violation]:
    file = subject.file(join(subject.op.path, "CMakeLists.txt"))
    is_fixed = not subject.op.values["arch_variables"] or file.search("--npu-arch=dav-\\d")
    if is_fixed and (match := file.search(r"dav-\w+")):
        yield file.violation(Rule.FIXED_NPU_ARCH, match.start(), f"The op runs only on targets that are {match[0]}.")
