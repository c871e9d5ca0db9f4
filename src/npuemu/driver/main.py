"""Compiles each Ascend C source in three steps (preprocess, rewrite launches, compile) and leaves the rest to g++."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from npuemu import UNSUPPORTED
from npuemu.driver import arguments, cores, diagnosis, dialect, launches, opbase, probes
from npuemu.driver.own_names import OwnCode

ARCHITECTURES = {"dav-2201": 2201, "dav-3510": 3510}
OTHER_ARCHITECTURES = ("dav-1001", "dav-2002", "dav-3002", "dav-3003", "dav-3113", "dav-5102", "dav-9201", "dav-9202")

# Optimisation is the emulator's to choose, warnings would be g++'s and not bisheng's, colour would hide errors from the
# diagnosis, and the headers need C++17.
REPLACED_FLAGS = ("-O", "-W", "-ffast-math", "-fPIE", "-fpie", "-fdiagnostics-color", "-x", "-std=c++1", "-std=gnu++1")
LINKER_FLAGS = ("-l", "-L", "-shared", "-rdynamic")
PREPROCESSOR_FLAGS = ("-M", "-include")
_UNMEASURED = "bisheng: warning: this source compiles only without probes, so its coverage is not measured\n"


@dataclass(frozen=True)
class Settings:
    root: str
    compiler: str
    flags: list[str]
    lean_torch: str | None


@dataclass(frozen=True)
class Outcome:
    status: int
    messages: str


def main(folder: str, argv: list[str]) -> int:
    settings = Settings(**json.loads(Path(folder, "settings.json").read_bytes()))
    command = arguments.parse(argv)
    if command.header and not command.sources:
        return _precompile(settings, replace(command, header=None), command.header)
    if not command.sources:
        return 0 if _compile_host_with_probes(settings, command) else _forward(settings, command, {})
    if command.npu_arch not in ARCHITECTURES:
        print(f"bisheng: error: {_architecture_error(command.npu_arch)}", file=sys.stderr)
        return 1
    with tempfile.TemporaryDirectory(prefix="npuemu-") as scratch:
        objects = {}
        for number, source in enumerate(command.sources):
            own = f"{scratch}/{number}.o" if command.links else command.output or f"{Path(source).stem}.o"
            if not _translate(settings, command, source, Path(scratch, "source.ii"), own):
                return 1
            objects[source] = own
        return _forward(settings, command, objects) if command.links else 0


def _precompile(settings: Settings, command: arguments.Command, header: str) -> int:
    *flags, _, _, _, _ = _preprocessing(settings, command, header, None)  # without `-E -x c++ SOURCE`
    outcome = _run(settings, [*flags, "-x", "c++-header", header, "-o", f"{header}.gch"])
    sys.stderr.write(outcome.messages)
    return outcome.status


def _architecture_error(npu_arch: str | None) -> str:
    known = " or ".join(f"--npu-arch={name}" for name in ARCHITECTURES)
    if npu_arch in OTHER_ARCHITECTURES:
        return f"--npu-arch={npu_arch} is {UNSUPPORTED}, which takes {known}"
    return f"unknown architecture {npu_arch}; pass {known}" if npu_arch else f"no architecture given; pass {known}"


def _forward(settings: Settings, command: arguments.Command, objects: dict[str, str]) -> int:
    """Runs g++ on host code, or as the linker."""
    words = [objects.get(word, word) for word in command.arguments if not (objects and word.startswith("-x"))]
    if any(word.endswith(".c") for word in words):  # g++ would read it as C++
        words = [part for word in words for part in (("-xc", word, "-xnone") if word.endswith(".c") else (word,))]
    words += opbase.include_flags()
    words += ["-isystem", f"{settings.root}/include", *(["-o", command.output] if command.output else [])]
    if command.links:
        libraries = f"{settings.root}/lib64"
        words += [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lnpuemu"]
    outcome = _run(settings, words)
    _report(settings, command, outcome, words)
    return outcome.status


def _compile_host_with_probes(settings: Settings, command: arguments.Command) -> bool:
    """False if the command does not compile one C++ source, or cannot do so with probes."""
    inputs = [word for word in command.arguments if not word.startswith("-")]
    compiles_one = "-c" in command.arguments and len(inputs) == 1 and inputs[0].endswith(arguments.CPP_SUFFIXES)
    if not (probes.is_wanted() and compiles_one and command.output):
        return False
    flags = [word for word in command.arguments if word.startswith("-") and not word.startswith("-x")]
    with tempfile.TemporaryDirectory(prefix="npuemu-") as folder:
        scratch = Path(folder, "source.ii")
        reading = ["-isystem", f"{settings.root}/include", *_dependency_defaults(flags, command.output)]
        if _run(settings, [*flags, *reading, "-fpch-preprocess", "-E", *inputs, "-o", str(scratch)]).status != 0:
            return False
        scratch.write_text(probes.add(scratch.read_text(encoding="latin-1")), encoding="latin-1")
        flags = [flag for flag in flags if not flag.startswith(PREPROCESSOR_FLAGS)]
        outcome = _run(settings, [*flags, str(scratch), "-o", command.output])
    sys.stderr.write(outcome.messages if outcome.status == 0 else "")
    return outcome.status == 0


def _translate(settings: Settings, command: arguments.Command, source: str, scratch: Path, output: str) -> bool:
    lean = settings.lean_torch if command.uses_torch else None
    outcome = _compile(settings, command, source, scratch, output, lean)
    if outcome.status != 0 and lean and diagnosis.needs_whole_torch(outcome.messages):
        outcome = _compile(settings, command, source, scratch, output, None)
    _report(settings, command, outcome, _preprocessing(settings, command, source, lean))
    return outcome.status == 0


def _flags(settings: Settings, command: arguments.Command) -> list[str]:
    """The flags for g++. With -g it passes over torch's precompiled header, and reads the same header as text."""
    dropped = (*REPLACED_FLAGS, *LINKER_FLAGS)
    given = [word for word in command.arguments if word.startswith("-") and not word.startswith(dropped)]
    debugs = any(word.startswith("-g") and word != "-g0" for word in given)
    for_debugger = [word for word in command.arguments if debugs and word in ("-O0", "-Og")]
    return ["-std=gnu++17", *(word for word in given if word != "-c"), *settings.flags, *for_debugger, "-w"]


