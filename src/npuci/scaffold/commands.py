"""Takes the commands that build and test from the repo itself: its build.sh, its workflows and its pyproject.toml."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from npuci.kinds.base import Sources
from npuci.placeholders import literal
from npuci.repo.patterns import folders_above, join
from npuci.scaffold.ci_files import CiCommand

_RUNS_TESTS = ("--run", "--test", "--tests", "--ut", "-u")
_BUILDS = re.compile(r"(?m)^\s*(?:make\b.*\bwheel\b|.*\b(?:build\.sh|bdist_wheel|pip3? wheel|-m build)\b).*")
_INSTALLS_WHEEL = re.compile(r"pip3? install\b.* (?:\./)?([\w./-]*/)?[\w.*-]*\.whl")
_PYTHON_PATH = re.compile(r"(?m)^pythonpath\s*=")
_PACKAGE = rb"\[(?:project|build-system)\]"


@dataclass(frozen=True)
class Commands:
    """Holds a builder's `build` and `test`, and says where they came from."""

    origin: str = ""  # a sentence
    settings: dict[str, object] = field(default_factory=dict)
    is_guess: bool = False
    for_one_op: bool = False  # whether they name an op, and so cannot serve the tests that no op has


def script_flags(sources: Sources) -> set[str]:
    """List the options that the root's build.sh names, itself or in the scripts that it takes in."""
    text = sources.text("build.sh")
    text += "".join(sources.text(script) for script in sources.tree.glob("scripts/*.sh") if script in text)
    labels = re.findall(r"(?m)^\s*((?:-[\w-]+(?:=\*)?\s*\|?\s*)+)\)", text)
    short = [f"-{letter}" for letters in re.findall(r"getopts\s+\S*?([a-zA-Z:]+)", text) for letter in letters]
    in_lists = [f"--{name}" for name in re.findall(r'"(\w+)=?"', text) if name in ("pkg", "ops", "soc")]
    named = re.findall(r"--(?:pkg|ops|soc)\b", text)
    return {*re.findall(r"-[\w-]+", " ".join(labels)), *short, *in_lists, *named}


def commands_for(paths: Collection[str], tests: Sequence[str], sources: Sources, ci: Sequence[CiCommand]) -> Commands:
    """Choose the commands for compiled ops at these paths, or with no paths for the repo as a whole.

    The repo's own test command is trusted with C++, but not where most of the `tests` are in Python.
    """
    in_python = 2 * sum(test.endswith(".py") for test in tests) > len(tests)
    project, *others = {_project_of(sources, path) for path in paths} or {None}
    if project and not others:  # they are a package of their own, below the root
        return _pip_wheels([project], sources)
    return (
        (None if in_python else _own_tests(sources, by_op=bool(paths)))
        or _wheel(sources, ci)
        or _each_in_its_folder(paths, sources, ci)
        or _plain_build(sources, by_op=bool(paths))
    )


def commands_beside_cann_ops(paths: Collection[str], sources: Sources) -> Commands | None:
    """Choose the build of the PyTorch ops that CANN's own repos keep in experimental/, and pack into a wheel."""
    lists = [join(path, "CMakeLists.txt") for path in paths if path.startswith("experimental/")]
    if len(sources.containing(lists, rb"(?m)^\s*add_sources\s*\(")) < len(paths) or "--pkg" not in script_flags(
        sources
    ):
        return None
    build = {"run": "bash build.sh --pkg --experimental --soc={soc} --ops={op}", "artifacts": "build_out/*.whl"}
    return Commands("The build is from the flags of build.sh.", {"build": build}, for_one_op=True)


def commands_for_python(paths: Collection[str], sources: Sources) -> Commands:
    """Choose the build of Python files. Without a wheel, tests might import whichever version the host has."""
    for file in ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"):
        if _PYTHON_PATH.search(sources.text(file)):
            return Commands(f"There is no build, since {file} tells pytest where the package is.")
    projects = sorted({project for path in paths if (project := _project_of(sources, path)) is not None})
    if any(projects) or (projects and any(path.startswith(("src/", "python/")) for path in paths)):
        return _pip_wheels(projects, sources)
    return Commands()


