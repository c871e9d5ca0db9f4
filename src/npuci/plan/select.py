"""Which jobs a change selects, and why."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from npuci.config.base import Trigger
from npuci.config.steps import ALL_JOBS
from npuci.errors import UsageError, suggest
from npuci.plan.checks import check
from npuci.plan.coverage import coverage_notes, uncovered
from npuci.plan.diff import TreeDiff
from npuci.plan.inputs import Inputs
from npuci.plan.model import CONFIGURATION, Job, Plan, StepJob
from npuci.plan.project import Project
from npuci.plan.roots import Roots
from npuci.plan.shared_builds import with_shared_builds
from npuci.plan.sharing import Sharing
from npuci.plan.steps import named_steps, on_targets, reached_steps, with_needs
from npuci.plan.users import Users, may_have_left_a_registry
from npuci.repo.git import Git
from npuci.repo.patterns import all_above
from npuci.repo.reach import Reach
from npuci.repo.references import C_SUFFIXES
from npuci.repo.tree import Tree
from npuci.results.model import JobId

_REASONS_SHOWN = 5
_NO_CHANGE = "No file differs from {}. To test commits that the base already has, name an earlier one with --base."
_NONE_LISTED = "{} lists no path. If something did change, check the command that wrote it."


@dataclass(frozen=True)
class Selection:
    """The selectors of `ci` and `plan`. Changes add up; `ops` and `targets` narrow the result."""

    changed: bool = False
    base: str = ""  # a ref; default: the main branch
    filelist: Path | None = None
    ops: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    steps: tuple[str, ...] | None = None  # only these of the repo's own steps, with what they need; () for none
    event: Trigger = "manual"  # what the steps' `when` sees


def make_plan(project: Project, selection: Selection) -> Plan:
    """Check the configuration against the project, and choose the jobs that the selection asks for."""
    with ThreadPoolExecutor() as pool:  # git lists the base while the ops are found
        earlier = pool.submit(lambda: project.at(merge_base(project, selection.base))) if selection.changed else None
        check(project)
        selection = _with_matrices_expanded(project, selection)
        _check_names(project, selection)
    diff = TreeDiff.between(earlier.result(), project) if earlier else None
    base = diff.before.tree.commit if diff else ""
    if diff and not diff.paths and not selection.base and Git(project.config.root).is_shallow():
        raise UsageError(
            "This is a shallow clone, and no base was named, so HEAD could be compared only with itself. "
            "Run `git fetch --unshallow` (in CI, set the fetch depth to 0), and name the base with --base."
        )
    if selection.filelist:
        listed = TreeDiff.listed(selection.filelist, project)
        diff = replace(diff, paths=diff.paths | listed.paths) if diff else listed
    if diff:
        plan = select(diff)
    else:
        reasons = ("named by --ops",) if selection.ops else ("the full matrix",)
        plan = Plan(tuple(replace(job, reasons=reasons) for job in project.matrix))
    notes = []
    if diff and not diff.paths:
        notes.append(_NO_CHANGE.format(base[:10]) if base else _NONE_LISTED.format(selection.filelist))
    notes += coverage_notes(project)
    project.save()
    steps, left_out = _steps(project, selection, diff)
    with_jobs = not selection.steps or selection.ops or any(ALL_JOBS in step.settings.needs for step in steps)
    return replace(
        plan,
        jobs=tuple(_asked_for(plan.jobs, selection)) if with_jobs else (),
        steps=steps,
        base=base,
        partial=bool(selection.ops or selection.targets or selection.steps),
        notes=(*notes, *left_out),
    )


def _steps(project: Project, selection: Selection, diff: TreeDiff | None) -> tuple[tuple[StepJob, ...], list[str]]:
    """Choose the repo's own steps, and give a note for each that --targets rules out."""
    pipeline = project.config.pipeline
    if selection.steps is not None or selection.ops:
        named = named_steps(pipeline, selection.steps or (), selection.targets, selection.event)
        return with_needs(named, pipeline), []
    reached = with_needs(reached_steps(pipeline, diff, selection.event), pipeline)
    kept, notes = on_targets(reached, selection.targets) if selection.targets else (list(reached), [])
    return tuple(kept), notes


def merge_base(project: Project, base: str) -> str:
    """The commit to compare with: where HEAD left `base`, or by default the main branch."""
    git = Git(project.config.root)
    branch = "" if base else git.main_branch(project.config.pipeline.main_branch)
    return git.merge_base(base or git.branch_ref(branch) or branch or "main")


