"""Finds which jobs use an edited Python op, of all those that load it.

A package's `__init__.py` or a `conftest.py` may import every op. If an edit breaks that import, the op's own tests
fail too, since they load the same file. So only the jobs that go on to use the op have more to prove.
"""

from __future__ import annotations

from functools import cache, cached_property
from posixpath import dirname

from npuci.kinds.base import Op
from npuci.kinds.generic import is_generic
from npuci.plan.model import Job
from npuci.plan.project import Project
from npuci.plan.roots import Roots
from npuci.repo.patterns import all_above, is_within, join
from npuci.repo.registries import entries_of
from npuci.repo.searches import may_load_any_module
from npuci.repo.usage import CodeInUse
from npuci.results.model import JobId


class Users:
    """Tells which of a project's jobs run the code of an op's module."""

    def __init__(self, project: Project, roots: Roots, before: Project | None = None) -> None:
        """`before` is the project without the change, in which a module may have registered more."""
        self._before = before
        self._project = project
        self._roots = roots
        self._usage = cache(self._usage_of_jobs)
        self._loading_any = cache(self._jobs_loading_any)
        self._running = cache(self._jobs_running)

    def can_tell(self, path: str) -> bool:
        """Tell whether the file is a module of an op whose own jobs fail if it cannot be loaded."""
        op = self._op_of(path)
        if not op or not is_generic(op.builder) or op.name in self._project.config.pipeline.allow_untested:
            return False
        is_source = is_within(path, op.sources) and not is_within(path, op.tests)
        return is_source and path.endswith(".py") and self._project.tree.is_file(path)

    def uses(self, job: Job, path: str) -> bool:
        """Tell whether the job, which has the file among its inputs, may run its code."""
        owner = self._project.owner(path) or ""
        if job.op.stands_for_all or not self._project.runs_on(owner, job.target_name):
            return True
        return job.id in self._running(path) or self._may_use_anything(job)

    def _jobs_running(self, path: str) -> set[JobId]:
        op = self._op_of(path)
        assert op
        loaders = self._loaders_of(op)
        running = self._usage(loaders).calling(path, op.bare_name)
        return {*running, *self._loading_any(loaders), *self._jobs_that_lost_an_entry(path)}

    def _jobs_that_lost_an_entry(self, path: str) -> set[JobId]:
        """Return the jobs that ran the module before the change, if it may have left a registry since."""
        if not self._before or not may_have_left_a_registry(self._before, self._project, path):
            return set()
        return self._earlier._running(path) if self._earlier._op_of(path) else set()

    @cached_property
    def _earlier(self) -> Users:
        assert self._before
        return Users(self._before, self._before.roots)

    def _jobs_loading_any(self, loaders: frozenset[str]) -> list[JobId]:
        """List the jobs that use a module of an op which computes the name of another."""
        usage, project = self._usage(loaders), self._project
        of_ops = (file for file in usage.files() if file.endswith(".py") and file not in loaders and self._op_of(file))
        return usage.using(*(file for file in of_ops if may_load_any_module(project.tree, project.scans, file)))

    def _usage_of_jobs(self, loaders: frozenset[str]) -> CodeInUse[JobId]:
        jobs = (job for job in self._project.matrix if not job.op.stands_for_all)
        roots = {job.id: filter(self._project.tree.is_file, self._roots.of(job)) for job in jobs}
        return CodeInUse(self._project.calls.modules, roots, loaders.__contains__, through_torch=True)

    def _op_of(self, path: str) -> Op | None:
        return self._project.ops.get(self._project.owner(path) or "")

    def _may_use_anything(self, job: Job) -> bool:
        """Tell whether one of the job's own tests lists a folder or computes a module's name."""
        tests = (test for test in self._roots.for_target(job, job.op.tests) if test.endswith(".py"))
        return any(may_load_any_module(self._project.tree, self._project.scans, test) for test in tests)

    def _loaders_of(self, op: Op) -> frozenset[str]:
        """Return the `__init__.py` and `conftest.py` files that the op's own tests load, by name or by listing.

        An op without tests is `untested`, which fails the run whatever else is selected.
        """
        modules = self._project.calls.modules
        packages = frozenset(join(folder, "__init__.py") for folder in all_above(op.sources))
        tests = self._project.sources.files(*op.tests)
        if not tests:
            return packages.union(self._project.tree.by_name.get("conftest.py", ()))
        conftests = frozenset(join(folder, "conftest.py") for folder in all_above(tests))
        roots = frozenset(filter(self._project.tree.is_file, (*tests, *conftests)))
        at_once = (path for path in modules.loaded_by(roots) if path.endswith("__init__.py"))
        used = CodeInUse(modules, {op.name: roots}, packages.__contains__).files()
        loaders = (packages | conftests).intersection(used).union(at_once)
        tree, scans = self._project.tree, self._project.scans
        listing = [dirname(path) for path in loaders - conftests if may_load_any_module(tree, scans, path)]
        return loaders.union(path for path in tree.by_name.get("__init__.py", ()) if is_within(path, listing))


def may_have_left_a_registry(before: Project, after: Project, path: str) -> bool:
    """Tell whether an edited module no longer registers all that it did, so that only the base shows its users."""
    if not (path.endswith(".py") and before.tree.is_file(path) and after.tree.is_file(path)):
        return False
    old, new = (entries_of(project.tree, project.scans, path) for project in (before, after))
    return bool(old.registrars) and any(set(was) - set(now) for was, now in zip(old[:3], new[:3], strict=True))
