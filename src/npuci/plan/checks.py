"""Finds the mistakes in the configuration that show only against the repo's files."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator

from npuci.config.document import KeyPath
from npuci.errors import UsageError, suggest
from npuci.kinds import KINDS
from npuci.kinds.rooted import RootedKind
from npuci.lint import Rule
from npuci.placeholders import names_in
from npuci.plan.overrides import entries_for, written_variants
from npuci.plan.placeholder_checks import misused_placeholders
from npuci.plan.project import Project
from npuci.plan.steps import mistakes_in_steps
from npuci.results.inputs import readable

Mistakes = Iterator[tuple[KeyPath, str]]  # the key of pipeline.yaml, and what is wrong with it


def check(project: Project) -> None:
    """Raises UsageError with the mistakes, if there are any. The later checks need the earlier to pass."""

    def found_by(*checks: Callable[[Project], Mistakes]) -> list[str]:
        return [f"{project.config.document.where(*key)}: {text}" for each in checks for key, text in each(project)]

    problems = [*_unreadable_names(project)] or [
        *found_by(_empty_patterns, _name_clashes, _idle_builders, _unclaimed_archs, _host_tests_never_run),
        *misused_placeholders(project),
        *mistakes_in_steps(project),
        *_args_with_no_place(project),
    ]
    problems = problems or found_by(_unknown_ops, _idle_entries, _idle_test_patterns, _unknown_rules)
    if problems:
        raise UsageError("\n".join(list(dict.fromkeys(problems))[:20]))


def _args_with_no_place(project: Project) -> Iterator[str]:
    """Yields a problem for each variant whose `args` could be put at the end of another command than the tests'."""
    pipeline = project.config.pipeline
    for op in project.ops.values() if any(settings.variants for settings in pipeline.ops.values()) else ():
        run = op.builder.test.run.strip()
        has_args = any(variant.args for variant in written_variants(op.name, pipeline).values())
        if has_args and "args" not in names_in(run) and re.search(r"[\n;&|#]", run):
            where = project.config.document.where("ops", entries_for(op.name, pipeline)[-1])
            yield f"{where}: the test command of '{op.name}' has several parts. Write {{args}} in 'test.run'."


def _host_tests_never_run(project: Project) -> Mistakes:
    for index, builder in enumerate(project.builders):
        if builder.host_test.tests and not builder.host_test.run:
            text = "'tests' takes files away from the test step, and nothing would run them. Add 'run'."
            yield ("builders", index, "host_test"), text


def _unreadable_names(project: Project) -> Iterator[str]:
    """Finds names that are not read as UTF-8. They would match no pattern or file list, and so select nothing."""
    if (encoding := sys.getfilesystemencoding()) != "utf-8" and not all(map(str.isascii, project.tree.entries)):
        yield f"The repo has names that are not ASCII, and this locale reads them as {encoding}. Set PYTHONUTF8=1."
        return
    for name in project.ops:
        if name != (shown := readable(name)):
            yield f"The name of the op '{shown}' is not UTF-8. Rename its folders."


def _empty_patterns(project: Project) -> Mistakes:
    for index, builder in enumerate(project.builders):
        if builder.root is not None and not isinstance(KINDS[builder.kind], RootedKind):
            text = f"a {builder.kind} builder takes no 'root'. Remove it, and put the folder in 'ops'."
            yield ("builders", index, "root"), text
        elif builder.root not in (None, ".", *project.tree.folders):
            text = f"there is no folder '{builder.root}'. Name the one that holds the project's build.sh."
            yield ("builders", index, "root"), text
        if not builder.ops and not builder.unpaired_tests:
            text = f"a {builder.kind} builder needs 'ops', such as ops/{{op}} or ops/{{op}}.py. Add it."
            yield ("builders", index), text
        empty = [pattern for pattern in builder.ops if not project.found[index, pattern]]
        if not project.config.pipeline.builders[index].ops and len(empty) < len(builder.ops):
            continue  # a kind's own patterns are alternatives
        for pattern in empty:
            text = f"the pattern '{pattern}' matches no op. An op is {KINDS[builder.kind].expects}."
            nearest = _nearest_pattern(project, index, pattern)
            yield ("builders", index, "ops", builder.ops.index(pattern)), f"{text} {nearest}"


