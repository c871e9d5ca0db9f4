"""Proposes builders for the ops that no kind recognises."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from npuci.kinds.base import Builder, Op, Sources
from npuci.kinds.chips import soc_of_folder
from npuci.kinds.generic import places_found
from npuci.kinds.opdef import ANY_SOC, scan_definition
from npuci.repo.patterns import folders_above, join
from npuci.repo.references import is_test_file
from npuci.scaffold.evidence import PARTS, find_ops
from npuci.scaffold.known_layouts import lacking_flags
from npuci.scaffold.proposal import Proposal

_DOUBTS = (
    "The build is a guess. Check its command, and that 'artifacts' names what the tests need of it.",
    "The tests are run with pytest, or as plain scripts. If they need more, set 'test.run'.",
)


def propose_others(sources: Sources, known: Sequence[Op]) -> Iterator[Proposal]:
    """Propose builders for what lies outside the known ops. Beside those, a guess is commented out."""
    owned = {file for op in known for place in (*op.sources, *op.tests) for file in sources.tree.under(place)}
    free = [file for file in sources.files("") if file not in owned and not sources.tree.submodule_of(file)]
    tests = [file for file in free if file.endswith(".py") and is_test_file(file) and "{" not in file]
    by_use: dict[str, object] = {"tests_by_use": _places_of(tests)} if tests else {}
    ops = find_ops(sources, free, [op.path for op in known])
    python = [path for path in ops if path.endswith(".py")]
    if compiled := [path for path in ops if path not in python]:
        draft = _builder(compiled if known else ops, sources, by_use | {"build": _guess_build(sources)})
        yield replace(draft, socs=_socs(compiled, sources), doubts=_DOUBTS, commented_out=bool(known))
    if python and (known or not compiled):
        projects = sorted({project for path in python if (project := _project_of(sources, path)) is not None})
        if any(projects) or (projects and any(path.startswith(("src/", "python/")) for path in python)):
            by_use["build"] = _wheels(projects)  # or the tests would import whichever version the host has
        yield _builder(python, sources, by_use)


def _builder(paths: Collection[str], sources: Sources, settings: dict[str, object]) -> Proposal:
    """Make a builder with a pattern for each folder of ops. Compiled code that is no op is excluded."""
    groups = defaultdict(set)
    for path in paths:
        mark = next((f"/{part}" for part in PARTS if sources.files(f"{path}/{part}")), "")
        ending = posixpath.splitext(path)[1] if sources.tree.is_file(path) else mark
        groups[join(posixpath.dirname(path), "{op}" + ending)].add(path)
    found = {path for pattern in groups for path in places_found(Builder(kind="generic"), pattern, sources)}
    shared = sorted(path for path in found.difference(paths) if "/ops/" not in path or not path.endswith(".py"))
    return Proposal("generic", tuple(sorted(groups)), settings, shared=tuple(shared))


def _socs(paths: Sequence[str], sources: Sources) -> tuple[frozenset[str], ...]:
    """Choose the SoCs of the ops' arch folders, and those that at least half of their definitions name."""
    files = sources.files(*paths)
    hosts = [file for file in files if "/op_host/" in file and file.endswith(".cpp")]
    named = [socs for socs in sources.scan(hosts, scan_definition).values() if socs and ANY_SOC not in socs]
    counts = Counter(soc for socs in named for soc in socs)
    of_folders = {soc for arch in set(map(sources.arch_of, files)) if arch and (soc := soc_of_folder(arch))}
    return (frozenset(soc for soc, count in counts.items() if 2 * count >= len(named)) or frozenset(of_folders),)


def _project_of(sources: Sources, file: str) -> str | None:
    """Find the nearest folder above the file that pip can make a wheel of."""
    for folder in folders_above(file):
        if join(folder, "setup.py") in sources.tree or "[project]" in sources.text(join(folder, "pyproject.toml")):
            return folder
    return None


def _guess_build(sources: Sources) -> dict[str, object]:
    script = sources.text("build.sh")
    if not script and ("setup.py" in sources.tree or "[build-system]" in sources.text("pyproject.toml")):
        return _wheels([""])
    if not script:
        return {"run": "cmake -S . -B build && cmake --build build", "artifacts": "build/**", "shared": True}
    if re.search(r"wheel|\.whl", script):
        folder = next((name for name in ("output", "dist") if re.search(rf"\b{name}\b", script)), "build_out")
        return {"run": "bash build.sh", "artifacts": f"{folder}/*.whl", "shared": True}
    if lacking_flags(sources, ("ops", "soc")):
        return {"run": "bash build.sh", "artifacts": "build/**", "shared": True}
    return {"run": "bash build.sh --soc={soc} --ops={op}", "artifacts": "build/**"}


def _wheels(projects: Iterable[str]) -> dict[str, object]:
    folders = " ".join(shlex.quote(f"./{folder}") if folder else "." for folder in projects)
    run = f"python -m pip wheel --no-deps --no-build-isolation --wheel-dir dist {folders}"
    return {"run": run, "artifacts": "dist/*.whl", "shared": True}


def _places_of(tests: Iterable[str]) -> list[str]:
    """Name the folders at the root that hold the tests, and the tests that lie at the root themselves."""
    return sorted({test.partition("/")[0] for test in tests})