def _preprocessing(
    settings: Settings, command: arguments.Command, source: str, lean: str | None, *, cube: bool = False
) -> list[str]:
    header = f"{lean}/lean.h" if lean else command.header
    first = ["-fpch-preprocess", f"-I{Path(header).parent}", "-include", header] if header else []
    architecture = ARCHITECTURES[command.npu_arch or ""]
    return [
        *first, "-isystem", f"{settings.root}/include", "-include", "ascendc/language.h",
        f"-D__NPU_ARCH__={architecture}", *_flags(settings, command), *cores.macros(architecture, cube=cube),
        *(f"-D{arguments.SWITCHES[switch]}" for switch in sorted(command.switched_off)), *opbase.include_flags(),
        "-E", "-x", "c++", source,
    ]  # fmt: skip


def _compile(
    settings: Settings, command: arguments.Command, source: str, scratch: Path, output: str, lean: str | None
) -> Outcome:
    flags = _flags(settings, command)
    preprocess = [*_preprocessing(settings, command, source, lean), *_dependency_defaults(flags, output)]
    if "-E" in flags:
        return _run(settings, [*preprocess, *(["-o", command.output] if command.output else [])])
    outcome = _run(settings, [*preprocess, "-o", str(scratch)])
    if outcome.status != 0:
        return outcome
    text = scratch.read_text(encoding="latin-1")
    flags = [flag for flag in flags if not flag.startswith(PREPROCESSOR_FLAGS)]
    if command.sought:
        return _seek(settings, text, flags, scratch, json.loads(Path(command.sought).read_bytes()))
    # gcov's files go where g++ would put them, and not beside a scratch object. The name comes last, for the cube copy.
    named = f"{command.output or 'a'}-{Path(source).stem}" if command.links else str(Path(output).with_suffix(""))
    flags += ["-dumpdir", f"{Path(named).parent}/", "-dumpbase", Path(named).name]
    if not cores.may_use_cube(text):
        compiled = _compile_text(settings, text, flags, scratch, output)
    elif command.header:
        # The two copies find each other by __BASE_FILE__, which a precompiled header would fix as its own name.
        plain = replace(command, header=None, arguments=[*command.arguments, "-includekernel_operator.h"])
        return _compile(settings, plain, source, scratch, output, lean)
    else:
        for_cube = [word for word in _preprocessing(settings, command, source, lean, cube=True) if word[:2] != "-M"]
        compiled = _compile_for_both_cores(settings, text, for_cube, flags, scratch, output)
    return Outcome(compiled.status, outcome.messages + compiled.messages)


