"""Reports what no job covers: as notes on every run, and as failures where a change touches it."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator

from npuci.errors import some
from npuci.plan.diff import TreeDiff
from npuci.plan.model import CONFIGURATION, Job
from npuci.plan.other_tests import advice
from npuci.plan.project import Project
from npuci.plan.roots import Roots
from npuci.repo.comments import c_code, text_of
from npuci.repo.patterns import all_above, folders_above, matcher
from npuci.repo.references import C_SUFFIXES, HEADER_SUFFIXES

_NAMES_SHOWN = 10
_NAMED_AS_TEST = re.compile(r"(?:(?:^|[/_])test(?:_[^/]*)?\.(?:py|cpp|cc|sh)|\.csv)$")
_OWN_THE_TESTS = "Add them to a builder's 'tests' or 'unpaired_tests', or to 'ignore'."


def coverage_notes(project: Project) -> Iterator[str]:
    """Say what no run of this configuration ever proves."""
    if strays := project.sharing.stray_tests:
        yield f"Tests that no op owns never run: {some(strays, _NAMES_SHOWN)}. {_OWN_THE_TESTS}"
    ops = list(project.ops.values())
    yield from (advice(op, ops, project.sources) for op in ops if op.stands_for_all)
    if idle := project.ops.keys() - {job.op.name for job in project.matrix}:
        yield f"Ops that support none of the targets' SoCs never run: {some(sorted(idle), _NAMES_SHOWN)}."


def uncovered(diff: TreeDiff, reaching_jobs: Container[str]) -> list[str]:
    """Return a sentence, with the remedy, for each changed file that no job would prove.

    `reaching_jobs` holds the changed files that are inputs of some job.
    """
    project = diff.after
    present = {path for path in diff.paths if path in project.tree}
    loose, gone = project.sharing.untraced_among(present), diff.before.sharing.untraced_among(diff.paths - present)
    problems = {}
    for path in present:
        if path not in reaching_jobs and not project.ignored(path) and not CONFIGURATION.match(path):
            problems[path] = _why_no_job(project, path)
    for path in _kernels(project, loose):
        problems[path] = (
            "it is a kernel that no op owns or includes. Move it to where a builder's 'ops' finds it, such as an op's "
            "arch folder. If every build compiles it, add it to 'build.inputs'; if none does, to 'ignore'."
        )
    if loose or gone:
        strays = project.sharing.stray_tests
        # A deleted file counts only if a test that is left as it was still names it.
        users = _named_by(diff.before, [test for test in strays if test not in diff.paths], gone)
        users |= _beside(project, strays, loose) | _named_by(project, strays, loose)
        for path, test in users.items():
            problems[path] = f"only tests that no op owns use it, such as {test}, so they never run. {_OWN_THE_TESTS}"
        for path in loose.intersection(strays):
            problems[path] = f"no op owns its tests, so they never run. {_OWN_THE_TESTS}"
    lines = [f"{path} {diff.verb(path)}, but {problem}" for path, problem in sorted(problems.items()) if problem]
    return lines + [
        f"{test} ran as a test of '{op}', and with this change no op owns it, so it never runs. Remove it with what it "
        "tests, or add it to an op's 'tests' or a builder's 'unpaired_tests'."
        for test, op in _orphans(diff, has_deleted=len(present) < len(diff.paths))
    ]


def _orphans(diff: TreeDiff, *, has_deleted: bool) -> Iterator[tuple[str, str]]:
    """Yield each test that the change leaves as it was and takes from its op, with that op.

    Finding the base's ops takes time, and without a deletion only code can have parted the two.
    """
    by_use = matcher(tuple(pattern for builder in diff.after.builders for pattern in builder.tests_by_use)).match
    for test in diff.after.sharing.stray_tests:
        if test not in diff.paths and (has_deleted or by_use(test)) and (op := diff.before.owner(test)):
            yield test, op


def tests_of(roots: Roots, job: Job) -> list[str]:
    """List a job's tests. Of a folder that has files named as tests or tables of cases, those stand for the rest."""
    tests: set[str] = set()
    for place in () if job.target.build_only else job.op.tests:
        files = list(roots.for_target(job, [place]))
        tests.update([file for file in files if _NAMED_AS_TEST.search(file)] or files)
    return sorted(tests)


def scan_kernel(source: bytes) -> list[str]:
    """Return one line if the source defines a kernel, else none."""
    return ["kernel"] if re.search(r"\b__global__\b", c_code(text_of(source))) else []


def _why_no_job(project: Project, path: str) -> str:
    """Why the file is no job's input, or "" where the configuration excuses that."""
    op = project.owner(path)
    if not op:
        return "only files that no job builds or tests use it. Add a target for their op, or add it to 'ignore'."
    if op in project.config.pipeline.allow_untested:
        return ""
    if any(project.jobs_of(project.ops[op])):
        arch = project.sources.arch_of(path)
        return f"'{op}' has no job on a target for {arch}. Give the op one, move the file, or add it to 'ignore'."
    return f"'{op}' supports none of the targets. Add a target for its SoC, or add the op to 'allow_untested'."


def _kernels(project: Project, paths: set[str]) -> list[str]:
    sources = [path for path in paths if path.endswith(C_SUFFIXES) and not path.endswith(HEADER_SUFFIXES)]
    scanned = project.sources.scan(sources, scan_kernel)
    return [path for path in sources if path.endswith((".asc", ".cce")) or scanned.get(path)]


def _named_by(project: Project, tests: list[str], paths: set[str]) -> dict[str, str]:
    """Return those of `paths` that one of the tests uses, however indirectly, each with such a test."""
    if not paths:
        return {}
    return {path: test for test in reversed(tests) for path in paths & project.graph.closure([test])}


def _beside(project: Project, tests: list[str], paths: set[str]) -> dict[str, str]:
    """Return those of `paths` that lie in a test's folder, unless that folder also holds an op's files."""
    around_ops = all_above(path for op in project.ops.values() for path in (*op.sources, *op.tests)) | {""}
    folders = {folder: test for test in reversed(tests) if (folder := test.rpartition("/")[0]) not in around_ops}
    return {path: folders[folder] for path in paths for folder in folders_above(path) if folder in folders}
