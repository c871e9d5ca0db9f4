"""Reads what the CMakeLists.txt of a standalone program says: its executable, and the chips that it is for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from npuci.repo.comments import cmake_code, text_of
from npuci.repo.ops import Sources
from npuemu import cmake

STANDARD_VARIABLE = "CMAKE_ASC_ARCHITECTURES"

_CHIP = re.compile(r"\bdav-\d{4}\b")
_ONLY_CHIPS = re.compile(r'(?:[\s";]*dav-\d{4})+[\s"]*')
_UNLESS_CHIP = re.compile(r'\s*NOT\s+\S+\s+STREQUAL\s+"?(dav-\d{4})"?\s*')
_BLOCKS = ("if", "foreach", "while", "function", "macro")


@dataclass(frozen=True)
class CMakeFile:
    """Holds the facts of one CMakeLists.txt."""

    finds_asc: bool
    program: str  # named after its first executable; empty if it has none
    flags: frozenset[str]  # the values of --npu-arch: chips, or the variables that -D can set
    chips: frozenset[str]  # those that it says it is for; empty if it does not say


def read_cmake_files(sources: Sources) -> dict[str, CMakeFile]:
    """Reads every CMakeLists.txt of the repo. The keys are their folders."""
    files = {}
    for path, lines in sources.scan(sources.named("CMakeLists.txt"), scan_cmake_file).items():
        finds_asc, program, flags, chips = lines
        facts = CMakeFile(finds_asc == "True", program, frozenset(flags.split()), frozenset(chips.split()))
        files[path.rpartition("/")[0]] = facts
    return files


def scan_cmake_file(source: bytes) -> list[str]:
    """Returns a line for each field of CMakeFile."""
    code = cmake_code(text_of(source))
    finds_asc = bool(re.search(r"(?i:find_package)\s*\(\s*ASC\b", code))
    return [str(finds_asc), _program(code), " ".join(sorted(_flags(code))), " ".join(sorted(_chips(code)))]


def _program(code: str) -> str:
    executable = re.search(r"(?i:add_executable)\s*\(([^)]*)", code)
    if not executable:
        return ""
    name = re.search(r"(\w+)\.asc\b", executable[1]) or re.search(r"(\w+)", executable[1])
    return name[1].lower() if name else "program"


def _flags(code: str) -> set[str]:
    flags = set(re.findall(r"--npu-arch=(?:\$\{)?([\w-]+)", code))
    if STANDARD_VARIABLE in code:
        flags.add(STANDARD_VARIABLE)
    for variable in [flag for flag in flags if not flag.startswith("dav-")]:
        fixed = re.findall(rf'(?i:set)\s*\(\s*{variable}\s+"?(dav-\w+)"?\s*\)', code)
        if fixed and not re.search(rf"(?i:if)\s*\([^)]*\b{variable}\b", code):  # -D cannot override it
            flags = flags - {variable} | set(fixed)
    return flags


def _chips(code: str) -> set[str]:
    """Returns all the chips that a file names, if it sets a variable to a chip or passes a macro nothing but chips.

    One that only asks which chip it has, to add a flag, may be for any.
    """
    if "dav-" not in code:
        return set()
    commands = list(cmake.commands(code))
    if only := next(_refusing_others(commands), None):
        return {only}
    declares = (
        _CHIP.search(arguments) if name == "set" and "--npu-arch" not in arguments else _ONLY_CHIPS.fullmatch(arguments)
        for name, arguments in commands
    )
    return set(_CHIP.findall(code)) if any(declares) else set()


def _refusing_others(commands: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Returns the chip of each outermost `if(NOT X STREQUAL chip)` whose first command is a fatal error."""
    depth, guarded = 0, None
    for name, arguments in commands:
        if guarded and name == "message" and arguments.lstrip().startswith("FATAL_ERROR"):
            yield guarded[1]
        guarded = _UNLESS_CHIP.fullmatch(arguments) if name == "if" and not depth else None
        depth += (name in _BLOCKS) - (name.startswith("end") and name[3:] in _BLOCKS)
