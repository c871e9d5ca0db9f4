"""Checks code that runs on the AI Core."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from npuci.lint.rules import Rule, Violation
from npuci.lint.subject import File, Subject

_DECLARATION = re.compile(r"(Global|Local)Tensor\s*<[^;(){}]*?>[\s&]*(\w+(?:\s*,\s*\w+(?=\s*[,;]))*)")
_SCALAR_CALL = re.compile(r"(\w+)(?:\[[^\]\n]*\])?\s*\.\s*([GS]etValue)\s*\(")
_NUMBER = r"(?:0[xX][\da-fA-F]+|\d+)(?=[uUlL]*\b)"
_CONSTANT = re.compile(
    rf"#\s*define\s+(\w+)\s+\(?({_NUMBER})[uUlL]*\)?\s*$|\bconst(?:expr)?\s[^;=(){{}}]*?(\w+)\s*=\s*({_NUMBER})[uUlL]*\s*;",
    re.MULTILINE,
)


def habits(subject: Subject) -> Iterator[Violation]:
    files = subject.files("op_kernel") or subject.files()
    files = [file for file in files if "__aicore__" in file.text or "GlobalTensor" in file.text]
    names: dict[str, set[str]] = {"Global": set(), "Local": set()}
    for file in files:
        for place, declared in _DECLARATION.findall(file.code):
            names[place].update(re.findall(r"\w+", declared))
    in_global_memory = names["Global"] - names["Local"]
    for file in files:
        for match in _SCALAR_CALL.finditer(file.code) if "etValue" in file.code else ():
            if match[1] in in_global_memory:
                text = f"{match[1]}.{match[2]}() moves one element of global memory, which is slow and not coherent."
                yield file.violation(Rule.GLOBAL_SCALAR, match.start(), text)
        for match in re.finditer(r"virtual\b[^;(){}]*__aicore__|__aicore__[\w\s]*\bvirtual\b", file.code):
            yield file.violation(Rule.KERNEL_VIRTUAL, match.start(), "The AI Core has no virtual calls.")


def tiling_keys(subject: Subject) -> Iterator[Violation]:
    """Finds tiling keys that the host sets and the kernel has no branch for.

    Only keys that are numbers or named constants are compared, and only if all of the kernel's are.
    """
    hosts = [file for file in subject.files("op_host") if "SetTilingKey" in file.text]
    if not hosts:
        return
    kernels = subject.with_includes(subject.files("op_kernel"))
    if any(file.search(r"\bASCENDC_TPL_|\bTILING_KEY_(?:VAR|LIST)\b") for file in kernels):
        return
    constants = _constants(kernels)
    branches = {_value(key, constants) for file in kernels for key in _arguments("TILING_KEY_IS", file).values()}
    if None in branches:
        return
    if not branches or sum("OP_ADD" in file.text for file in subject.files("op_host")) > 1:
        branches.add(0)  # the key of a kernel that has no branches
    for file in hosts:
        constants = _constants(subject.with_includes([file]))
        for offset, key in _arguments("SetTilingKey", file).items():
            if _value(key, constants) not in (None, *branches):
                yield file.violation(Rule.TILING_KEY, offset, f"The kernel has no branch for the tiling key {key}.")


def _arguments(call: str, file: File) -> dict[int, str]:
    return {match.start(): match[1].strip() for match in re.finditer(rf"\b{call}\s*\(([^)]*)", file.code)}


def _constants(files: list[File]) -> dict[str, set[str]]:
    constants: dict[str, set[str]] = {}
    for file in files:
        for macro, macro_value, name, value in _CONSTANT.findall(file.code):
            constants.setdefault(macro or name, set()).add(macro_value or value)
    return constants


def _value(expression: str, constants: Mapping[str, set[str]]) -> int | None:
    values = constants.get(expression) or {expression.rstrip("uUlL")}
    try:
        (only,) = values
        return int(only, 0)
    except ValueError:
        return None
