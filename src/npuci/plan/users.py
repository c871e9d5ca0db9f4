"""Finds which jobs use an edited Python op, of all those that load it.

A package's `__init__.py` or a `conftest.py` may import every op. If an edit breaks that import, the op's own tests
fail too, since they load the same file. So only the jobs that go on to use the op have more to prove.
"""

from __future__ import annotations

from functools import cache

from npuci.kinds.base import Op
from npuci.kinds.generic import is_generic
from npuci.plan.model import Job
from npuci.plan.project import Project
from npuci.plan.roots import Roots
from npuci.repo.patterns import all_above, is_within, join
from npuci.repo.searches import ANYTHING
from npuci.repo.usage import CodeInUse, Modules


class Users:
    """Tells which of a project's jobs run the code of an op's module."""

    def __init__(self, project: Project, roots: Roots) -> None:
        self._project = project
        self._roots = roots
        self._modules = Modules(project.graph)
        self._usage = cache(lambda roots, loaders: CodeInUse(self._modules, roots, loaders.__contains__))
        self._loaders = cache(self._loaders_of)

    def can_tell(self, path: str) -> bool:
        """Tell whether the file is a module of an op whose own jobs fail if it cannot be loaded."""
        op = self._op_of(path)
        if not op or not is_generic(op.builder) or op.name in self._project.config.pipeline.allow_untested:
            return False
        is_source = is_within(path, op.sources) and not is_within(path, op.tests)
        return is_source and path.endswith(".py") and self._project.tree.is_file(path)

    def uses(self, job: Job, path: str) -> bool:
        """Tell whether the job, which has the file among its inputs, may run its code."""
        op = self._op_of(path)
        assert op
        if not self._project.job(op.name, job.target_name) or self._may_use_anything(job):
            return True
        roots = frozenset(filter(self._project.tree.is_file, self._roots.of(job)))
        usage = self._usage(roots, self._loaders(op.name))
        return path in usage.files or op.bare_name in usage.strings  # as in `get_op("relu")`

    def _op_of(self, path: str) -> Op | None:
        return self._project.ops.get(self._project.owner(path) or "")

    def _may_use_anything(self, job: Job) -> bool:
        """Tell whether one of the job's own tests lists a folder or computes a module's name."""
        searches = self._project.graph.searches
        tests = self._roots.for_target(job, job.op.tests)
        return any(search in (ANYTHING, "*.py") for test in tests for search in searches.get(test, ()))

    def _loaders_of(self, name: str) -> frozenset[str]:
        """Return the `__init__.py` and `conftest.py` files that the op's own tests load.

        An op without tests is `untested`, which fails the run whatever else is selected.
        """
        op = self._project.ops[name]
        packages = frozenset(join(folder, "__init__.py") for folder in all_above(op.sources))
        tests = self._project.sources.files(*op.tests)
        if not tests:
            return packages.union(self._project.tree.by_name.get("conftest.py", ()))
        conftests = frozenset(join(folder, "conftest.py") for folder in all_above(tests))
        roots = frozenset(filter(self._project.tree.is_file, (*tests, *conftests)))
        at_once = (path for path in self._modules.loaded_by(roots) if path.endswith("__init__.py"))
        return ((packages | conftests) & CodeInUse(self._modules, roots, packages.__contains__).files).union(at_once)
