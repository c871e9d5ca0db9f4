"""Reads an op's definition, which is its OpDef in op_host."""

from __future__ import annotations

import re
from collections.abc import Iterable

from npuci.repo.comments import c_code, text_of

ANY_SOC = "*"


def scan_definition(source: bytes) -> list[str]:
    """Lists the SoCs of a file that registers an op, or ANY_SOC if it does not tell. Any other file has none."""
    code = c_code(text_of(source)) if b"OP_ADD" in source or b"AddConfig" in source else ""
    socs = re.findall(r'\bAddConfig\s*\(\s*(?:"([^"\n]+)")?', code)
    if not all(socs):  # a loop over a list of names
        socs += re.findall(r'"((?:ascend|kirin|mc)x?\d\w*)"', code) or [ANY_SOC]
    return sorted({soc.lower() for soc in socs if soc}) or ([ANY_SOC] if re.search(r"\bOP_ADD\b", code) else [])


def scan_types(source: bytes) -> list[str]:
    """Returns the op types that a file registers."""
    return re.findall(r"\bOP_ADD\s*\(\s*(\w+)", c_code(text_of(source)))


def socs_of(scanned: Iterable[list[str]]) -> frozenset[str] | None:
    """Joins the SoCs that `scan_definition` found. It returns None where the op may run on any."""
    socs = frozenset(soc for found in scanned for soc in found)
    return socs if socs and ANY_SOC not in socs else None