def select(diff: TreeDiff) -> Plan:
    """The jobs that have a changed file among their inputs, and the changed files that no job covers."""
    views = {kind: diff.as_seen_by(kind) for kind in dict.fromkeys(builder.kind for builder in diff.after.builders)}
    if all(view is diff for view in views.values()):
        return _select(diff)
    of_view = cache(_select)
    plans = {kind: of_view(view) for kind, view in views.items()}
    jobs = {job.id: job for kind, plan in plans.items() for job in plan.jobs if job.op.builder.kind == kind}
    first, *others = plans.values()
    return replace(
        first,
        jobs=tuple(jobs[job.id] for job in diff.after.matrix if job.id in jobs),
        uncovered=tuple(line for line in first.uncovered if all(line in plan.uncovered for plan in others)),
    )


def _select(diff: TreeDiff) -> Plan:
    before, after = diff.before, diff.after
    deleted = {path for path in diff.paths if path not in after.tree}

    def sharing_of(path: str) -> Sharing:
        return (before if path in deleted else after).sharing

    def is_edit(path: str) -> bool:
        return path in before.tree and path in after.tree

    def unnamed_users(path: str) -> Iterator[str]:
        return sharing_of(path).unnamed_users(path, is_edit=is_edit(path))

    def reach_of(paths: Collection[str], short_of: Container[str] = ()) -> Reach:
        return Reach(paths, before.graph, after.graph, unnamed_users, short_of)

    reach = reach_of(diff.paths)
    roots = _reached_roots(diff, frozenset(reach.files), deleted)
    spared = _with_nothing_to_build(diff, roots) | _merely_loading(diff, roots, reach_of)

    for_all = {}  # changed path -> why it selects every job
    for path in sorted(diff.paths):
        if CONFIGURATION.match(path):
            for_all[path] = f"{path} {diff.verb(path)}, which configures every job"
        elif sharing_of(path).is_everyones(path, is_edit=is_edit(path)):
            for_all[path] = f"{path} {diff.verb(path)}, and no rule says which jobs it affects"
    jobs = [
        replace(job, reasons=_reasons(diff, reach, roots.get(job.id, ()), for_all))
        for job in after.matrix
        if for_all or (job.id in roots and job.id not in spared)
    ]
    if diff.only_built or any(builder.host_test.run for builder in after.builders):
        host_files = after.host_only | before.host_only if deleted else after.host_only
        if for_all.keys() <= host_files | diff.only_built:
            for_cards = _due_a_card(diff, reach, reach_of, host_files, deleted)
            jobs = list(_sparing_cards(diff, jobs, roots, for_cards))
    reaching_jobs = reach.leading_to(set().union(*roots.values())) | for_all.keys()
    removed = tuple(sorted(before.ops.keys() - after.ops.keys())) if deleted else ()
    return Plan(
        tuple(with_shared_builds(diff, jobs, removed)),
        removed=removed,
        uncovered=tuple(uncovered(diff, _with_links(after.tree, reaching_jobs))),
    )


def _due_a_card(
    diff: TreeDiff, reach: Reach, reach_of: Callable[..., Reach], host_files: frozenset[str], deleted: Collection[str]
) -> set[JobId]:
    """The jobs whose tests on a card may load one of the reached files."""
    due: set[JobId] = set()
    for kind in {builder.kind for builder in diff.after.builders}:
        seldom = diff.seldom_loaded(kind, reach.files)
        no_card = host_files.union(seldom)
        by_the_rest = reach if no_card.isdisjoint(reach.files) else reach_of(diff.paths - no_card, no_card)
        # A source that includes such a file loads it. A build script that names it does not.
        including = {path for path in reach_of(seldom, host_files).files if path.endswith(C_SUFFIXES)} - seldom.keys()
        loaded = frozenset(by_the_rest.files).union(including, *seldom.values())
        found = _reached_roots(diff, loaded, deleted, of_host_tests=False)
        due.update(job.id for job in diff.after.matrix if job.op.builder.kind == kind and job.id in found)
    return due


def _sparing_cards(
    diff: TreeDiff, jobs: Iterable[Job], roots: Mapping[JobId, set[str]], for_cards: Container[JobId]
) -> Iterator[Job]:
    """The jobs, with those marked that the change reaches only through what host tests read.

    Such a job that has no host tests runs whole if one of its own files changed. Otherwise it is only built, or left
    out if the change does not reach its build.
    """
    inputs = Inputs(diff.after)
    edited_ops = set(map(diff.after.owner, diff.paths))
    for job in jobs:
        if job.id in for_cards:
            yield job
        elif inputs.has_host_tests(job):
            yield replace(job, host_only=True)
        elif job.op.name in edited_ops:
            yield job
        elif not inputs.roots.of_build(job).isdisjoint(roots.get(job.id, ())):
            yield replace(job, host_only=True)


