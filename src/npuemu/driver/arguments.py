"""Sorts a bisheng command line into what g++ takes, what only bisheng knows, and the Ascend C sources."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

TAKES_VALUE = {"-D", "-I", "-L", "-MF", "-MQ", "-MT", "-U", "-Xlinker", "-idirafter", "-include", "-iquote", "-isystem"}
BISHENG_ONLY = (
    "--asc-", "--cce-", "-cce-", "--gcc-toolchain=", "--npu-soc=", "--run-mode=", "-fcolor-diagnostics",
    "-mno-outline-atomics", "-Xaicore-", "-Xhost-",
)  # fmt: skip
CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".cce")
SWITCHES = {"--cce-auto-sync": "NPUEMU_NO_AUTO_SYNC", "--cce-ftz": "NPUEMU_NO_FTZ"}
"""The options of bisheng that the emulator follows. Each is on by default, and defines its macro when it is off."""
_OWN_FILES = {"--precompiled": "header", "--seek": "sought"}  # the emulator's own options, with their fields


@dataclass
class Command:
    arguments: list[str] = field(default_factory=list)
    """For g++, in order, with the inputs and without the output."""
    sources: list[str] = field(default_factory=list)
    """Those of `arguments` that are Ascend C."""
    output: str | None = None
    npu_arch: str | None = None
    switched_off: set[str] = field(default_factory=set)
    """Those of SWITCHES."""
    header: str | None = None
    """From --precompiled=HEADER, which is read before each source. With no source, the command precompiles it."""
    sought: str | None = None
    """From --seek=FILE, which lists lines by file. The command then only says whether the source holds one of them."""

    @property
    def links(self) -> bool:
        has_input = any(not argument.startswith("-") for argument in self.arguments)
        stops_early = {"-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"}.intersection(self.arguments)
        return has_input and not stops_early and not self.sought

    @property
    def uses_torch(self) -> bool:
        return any(argument.rstrip("/").endswith("torch/include") for argument in self.arguments)


def parse(argv: list[str]) -> Command:
    command = Command()
    cpp_is_ascend_c = False
    words = _expand_response_files(argv)
    for word in words:
        if word == "-o":
            command.output = next(words, None)
        elif word.startswith("--npu-arch"):
            command.npu_arch = word.partition("=")[2] or next(words, None)
        elif word.startswith("-x"):
            language = word[2:] or next(words, "")
            if language in ("asc", "cce"):
                cpp_is_ascend_c = True  # CMake may still add a -x c++ of its own
            else:
                command.arguments.append(f"-x{language}")
        elif (switch := f"--{word.lstrip('-').partition('=')[0]}") in SWITCHES:
            is_off = word.endswith(("=off", "=false"))
            command.switched_off = command.switched_off | {switch} if is_off else command.switched_off - {switch}
        elif word.partition("=")[0] in _OWN_FILES:
            setattr(command, _OWN_FILES[word.partition("=")[0]], word.partition("=")[2])
        elif word == "-mllvm":
            next(words, None)
        elif word in TAKES_VALUE:
            command.arguments.append(word + next(words, "") if word != "-Xlinker" else f"-Wl,{next(words, '')}")
        elif not word.startswith(BISHENG_ONLY):
            command.arguments.append(word)
            if not word.startswith("-") and word.endswith((".asc", *CPP_SUFFIXES) if cpp_is_ascend_c else ".asc"):
                command.sources.append(word)
    return command


def _expand_response_files(argv: list[str]) -> Iterator[str]:
    for word in argv:
        if word.startswith("@") and Path(word[1:]).is_file():
            yield from shlex.split(Path(word[1:]).read_text(encoding="utf-8"))
        else:
            yield word
