"""Defines the tasks `init`, `new-op` and `lint`."""

from __future__ import annotations

from pathlib import Path

from invoke.context import Context

from npuci.errors import Exit, UsageError
from npuci.tasks.base import npuci_task
from npuci.tasks.selectors import SELECTORS, list_here, parse_selection, plan_here, show_progress
from npuci.tasks.stdout import print_lines


@npuci_task(help={"workflow": "Also write the CI workflow files for github, gitlab, gitea, gitee or gitcode."})
def init(_: Context, workflow: str | None = None) -> None:
    """Write pipeline.yaml and tasks.py for the op repo in this folder. It overwrites nothing."""
    from npuci.forge.context import known_forge
    from npuci.scaffold.init import init as flow

    if workflow == "":
        raise UsageError("--workflow is empty. Name a forge, such as github.")
    show_progress()
    print_lines(flow(Path.cwd(), known_forge(workflow or "", "--workflow")))


@npuci_task(
    help={
        "name": "The op's name, in snake_case.",
        "arch": "Its arch folders, with commas between them, or the flag again. Default: those of all targets.",
        "category": "The folder that it goes into, such as llm. Default: the one that has most ops.",
    },
    iterable=["arch"],
)
def new_op(_: Context, name: str, arch: list[str] | None = None, category: str | None = None) -> None:
    """Scaffold a torch-extension op and its test, which pass as they stand: new-op NAME."""
    from npuci.config.load import load_config
    from npuci.plan.project import Project
    from npuci.scaffold.new_op import new_op as flow

    archs = [word.strip() for given in arch or () for word in given.split(",")]
    for path in flow(Project(load_config()), name, archs, category):
        print(f"Wrote {path}")
    print(f"Build and test it with: npuci ci --ops {name}")


@npuci_task(help=SELECTORS | {"errors_only": "Count the warnings, but do not print them."})
def lint(
    _: Context,
    changed: bool = False,
    base: str | None = None,
    filelist: str | None = None,
    ops: str | None = None,
    targets: str | None = None,
    errors_only: bool = False,
) -> Exit:
    """Check the ops' files without building them. Exit status 1 means errors; warnings alone give 0."""
    from npuci.plan.lint import lint as flow

    project, plan = plan_here(list_here(), parse_selection(changed, base, filelist, ops, targets))
    findings = flow(project, plan)
    print_lines(str(finding) for finding in findings if finding.is_error or not errors_only)
    errors = sum(finding.is_error for finding in findings)
    print(f"Ops: {len({job.op.name for job in plan.jobs})}. Errors: {errors}. Warnings: {len(findings) - errors}.")
    if findings:
        print("To suppress one, put `npuci: ignore[RULE]` in a comment on its line, or list RULE in 'lint_ignore'.")
    return Exit.FAILED if errors else Exit.PASSED
