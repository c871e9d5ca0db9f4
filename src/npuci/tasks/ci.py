"""`ci` and `plan`."""

from __future__ import annotations

import ast
import gc
import json as jsonlib
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from invoke.context import Context

from npuci.errors import Exit, UsageError
from npuci.tasks.base import npuci_task
from npuci.tasks.selectors import SELECTORS, STEP_SELECTORS, list_here, parse_selection, plan_here, with_steps


@npuci_task(
    help=SELECTORS
    | STEP_SELECTORS
    | {
        "fresh": "Reuse no test result.",
        "no_cache": "Reuse no build and no test result.",
        "compare": "Also time the base commit's benchmarks, in turns on the same card, and fail on a regression.",
        "whole_tree": "Give each step every file of the repo, as the nightly does, and not only its inputs.",
        "k": "Only the tests that match this expression, as with pytest's -k.",
        "failed": "Only the jobs that did not pass when they last ran in this checkout.",
        "fail_fast": "Stop at the first failure.",
        "build_only": "Build, and test nothing. Needs no card.",
        "export": "Copy each job's artifacts to `<target>/<op>/` in this folder.",
        "verbose": "Print the steps' output as it comes.",
        "watch": "Keep running, and test what each saved edit reaches.",
        "jobs": "Builds at a time on this host. Default: one per CPU core.",
        "publish": "Also report to the forge: checks on the head commit, and one comment.",
        "forge": "github, gitlab, gitea, gitee or gitcode. Default: by the CI system's variables.",
        "api_url": "The base URL of the forge's API.",
        "repo": "The repository on the forge, as owner/name.",
        "pr": "The pull request's number.",
        "head": "The pull request's head commit.",
    }
)
def ci(
    _: Context,
    changed: bool = False,
    base: str | None = None,
    filelist: str | None = None,
    ops: str | None = None,
    targets: str | None = None,
    fresh: bool = False,
    no_cache: bool = False,
    compare: bool = False,
    jobs: str | None = None,
    publish: bool = False,
    forge: str | None = None,
    api_url: str | None = None,
    repo: str | None = None,
    pr: str | None = None,
    head: str | None = None,
    whole_tree: bool = False,
    k: str | None = None,
    failed: bool = False,
    fail_fast: bool = False,
    build_only: bool = False,
    export: str | None = None,
    verbose: bool = False,
    watch: bool = False,
    steps: str | None = None,
    event: str | None = None,
) -> Exit:
    """Plan, build, test and report. With no selector, the full matrix.

    Exit status: 0 passed or nothing to do, 1 the change is at fault, 2 usage or configuration,
    3 infrastructure, 130 interrupted. The results are in reports/.
    """
    gc.disable()  # until the run has started: imports and a plan leave no garbage to search for
    listing = list_here()
    from npuci.forge.context import Overrides
    from npuci.run.request import Options
    from npuci.tasks.ci_run import CiFlags, run_ci, watch_ci
    from npuci.tasks.process import withdraw_latest_here

    withdraw_latest_here()
    if jobs is not None and not (jobs.isdecimal() and int(jobs) > 0):
        raise UsageError(f"--jobs takes a whole number above 0, not '{jobs}'.")
    _refuse_empty({"-k": k, "--export": export})
    if k and not _is_expression(k):
        raise UsageError(f"-k: '{k}' is not an expression. Join parts of tests' names with and, or, not and brackets.")
    if build_only and (k or compare):
        raise UsageError(f"--build-only runs no test, so {'-k' if k else '--compare'} has no use. Leave one out.")
    if watch and publish:
        raise UsageError("--watch tests edits that are not committed, so it has nothing to --publish. Leave one out.")
    options = Options(
        fresh=fresh,
        no_cache=no_cache,
        compare=compare,
        whole_tree=whole_tree,
        keyword=k or "",
        fail_fast=fail_fast,
        build_only=build_only,
        quick=watch,
        export=Path(export).expanduser().absolute() if export else None,
    )
    selection = with_steps(parse_selection(changed, base, filelist, ops, targets), steps, event, pr)
    if k or build_only or watch:  # these are about the ops, so only the steps that are named run
        selection = replace(selection, steps=selection.steps or ())
    flags = CiFlags(
        selection,
        options,
        Overrides(forge=forge, api_url=api_url, repo=repo, pr=pr, head=head, base=base),
        only_failed=failed,
        build_slots=int(jobs) if jobs else None,
        verbose=verbose,
    )
    return watch_ci(flags) if watch else run_ci(flags, listing, publish=publish)


def _is_expression(keyword: str) -> bool:
    """Whether pytest could read it, so that a slip is refused before anything is built."""
    without_names = re.sub(r"[^\s()]+", lambda word: word[0] if word[0] in ("and", "or", "not") else "name", keyword)
    try:
        ast.parse(f"({without_names})", mode="eval")
    except SyntaxError:
        return False
    return True


def _refuse_empty(values: dict[str, str | None]) -> None:
    for flag, value in values.items():
        if value is not None and not value.strip():
            raise UsageError(f"{flag} is empty. Give it a value, or leave it out.")


@npuci_task(help=SELECTORS | STEP_SELECTORS | {"json": "Print JSON, for programs."})
def plan(
    _: Context,
    changed: bool = False,
    base: str | None = None,
    filelist: str | None = None,
    ops: str | None = None,
    targets: str | None = None,
    json: bool = False,
    steps: str | None = None,
    event: str | None = None,
) -> None:
    """Print the jobs that `ci` would run, and the chain of files that selected each."""
    gc.disable()  # a plan leaves no garbage to search for
    listing = list_here()
    from npuci.plan.coverage import tests_of
    from npuci.report.text import plan_lines, printable

    selection = with_steps(parse_selection(changed, base, filelist, ops, targets), steps, event)
    project, made = plan_here(listing, selection)
    if json:
        print(jsonlib.dumps(made.as_json(partial(tests_of, project.roots)), ensure_ascii=False, indent=1))
    else:
        print("\n".join(map(printable, plan_lines(made))))