def _seek(settings: Settings, text: str, flags: list[str], scratch: Path, lines: dict[str, list[int]]) -> Outcome:
    """Prints probes.FOUND unless it is sure that the source leaves all these lines out. It generates no code."""
    scratch.write_text(probes.with_tripwires(launches.rewrite(dialect.rewrite(text)), lines), encoding="latin-1")
    if _run(settings, [*flags, "-fmax-errors=1", "-fsyntax-only", str(scratch)]).status != 0:
        print(probes.FOUND)
    return Outcome(0, "")


def _compile_text(settings: Settings, text: str, flags: list[str], scratch: Path, output: str) -> Outcome:
    def attempt(rewritten: str) -> Outcome:
        for tried, version in enumerate(dict.fromkeys((probes.add(rewritten), rewritten))):
            scratch.write_text(version, encoding="latin-1")
            outcome = _run(settings, [*flags, "-fmax-errors=10", "-c", str(scratch), "-o", output])
            if outcome.status == 0:
                return replace(outcome, messages=outcome.messages + (_UNMEASURED if tried else ""))
        return outcome

    text = launches.rewrite(dialect.rewrite(text))
    outcome = attempt(text)
    return attempt(dialect.share_settings(text)) if diagnosis.compiler_crashed(outcome.messages) else outcome


def _compile_for_both_cores(
    settings: Settings, vector_text: str, preprocess: list[str], flags: list[str], scratch: Path, output: str
) -> Outcome:
    """Makes one object of two copies of a source. The cube copy gives only its kernels, and keeps its symbols local."""
    cube, vector = str(scratch.with_name("cube.o")), str(scratch.with_name("vector.o"))
    outcome = _run(settings, [*preprocess, "-o", str(scratch)])
    if outcome.status != 0:
        return outcome
    cube_text = cores.for_cube(scratch.read_text(encoding="latin-1"))
    outcome = _compile_text(settings, cube_text, [*flags[:-1], f"{flags[-1]}-cube", "-fwhole-program"], scratch, cube)
    if outcome.status != 0 or "-fsyntax-only" in flags:
        return outcome
    vector_text = cores.for_vector(vector_text, cube_object=Path(cube).read_bytes())
    outcome = _compile_text(settings, vector_text, flags, scratch, vector)
    if outcome.status != 0:
        return outcome
    subprocess.run(["objcopy", "--remove-section=.init_array", "--localize-symbol=main", cube], check=True)
    return _run(settings, ["-r", "-nostdlib", vector, cube, "-o", output])


def _dependency_defaults(given: list[str], output: str) -> list[str]:
    """Names the real output in the dependency file, where g++ would name the scratch file."""
    if not {"-MD", "-MMD"}.intersection(given):
        return []
    target = [] if any(word.startswith(("-MT", "-MQ")) for word in given) else ["-MQ", output]
    file = [] if any(word.startswith("-MF") for word in given) else ["-MF", str(Path(output).with_suffix(".d"))]
    return target + file


def _run(settings: Settings, words: list[str]) -> Outcome:
    english = os.environ | {"LC_ALL": "C"}  # the diagnosis reads the messages
    result = subprocess.run(
        [settings.compiler, *words],
        stderr=subprocess.PIPE,
        env=english,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    return Outcome(result.returncode, result.stderr)


def _report(settings: Settings, command: arguments.Command, outcome: Outcome, words: list[str]) -> None:
    """Prints g++'s messages, after any diagnosis. `words` are flags with which g++ can read the source again."""
    if outcome.status != 0:
        own = OwnCode(_with_definitions(settings, words), Path(settings.root))
        sys.stderr.write(diagnosis.explain(outcome.messages, command.npu_arch, own))
    sys.stderr.write(outcome.messages)


def _with_definitions(settings: Settings, words: list[str]) -> str:
    """The preprocessed source, with the definitions of its macros."""
    end = words.index("-o") if "-o" in words else len(words)
    kept = [word for word in words[:end] + words[end + 2 :] if not word.startswith(("-M", "-fsyntax-only"))]
    result = subprocess.run([settings.compiler, *kept, "-E", "-dD"], capture_output=True, check=False)
    return result.stdout.decode("utf-8", errors="replace")