def _reached_roots(
    diff: TreeDiff, reached: frozenset[str], deleted: Collection[str], *, of_host_tests: bool = True
) -> dict[JobId, set[str]]:
    """The roots among the reached files, for each job that has any."""
    if not reached:
        return {}
    with_deleted = Roots(diff.after, diff.after.tree.with_unknown(deleted)) if deleted else diff.after.roots
    among = with_deleted.among(reached, of_host_tests=of_host_tests)
    has_lost = deleted or any(may_have_left_a_registry(diff.before, diff.after, path) for path in diff.paths)
    roots = {}
    for job in diff.after.matrix:
        found = among(job)
        # A kind lists some inputs file by file, and no longer lists those that are gone.
        if has_lost and (earlier := diff.before.job(*job.id)) and _places(earlier) != _places(job):
            found |= among(earlier)
        if found:
            roots[job.id] = found
    return roots


def _with_nothing_to_build(diff: TreeDiff, roots: Mapping[JobId, set[str]]) -> set[JobId]:
    """The jobs of `build_only` targets of which the change reaches only the tests."""
    jobs = [job for job in diff.after.matrix if job.target.build_only and job.id in roots]
    before, after = diff.before.roots, diff.after.roots
    return {
        job.id
        for job in jobs
        if roots[job.id].isdisjoint(after.of_build(job) | before.of_build(diff.before.job(*job.id) or job))
    }


def _merely_loading(
    diff: TreeDiff, reached: Collection[JobId], reach_of: Callable[[Collection[str]], Reach]
) -> set[JobId]:
    """The jobs that the change reaches only through Python ops which they load and do not use."""
    users = Users(diff.after, diff.after.roots, diff.before)
    modules = sorted(filter(users.can_tell, diff.paths))
    if not modules:
        return set()
    deleted = {path for path in diff.paths if path not in diff.after.tree}
    by_the_rest = _reached_roots(diff, frozenset(reach_of(diff.paths.difference(modules)).files), deleted)
    jobs = (job for job in diff.after.matrix if job.id in reached and job.id not in by_the_rest)
    return {job.id for job in jobs if not any(users.uses(job, path) for path in modules)}


def _places(job: Job) -> tuple[tuple[str, ...], ...]:
    return job.op.sources, job.op.needs, job.op.tests


def _with_links(tree: Tree, paths: set[str]) -> set[str]:
    """The paths, the folders and links above them, and the files that they lead to through a link."""
    return paths | all_above(paths) | {tree.aliases[path] for path in paths if path in tree.aliases}


def _reasons(diff: TreeDiff, reach: Reach, roots: Collection[str], for_all: Mapping[str, str]) -> tuple[str, ...]:
    """A line for each changed file that selects a job: the shortest chain to one of its roots, if there is one."""
    lines: dict[str, str] = {}
    for first, *users in sorted(map(reach.chain, roots), key=lambda chain: (len(chain), chain)):
        lines.setdefault(first, " -> ".join([f"{first} {diff.verb(first)}", *users]))
    reasons = [*lines.values(), *(reason for path, reason in for_all.items() if path not in lines)]
    more = len(reasons) - _REASONS_SHOWN
    return (*reasons[:_REASONS_SHOWN], f"and {more} more changed files") if more > 1 else tuple(reasons)


def _asked_for(jobs: Iterable[Job], selection: Selection) -> Iterator[Job]:
    """The jobs that the selection takes. A variant that is named runs whatever the event."""
    named = set(selection.ops)
    for job in jobs:
        name, target = job.id
        by_op = (not named or job.op.name in named) and selection.event in job.variant.when
        by_name = bool(job.variant_name) and name in named
        if (by_op or by_name) and (not selection.targets or target in selection.targets):
            yield job


def _with_matrices_expanded(project: Project, selection: Selection) -> Selection:
    """The name of a matrix stands for all of its targets."""
    named = project.config.pipeline.targets_named
    return replace(selection, targets=tuple(target for name in selection.targets for target in named(name) or [name]))


def _check_names(project: Project, selection: Selection) -> None:
    where = project.config.document.where
    targets = project.config.pipeline.targets
    for name in selection.targets:
        if name not in targets:
            raise UsageError(f"--targets: {where('targets')} has no target '{name}'. {suggest(name, targets)}")
    for name in selection.ops:
        if (op := project.op_of(name)) and name not in (known := {op.name, *(j.id.op for j in project.jobs_of(op))}):
            raise UsageError(f"--ops: '{op.name}' has no such variant as '{name}'. {suggest(name, known)}")
        if not op:
            raise UsageError(
                f"--ops: the builders at {where('builders', 0, 'ops')} find no op '{name}'. "
                f"{suggest(name, project.ops)}"
            )
    if (selection.ops or selection.targets) and not any(_asked_for(project.matrix, selection)):
        raise UsageError(
            f"No job has one of the ops ({', '.join(selection.ops) or 'any'}) on one of the targets "
            f"({', '.join(selection.targets) or 'any'}). `npuci plan` lists the jobs."
        )
