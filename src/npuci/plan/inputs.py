"""Lists a job's inputs. This one set of files decides selection, the cache keys and what a workspace holds."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import chain

from npuci.config.builder import StepSettings
from npuci.kinds import KINDS
from npuci.placeholders import Values, fill, names_in
from npuci.plan.model import Job
from npuci.plan.project import Project
from npuci.plan.roots import job_values
from npuci.repo.patterns import all_above, matcher

_VARIABLE = re.compile(
    rb"""(?:environ\[|environ\.get\(|getenv\()\s*["'](\w+)|["'](\w+)["'] (?:not )?in (?:os\.)?environ"""
)


def scan_variables(source: bytes) -> list[str]:
    """Gives the names of the environment variables that a Python file asks for."""
    return sorted({b"".join(names).decode() for names in _VARIABLE.findall(source)})


class Inputs:
    """Lists the inputs of a project's jobs: a job's roots, all that they use, and the files that every job gets."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.roots = project.roots
        self.sharing = project.sharing
        self._recent = lru_cache(8)(lambda closure, roots: closure(roots))  # a job's steps ask for the same few
        self._shared: dict[tuple[str, str], set[str]] = {}  # by target and build
        self._closure_of_matches = cache(lambda closure, patterns: closure(chain(*map(self.roots.matching, patterns))))

    def values(self, job: Job, *, of_host_test: bool = False) -> Values:
        """Returns what the job's placeholders stand for, in its build and test or else in its host test."""
        tests = self._tests(job, of_host_test=of_host_test)
        of_kind = KINDS[job.op.builder.kind].test_values(job.op, [*chain(*tests.values())], self.project.sources)
        values = {"tests": list(tests), **job_values(job), **of_kind}
        return values | {"tests": list(tests)} if of_host_test and job.op.host_tests else values

    def has_host_tests(self, job: Job) -> bool:
        """Tells whether the job's host test has anything to run."""
        op = job.op
        if not op.builder.host_test.run or job.target.build_only:
            return False
        files = [*chain(*self._tests(job, of_host_test=True).values())]
        if not files and (op.host_tests or "tests" in names_in(op.builder.host_test.run)):
            return False
        return KINDS[op.builder.kind].has_host_tests(op, job.arch, files)

    def lacks_for_card(self, job: Job) -> str:
        """Says why the job's kind would find nothing to run on a card, or ""."""
        return KINDS[job.op.builder.kind].lacks_for_card(job.op, job.arch, [*chain(*self._tests(job).values())])

    def _tests(self, job: Job, *, of_host_test: bool = False) -> dict[str, list[str]]:
        """Returns the places of one step's tests, each with its files. Those without any are left out."""
        places = (job.op.host_tests if of_host_test else ()) or job.op.tests
        others = frozenset() if of_host_test else self.project.host_only
        files = {place: [f for f in self.roots.for_target(job, [place]) if f not in others] for place in places}
        return {place: found for place, found in files.items() if found}

    def tests_passed_over(self, job: Job) -> list[str]:
        """Says why, for each test that the job's command would not run and that `allow_skipped` does not excuse."""
        op, files = job.op, [*chain(*self._tests(job).values())]
        excused = matcher(tuple(fill(pattern, job_values(job)) for pattern in op.builder.test.allow_skipped)).match
        passed_over = KINDS[op.builder.kind].tests_passed_over(op, files, self.project.sources)
        return [f"{file} {why}" for file, why in passed_over.items() if not excused(file)]

    def for_build(self, job: Job) -> set[str]:
        """Returns the inputs of the job's build."""
        return self._for_shared_build(job) if job.op.builder.build.shared else self._for_own_build(job)

    def for_test(self, job: Job) -> set[str]:
        """Returns the inputs of the job's test. With `sources`, they take in the op's share of the build's."""
        builder, host_only = job.op.builder, self.project.host_only
        if job.target.build_only:
            return self._for_own_build(job)
        roots = set(self.roots.of_op_tests(job)) - host_only
        if builder.test.sources:
            return (self._files(job, roots, builder.test) | self._for_own_build(job)) - host_only
        if not builder.build.artifacts:  # then only the op's own files stand for it
            roots |= self.roots.of_build(job) - self.roots.above_ops - self.roots.build_scripts
        files = self._files(job, roots, builder.test, without_build=True)
        command = fill("\n".join(builder.test.commands), job_values(job))
        built = self._for_own_build(job)
        compiled = self.sharing.compiled
        opened = (compiled.of_source(source) for source in compiled.searches if source in built)
        return files.union(self.sharing.lookups.seen_among(built, files, command), *opened) - host_only

    def for_host_test(self, job: Job) -> set[str]:
        """Returns the inputs of the job's host test: its own, the test's, and the op's share of the build's."""
        if not self.has_host_tests(job):
            return set()
        own = self._files(job, self.roots.of_op_tests(job), job.op.builder.host_test)
        return own | self.for_test(job) | self._for_own_build(job)

    def for_job(self, job: Job) -> set[str]:
        """Returns the inputs of all the job's steps."""
        return self.for_build(job) | self.for_host_test(job) | self.for_test(job)

    def asks_git(self, files: frozenset[str], step: StepSettings) -> bool:
        """Tells whether a step with these inputs asks git about its files, and so needs a repository."""
        return self.sharing.lookups.asks_git(files, "\n".join(step.commands), self.sharing.documents.build_scripts)

    def variables_read_by(self, files: Iterable[str]) -> set[str]:
        """Returns the names of the environment variables that these files' Python code asks for."""
        scanned = self.project.sources.scan((file for file in files if file.endswith(".py")), scan_variables)
        return set(chain(*scanned.values()))

    def fingerprint(self, job: Job) -> frozenset[tuple[str, str]]:
        """Returns a value that is equal in two trees exactly when the job's inputs are."""
        return frozenset((path, self.project.tree.entries[path]) for path in self.for_job(job))

    def _for_own_build(self, job: Job) -> set[str]:
        return self._files(job, self.roots.of_op_sources(job), job.op.builder.build)

    def _for_shared_build(self, job: Job) -> set[str]:
        """Lists all but the tests, since such a build packs files that no op names, and adds what its ops need."""
        key = job.target_name, job.op.builder.build.model_dump_json()
        if key not in self._shared:
            ops = (op for op in self.project.ops.values() if op.builder.build == job.op.builder.build)
            shares = (self._for_own_build(replace(job, op=op)) for op in ops)
            self._shared[key] = (self._not_ignored - self._only_for_tests).union(*shares)
        return self._shared[key]

    @cached_property
    def _only_for_tests(self) -> set[str]:
        """Returns the ops' tests, and the files of the folders around them that are named as folders of tests are."""
        ops, tree = self.project.ops.values(), self.project.tree
        places = {place for op in ops for place in op.tests if tree.under(place)}
        folders = {folder for folder in all_above(places) if folder.rpartition("/")[2] in ("test", "tests")}
        return {file for place in places | folders for file in tree.under(place)}

    def _files(
        self, job: Job, own_roots: Iterable[str], step: StepSettings, *, without_build: bool = False
    ) -> set[str]:
        sharing = self.sharing
        closure = sharing.closure_without_build if without_build else sharing.closure
        files: set[str] = self._recent(closure, frozenset(own_roots)) | (
            sharing.every_tests if without_build else sharing.everyones
        )
        for patterns in self.roots.patterns(job, step):
            files |= self._closure_of_matches(closure, patterns)
        return files if job.op.builder.workspace == "inputs" else files | self._not_ignored

    @cached_property
    def _not_ignored(self) -> set[str]:
        return set(self.project.sources.files(""))
