"""Makes the job `other-tests`, which runs the tests that no op has.

A change of any op selects it, unless the kind knows its tests to be host tests of shared code.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from posixpath import basename, dirname, splitext

from npuci.config.builder import Build, Builder, Test
from npuci.kinds import KINDS
from npuci.kinds.base import Op, Sources
from npuci.kinds.generic import is_generic
from npuci.plan.all_ops import build_of_all
from npuci.plan.model import Job
from npuci.repo.naming import is_test, plain, subject_of
from npuci.repo.patterns import folders_above, holder_of, is_within, join
from npuci.repo.references import C_SUFFIXES, HEADER_SUFFIXES, NAMED, scan_python

NAME = "other-tests"
_HOLDS_TESTS = (  # its own, or those that it imports
    rb"\bdef test|\bclass \w*Test|__main__|\bTEST(?:_[FP])?\s*\(|\bimport\s+(?:\*|(?:\([^)]*?|[^\n]*?)\b[tT]est)"
)


def other_tests(
    builders: Sequence[Builder], ops: Sequence[Op], jobs: Mapping[str, Sequence[Job]], sources: Sources
) -> list[Op]:
    """Make a stand-in op for each builder whose `unpaired_tests` holds tests that none of `ops` has.

    `jobs` has those of each op. In a repo with no ops it needs no such test, since `test.run` may be `make test`.
    """
    found: list[Op] = []
    running = [op for op in ops if jobs[op.name]]
    for builder in (builder for builder in builders if builder.unpaired_tests):
        files = sorted({file for pattern in builder.unpaired_tests for file in sources.tree.glob(pattern)})
        tests = unpaired(files, [*ops, *found], builders, sources, named=builder.unpaired_tests)
        tests, host_command = KINDS[builder.kind].shared_host_tests(builder, tests) or (tests, "")
        if tests or not (ops or found):
            own = [op for op in running if (op.builder.kind, op.builder.ops) == (builder.kind, builder.ops)]
            other = Op(
                f"{NAME}-{len(found) + 1}" if found else NAME,
                "",
                builder.model_copy(update={"lint": "off"}),
                sources=(),
                tests=tuple(tests),
                needs=tuple(dict.fromkeys(place for op in running for place in (*op.sources, *op.needs))),
                archs=sources.claimed_archs,
                soc_folders=frozenset().union(*(op.soc_folders for op in running)),
                stands_for_all=True,
            )
            if host_command:
                other = _of_shared_code(other, host_command, [job for op in own for job in jobs[op.name]], sources)
            else:
                targets = {op.name: [job.target_name for job in jobs[op.name]] for op in own}
                build = build_of_all(builder, own, targets)
                other = replace(other, builder=other.builder.model_copy(update={"build": build}))
            found.append(other)
    return found


def _of_shared_code(other: Op, command: str, jobs: Sequence[Job], sources: Sources) -> Op:
    """Narrow a stand-in op to host tests of the shared folders in which they lie.

    It builds no op and takes no card. It runs on the target with the most jobs, and on one for each arch folder of its
    tests that this one does not read.
    """
    builder = other.builder
    steps = {
        "build": Build(inputs=builder.build.inputs),
        "host_test": builder.host_test.model_copy(update={"run": command}),
        "test": Test(),
    }
    counts = Counter(job.target_name for job in jobs if not job.target.build_only)
    archs = {job.target_name: job.target.archs for job in jobs}
    ranked = [name for name, _ in counts.most_common()]
    wanted = {sources.arch_of(test) for test in other.tests}
    readers = ([name for name in ranked if arch is None or arch in archs[name]] for arch in wanted)
    folders = {re.split(r"(?:^|/)tests?/", test)[0] for test in other.tests}
    return replace(
        other,
        builder=builder.model_copy(update=steps),
        host_tests=other.tests,
        needs=tuple(place for place in other.needs if is_within(place, folders)),
        targets=frozenset(name for names in readers for name in names[:1]),
        emulator_obstacle="The emulator cannot run the unit tests of shared code, since they need CANN.",
    )


def unpaired(
    files: Iterable[str], ops: Sequence[Op], builders: Sequence[Builder], sources: Sources, named: Collection[str] = ()
) -> list[str]:
    """Choose the files that are tests and that no op runs. One of `named` is a test whatever it is called."""
    runners = {place: op.name for op in ops for place in op.tests}
    shared = (place for builder in builders for place in builder.host_test.tests if "{" not in place)
    runners |= {file: NAME for place in shared for file in sources.tree.glob(place)}
    programs = {place: op.name for op in ops if not op.tests and not is_generic(op.builder) for place in op.sources}
    tests = [
        file
        for file in files
        if (file in named or (is_test(file) and "{" not in file))
        and not (holder_of(runners, file) or sources.ignored(file) or sources.tree.submodule_of(file))
        and not (file.endswith(C_SUFFIXES) and holder_of(programs, file))
    ]
    helpers = helpers_among(tests, sources).difference(named)
    return [test for test in tests if test not in helpers]


def helpers_among(tests: Collection[str], sources: Sources) -> set[str]:
    """Find the files that are only named like tests: those that hold none, and that serve others.

    That is a Python module that is imported, C++ with a header of its own, or the `main` of a GoogleTest program.
    """
    idle = set(tests) - sources.containing(tests, _HOLDS_TESTS)
    helpers = sources.containing(idle, rb"\bRUN_ALL_TESTS\b")
    with_header = [file for file in idle if f"{splitext(file)[0]}.h" in sources.tree]
    helpers |= set(with_header) - sources.containing(with_header, rb"\bmain\s*\(")
    if modules := [file for file in idle if file.endswith(".py")]:
        python = [file for file in sources.files("") if file.endswith(".py")]
        scanned = sources.scan(python, scan_python)
        names = {basename(file) for file in modules}
        naming = {each for each in set().union(*scanned.values()) if each[0] != NAMED and basename(each[1:]) in names}
        imports = ((file, basename(each[1:])) for file in python for each in naming.intersection(scanned.get(file, ())))
        imported = {name for file, name in imports if name != basename(file)}
        helpers.update(file for file in modules if basename(file) in imported)
    return helpers


def advice(other: Op, ops: Sequence[Op], sources: Sources) -> str:
    """Say how much the stand-in op holds, and what would move the most out of it."""
    if other.host_tests:
        return f"{len(other.tests)} unit tests of shared code make the job {other.name}, which takes no card."
    paired = {file for op in ops if op is not other for file in sources.files(*op.tests) if is_test(file)}
    share = f"{len(other.tests)} of {len(other.tests) + len(paired)} test files belong to no op."
    start = f"{share} They make the job {other.name}, which a change of any op selects."
    if all(op.stands_for_all for op in ops):
        start = f"No op is known, so any change runs all {len(other.tests)} test files, as the job {other.name}."
    if not other.tests:
        return f"No op is known, so the job {other.name} builds and tests the whole repo."
    for pattern, count in Counter(_patterns_named_like(other.tests, ops, sources)).most_common(1):
        if count > 1:
            return f"{start} {count} are named like the files of '{pattern}': if those are ops, add that to 'ops'."
    counts = Counter(folder for test in other.tests for folder in folders_above(test))
    folder = max((folder for folder, count in counts.items() if 2 * count > len(other.tests)), key=len)
    most = f"{counts[folder]} lie in {folder}/" if folder else "They lie in several folders"
    return f"{start} {most}: to move one, name it after its op, or add it to the op's 'tests' under 'ops'."


def _patterns_named_like(tests: Sequence[str], ops: Sequence[Op], sources: Sources) -> Iterator[str]:
    """Yield an `ops` pattern for each source file that no op owns and that one of the tests is named after."""
    subjects = {plain(subject_of(test)) for test in tests}
    owners = {place: op.name for op in ops for place in (*op.sources, *op.tests)}
    for file in sources.files(""):
        stem, ending = splitext(file.rpartition("/")[2])
        is_code = ending in (".py", *C_SUFFIXES) and ending not in HEADER_SUFFIXES
        if is_code and plain(stem) in subjects and not holder_of(owners, file):
            yield join(dirname(file), "{op}" + ending)