def _own_tests(sources: Sources, *, by_op: bool) -> Commands | None:
    """Use a build.sh that can run the tests too. It builds again as it does so."""
    flags = script_flags(sources)
    run = next((flag for flag in _RUNS_TESTS if flag in flags), None)
    if not run or (by_op and "--ops" not in flags):
        return None
    build = _with_flags(flags, by_op=by_op)
    settings: dict[str, object] = {"build": {"run": build}, "test": {"run": f"{build} {run}", "timeout": 3600}}
    return Commands("The commands are from the flags of build.sh.", settings, for_one_op=by_op)


def _wheel(sources: Sources, ci: Sequence[CiCommand]) -> Commands | None:
    """Build one wheel: as a job of the repo's CI does that goes on to install it, or else as the repo's files say."""
    for command in ci:
        job = [other for other in ci if (other.file, other.job) == (command.file, command.job)]
        build, install = _BUILDS.search(command.work), _INSTALLS_WHEEL.search("\n".join(step.script for step in job))
        if build and install and "$" not in build[0] and not command.folder:
            settings = _shared(literal(build[0].strip()), f"{install[1] or ''}*.whl")
            return Commands(f"The build is from the job {command.job} of {command.file}.", settings)
    script = sources.text("build.sh")
    if re.search(r"wheel|\.whl", script):
        folder = next((name for name in ("output", "dist") if re.search(rf"\b{name}\b", script)), "build_out")
        return Commands("The build is build.sh.", _shared("bash build.sh", f"{folder}/*.whl"), is_guess=True)
    return _pip_wheels([""], sources) if not script and _project_of(sources, "any") == "" else None


def _each_in_its_folder(paths: Collection[str], sources: Sources, ci: Sequence[CiCommand]) -> Commands | None:
    """Build each op on its own, where each is a CMake project."""
    lists = [join(path, "CMakeLists.txt") for path in paths]
    if 2 * len(sources.containing(lists, rb"(?im)^\s*project\s*\(")) <= len(paths):
        return None
    origin, run = "Each op's folder is a CMake project.", "cmake -S . -B build && cmake --build build"
    for command in ci:
        if command.folder in paths and command.is_portable and re.search(r"\bcmake\b", command.work):
            origin = f"The build is that of {command.folder} in {command.file}."
            run = literal(" && ".join(command.work.splitlines()))
            break
    build = {"run": f"cd {{path}} && {run}", "artifacts": "{path}/build/**"}
    return Commands(origin, {"build": build}, is_guess=True, for_one_op=True)


def _plain_build(sources: Sources, *, by_op: bool) -> Commands:
    if "build.sh" in sources.tree:
        run = _with_flags(script_flags(sources), by_op=by_op)
        build = {"build": {"run": run, "artifacts": "build/**", "shared": "{op}" not in run}}
        return Commands(
            "The build is from the flags of build.sh.", dict(build), is_guess=True, for_one_op="{op}" in run
        )
    for file, run in (("CMakeLists.txt", "cmake -S . -B build && cmake --build build"), ("Makefile", "make")):
        if file in sources.tree:
            return Commands(f"The build is the usual one for {file}.", _shared(run, "build/**"), is_guess=True)
    return Commands("No build was found.", is_guess=by_op)


def _with_flags(flags: Collection[str], *, by_op: bool) -> str:
    return "bash build.sh" + " --soc={soc}" * ("--soc" in flags) + " --ops={op}" * (by_op and "--ops" in flags)


def _pip_wheels(projects: Sequence[str], sources: Sources) -> Commands:
    folders = " ".join(shlex.quote(f"./{folder}") if folder else "." for folder in projects)
    run = literal(f"python -m pip wheel --no-deps --no-build-isolation --wheel-dir dist {folders}")
    files = (join(folder, name) for folder in projects for name in ("pyproject.toml", "setup.py"))
    origin = f"The build makes a wheel from {', '.join(filter(sources.tree.is_file, files))}."
    return Commands(origin, _shared(run, "dist/*.whl"))


def _shared(run: str, artifacts: str) -> dict[str, object]:
    return {"build": {"run": run, "artifacts": artifacts, "shared": True}}


def _project_of(sources: Sources, file: str) -> str | None:
    """Find the nearest folder above the file that pip can make a wheel of."""
    for folder in folders_above(file):
        if join(folder, "setup.py") in sources.tree or sources.containing([join(folder, "pyproject.toml")], _PACKAGE):
            return folder
    return None
