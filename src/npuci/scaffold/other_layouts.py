"""Proposes builders for the ops that no kind recognises, and for the tests that no op has."""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from npuci.errors import some
from npuci.kinds.base import Op, Sources
from npuci.kinds.chips import soc_of_folder
from npuci.kinds.generic import BY_ARCH, arch_folders, places_found
from npuci.kinds.opdef import ANY_SOC, scan_definition
from npuci.repo.naming import is_test, plain, subject_of
from npuci.repo.patterns import all_above, folders_above, join
from npuci.scaffold.ci_files import CiCommand
from npuci.scaffold.commands import Commands, commands_beside_cann_ops, commands_for, commands_for_python
from npuci.scaffold.evidence import PARTS, bindings_among, find_ops, is_example
from npuci.scaffold.proposal import Proposal

_CHECK_BUILD = "The build is a guess. Check its command, and that 'artifacts' names what the tests need of it."
_AFFIXES = re.compile(r"((?:kernel|op)_)?.+?((?:_kernel|_op)?\.\w+)")


def propose_others(
    sources: Sources, known: Sequence[Op], taken: Sequence[str], ci: Sequence[CiCommand]
) -> Iterator[Proposal]:
    """Propose builders for the ops that lie outside the known ones, and outside the places that are `taken`.

    Beside known ops, an example that is a package of its own gets a builder of its own.
    """
    places = [*taken, *(place for op in known for place in (*op.sources, *op.tests))]
    owned = {file for place in places for file in sources.tree.under(place)}
    free = [file for file in sources.files("") if file not in owned and not sources.tree.submodule_of(file)]
    packages = [file.rpartition("/")[0] for file in free if known and file.endswith("/setup.py") and is_example(file)]
    parts = defaultdict(list)
    for file in free:
        parts[next((folder for folder in packages if file.startswith(f"{folder}/")), "")].append(file)
    for package, files in sorted(parts.items()):
        yield from _propose_among(files, sources, known, ci, with_examples=bool(package) or not packages)


def _propose_among(
    free: Sequence[str], sources: Sources, known: Sequence[Op], ci: Sequence[CiCommand], *, with_examples: bool
) -> Iterator[Proposal]:
    ops = find_ops(sources, [file for file in free if with_examples or not is_example(file)], [op.path for op in known])
    python = {path: certain for path, certain in ops.items() if path.endswith(".py")}
    compiled = {path: certain for path, certain in ops.items() if path not in python}
    tests = [file for file in free if is_test(file) and "{" not in file]
    if compiled:
        commands = commands_for(compiled, _tests_of(compiled, tests), sources, ci)
        if known and (by_name := commands_beside_cann_ops(compiled, sources)):
            commands = by_name
        elif known and commands.is_guess and isinstance(build := commands.settings.get("build"), dict):
            build.pop("shared", None)  # the repo's main build is that of the known ops, so these need not be in it
        in_one_package = not commands.for_one_op and "build" in commands.settings
        proposal = _builder(ops if in_one_package else compiled, tests, commands, sources)
        archs = frozenset().union(*(arch_folders(path, sources) for path in compiled))
        yield replace(proposal, socs=_socs(compiled, sources), archs=archs)
        bindings = bindings_among([path for path, certain in python.items() if not certain], compiled)
        python = {} if in_one_package else {path: python[path] for path in python if path not in bindings}
    if python:
        yield _builder(python, tests, commands_for_python(python, sources), sources)


def propose_for_tests(tests: Sequence[str], sources: Sources, ci: Sequence[CiCommand]) -> Iterator[Proposal]:
    """Propose builders with no ops, for tests that the others cannot run.

    A repo's own test command is trusted to run its C++ tests, but not those in Python.
    """
    commands = commands_for((), (), sources, ci)
    compiled = [test for test in tests if not test.endswith((".py", ".sh"))]
    rest = [test for test in tests if test not in compiled]
    has_wheel = ".whl" in str(commands.settings)
    if "test" not in commands.settings and (compiled or has_wheel):
        groups = [(commands, list(tests))]
    else:
        groups = [(commands_for_python(rest, sources), rest), (commands, compiled)]
    for own, group in groups:
        if group or (not tests and "test" in own.settings):
            places = places_of(group, set(tests).difference(group)) or ["."]
            proposal = _proposal((), {"unpaired_tests": places}, own)
            unsure = [f"Check that the test command runs {some(group)}."] if group and "test" in own.settings else []
            yield replace(proposal, doubts=(*proposal.doubts, *unsure))


