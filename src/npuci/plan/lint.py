"""`lint`: the violations in the ops of a plan."""

from __future__ import annotations

from collections.abc import Collection

from npuci.kinds import KINDS
from npuci.kinds.base import Op, Sources
from npuci.lint import Violation
from npuci.plan.model import Plan
from npuci.plan.project import Project


def lint_job(sources: Sources, op: Op, archs: Collection[str]) -> list[Violation]:
    """What the checks of the op's kind find in its files for one target."""
    return KINDS[op.builder.kind].linter.check_sources(sources, op, archs)


def lint(project: Project, plan: Plan) -> list[Violation]:
    """The violations in the plan's ops, each once. It checks the ops of builders that say `lint: off` too."""
    violations = {violation for job in plan.jobs for violation in lint_job(project.sources, job.op, job.target.archs)}
    to_test = {job.op.name for job in plan.jobs if not job.target.build_only}
    for name in to_test.difference(project.config.pipeline.allow_untested):
        op = project.ops[name]
        violations.update(KINDS[op.builder.kind].linter.check_tests(project.sources, op))
    return sorted(violations)
