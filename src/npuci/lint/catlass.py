"""Checks what a Catlass op must keep to, beyond any op with op_host and op_kernel."""

from __future__ import annotations

import re
from collections.abc import Iterator

from npuci.lint.rules import Rule, Violation
from npuci.lint.subject import File, Subject

_REGISTRATIONS = {"tiling": r"\bIMPL_OP_OPTILING\b", "shape inference": r"\bIMPL_OP_INFERSHAPE\b"}
_OP_ADD = r"\bOP_ADD\s*\(\s*(\w+)"


def naming(subject: Subject) -> Iterator[Violation]:
    name, file = subject.op.name, _definition(subject)
    added = file.search(_OP_ADD)
    offset = added.start() if added else 0
    if "catlass" not in name or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        yield file.violation(Rule.CATLASS_NAME, offset, f"The op's folder is named '{name}'.")
    elif added and added[1].lower() != name.replace("_", ""):
        yield file.violation(Rule.CATLASS_NAME, offset, f"The class {added[1]} is in the folder '{name}'.")


def host_files(subject: Subject) -> Iterator[Violation]:
    definition = _definition(subject)
    for match in re.finditer(r"\b(SetTiling|SetInferShape|IMPL_OP_OPTILING|IMPL_OP_INFERSHAPE)\s*\(", definition.code):
        yield definition.violation(Rule.CATLASS_HOST, match.start(), f"{match[1]} is in the op's definition.")
    for part, pattern in _REGISTRATIONS.items():
        if subject.lacks(rf"{pattern}|\bIMPL_OP\s*\(", subject.files("op_host")):
            yield definition.violation(Rule.CATLASS_HOST, 0, f"No file in op_host registers the {part}.")


def kernel(subject: Subject) -> Iterator[Violation]:
    files = subject.files("op_kernel")
    own = {file.path.rpartition("/")[2] for file in files}
    for file in files:
        for match in re.finditer(r"\bDeviceGemm\b", file.code):
            yield file.violation(Rule.CATLASS_DEVICE_GEMM, match.start(), "DeviceGemm is the host's launcher.")
        for match in re.finditer(r'#\s*include\s*["<]([^">\n]*\b(\w*tiling\.h))[">]', file.code):
            if match[2] in ("tiling.h", f"{subject.op.name}_tiling.h") or (
                "op_host/" in match[1] and match[2] not in own
            ):
                yield file.violation(Rule.CATLASS_TILING_INCLUDE, match.start(), f"The kernel includes {match[1]}.")
    entry = next((file for file in files if file.search(r"\b__global__\b")), None)
    if entry and subject.lacks(r"#\s*define\s+K_MAX_SHAPE_DIM\b", files):
        yield entry.violation(Rule.CATLASS_SHAPE_DIM, 0, "Every tensor carries a shape that Catlass never reads.")


def options(subject: Subject) -> Iterator[Violation]:
    added = _definition(subject).search(_OP_ADD)
    files = [subject.file(path) for path in subject.sources.named("ascendc_config.json")]
    if added and files and not any(f'"{added[1]}"' in file.text for file in files):
        yield files[0].violation(Rule.CATLASS_OPTIONS, 0, f"{added[1]} has no entry.")


def _definition(subject: Subject) -> File:
    """Returns the file that holds the OpDef, or else any that a violation can point at."""
    files = subject.files("op_host") or subject.files() or [subject.file(subject.op.path)]
    return next((file for file in files if file.search(_OP_ADD)), files[0])