def places_of(tests: Collection[str], others: Collection[str] = ()) -> list[str]:
    """Name the outermost folders below the root that hold some of the tests and none of the `others`."""
    mixed = all_above(others) | {""}
    places = ((test[:end] for end, letter in enumerate(f"{test}/") if letter == "/") for test in tests)
    return sorted({next(place for place in above if place not in mixed) for above in places})


def _builder(ops: Mapping[str, bool], tests: Sequence[str], commands: Commands, sources: Sources) -> Proposal:
    """Make a builder whose patterns find exactly these ops."""
    groups = defaultdict(set)
    for path in ops:
        groups[_pattern(path, sources)].add(path)
    patterns: list[str] = []
    excluded: set[str] = set()
    for pattern, paths in sorted(groups.items(), key=lambda group: f"{group[0]}~"):  # one with a mark comes first
        others = places_found(pattern, (), sources).keys() - ops.keys()
        is_close = len(others) <= len(paths) and others.isdisjoint(all_above(ops))
        patterns += [pattern] if is_close else sorted(paths)
        excluded |= others if is_close else set()
    settings: dict[str, object] = {"tests_by_use": places_of(tests)} if tests else {}
    proposal = _proposal(tuple(patterns), settings, commands)
    doubts = list(proposal.doubts)
    if guessed := [path for path, certain in ops.items() if not certain]:
        doubts.append(f"Only a test's name says that these are ops: {some(guessed, 12)}. Exclude any that is not.")
    in_python = [test for test in _tests_of(ops, tests) if test.endswith(".py")]
    if in_python and "test" in commands.settings:
        doubts.append(f"Check that the test command also runs the tests in Python, such as {in_python[0]}.")
    return replace(proposal, shared=tuple(sorted(excluded)), doubts=tuple(doubts))


def _tests_of(paths: Collection[str], tests: Sequence[str]) -> list[str]:
    """Choose the tests that lie in one of the ops or have its name."""
    names = {plain(PurePosixPath(path).stem) for path in paths}
    return [
        test for test in tests if plain(subject_of(test)) in names or not set(folders_above(test)).isdisjoint(paths)
    ]


def _proposal(patterns: tuple[str, ...], settings: dict[str, object], commands: Commands) -> Proposal:
    """Make a generic builder. Its steps get the whole tree, since nothing says what its commands read."""
    return Proposal(
        "generic",
        patterns,
        settings | {"workspace": "tree"} | commands.settings,
        doubts=(_CHECK_BUILD,) if commands.is_guess else (),
        origin=commands.origin,
        runs_any_test=not commands.for_one_op and "test" not in commands.settings,
    )


def _pattern(path: str, sources: Sources) -> str:
    """Write the pattern that finds an op and its like in the same folder."""
    folder, name = posixpath.split(path)
    if name.endswith(".py"):
        return join(folder, "{op}.py")
    if sources.tree.is_file(path) and (affixes := _AFFIXES.fullmatch(name)):
        return join(folder, f"{affixes[1] or ''}{{op}}{affixes[2]}")
    marks = [f"/{part}" for part in PARTS if sources.files(f"{path}/{part}")]
    return join(folder, "{op}") + (marks[0] if marks else BY_ARCH if arch_folders(path, sources) else "")


def _socs(paths: Collection[str], sources: Sources) -> tuple[frozenset[str], ...]:
    """Choose the SoCs of the ops' arch folders, and those that at least half of their definitions name."""
    hosts = [file for file in sources.files(*paths) if "/op_host/" in file and file.endswith(".cpp")]
    named = [socs for socs in sources.scan(hosts, scan_definition).values() if socs and ANY_SOC not in socs]
    counts = Counter(soc for socs in named for soc in socs)
    of_folders = (soc_of_folder(arch) for path in paths for arch in arch_folders(path, sources))
    return (frozenset(soc for soc, count in counts.items() if 2 * count >= len(named)).union(filter(None, of_folders)),)