def _nearest_pattern(project: Project, index: int, pattern: str) -> str:
    builder = project.builders[index]
    wider = {"**/{op}", "**/{op}" + pattern.partition("{op}")[2], "**/{op}.py"}
    anywhere = [op for other in wider for op in KINDS[builder.kind].find_ops(builder, other, project.sources)]
    patterns = {"{op}".join(op.path.rsplit(op.bare_name, 1)) for op in anywhere}
    return suggest(pattern, patterns) if patterns else "This repo has none: check 'kind', 'ignore' and .gitignore."


def _name_clashes(project: Project) -> Mistakes:
    for (index, _), ops in project.found.items():
        for op in ops:
            if (other := project.first_found[op.name]).path != op.path:
                text = f"two ops are named '{op.name}': {other.path} and {op.path}."
                yield ("builders", index, "ops"), f"{text} Rename one, or add one to 'exclude' or 'ignore'."


def _idle_builders(project: Project) -> Mistakes:
    """Finds patterns whose ops all went to earlier builders. One for a few ops may come before one for the rest."""
    where = project.config.document.where
    for (index, pattern), ops in project.found.items():
        pairs = ((op, project.first_found[op.name]) for op in ops)
        if ops and all(kept.builder is not op.builder and kept.path == op.path for op, kept in pairs):
            first = project.builders.index(project.first_found[ops[0].name].builder)
            yield (
                ("builders", index, "ops"),
                f"the builder at {where('builders', first)} already has "
                f"'{ops[0].name}' and every other op that '{pattern}' finds, so these settings would never apply. "
                "An op has one builder, the first that finds it: move this one up, or remove it.",
            )


def _unclaimed_archs(project: Project) -> Mistakes:
    claimed = project.sources.claimed_archs
    folders = {arch: op.path for op in reversed(project.ops.values()) for arch in (op.archs or claimed) - claimed}
    for arch, path in sorted(folders.items()):
        remedy = f"{suggest(arch, claimed)} Or add a target with 'arch: {arch}', or add '**/{arch}' to 'ignore'."
        yield ("targets",), f"no target claims the arch folder {path}/{arch}. {remedy}"


def _unknown_ops(project: Project) -> Mistakes:
    for index, name in enumerate(project.config.pipeline.allow_untested):
        if name not in project.ops:
            yield ("allow_untested", index), f"there is no op '{name}'. {suggest(name, project.ops)}"


def _idle_test_patterns(project: Project) -> Mistakes:
    for index, builder in enumerate(project.builders):
        for key in ("tests_by_use", "unpaired_tests"):
            for number, pattern in enumerate(getattr(builder, key)):
                if not project.tree.glob(pattern):
                    text = f"'{pattern}' matches no file. Name the folder that holds the tests."
                    yield ("builders", index, key, number), text
        names = names_in(" ".join((*builder.test.commands, *builder.test.env.values())))
        of_one_op = "op" in names or "path" in names or builder.kind not in ("generic", "torch-extension")
        if builder.unpaired_tests and of_one_op and KINDS[builder.kind].shared_host_tests(builder, ()) is None:
            text = "this builder's test command is for one op. Move the key to a generic builder that has no 'ops'."
            yield ("builders", index, "unpaired_tests"), text


def _idle_entries(project: Project) -> Mistakes:
    """Finds entries of the `ops` table that name no op, or no target that the op runs on."""
    pipeline = project.config.pipeline
    used = {key for name in project.ops for key in entries_for(name, pipeline)}
    known_targets = {*pipeline.targets, *(target.family for target in pipeline.targets.values())}
    for key, settings in pipeline.ops.items():
        if key not in used:
            yield ("ops", key), f"'{key}' matches no op. {suggest(key, project.ops)}"
        elif unknown := [name for name in settings.targets or () if name not in known_targets]:
            yield ("ops", key, "targets"), f"there is no target '{unknown[0]}'. {suggest(unknown[0], known_targets)}"
        elif unknown := [n for v in (settings.variants or {}).values() for n in v.targets if n not in known_targets]:
            yield ("ops", key, "variants"), f"there is no target '{unknown[0]}'. {suggest(unknown[0], known_targets)}"
        elif settings.targets and key in project.ops and not any(project.jobs_of(project.ops[key])):
            yield ("ops", key, "targets"), f"'{key}' supports none of these targets. Name one that it does."


def _unknown_rules(project: Project) -> Mistakes:
    for index, builder in enumerate(project.builders):
        for name in builder.lint_ignore:
            if name not in (rules := list(map(str, Rule))):
                yield ("builders", index, "lint_ignore"), f"there is no lint rule '{name}'. {suggest(name, rules)}"
