"""Finds the placeholders in pipeline.yaml that would have no value where they stand, and the axes that go unused."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from npuci.config.builder import Builder, StepSettings
from npuci.config.document import KeyPath
from npuci.errors import suggest
from npuci.kinds import KINDS
from npuci.placeholders import OF_JOB, OF_STEP, OF_TARGET, names_in
from npuci.plan.overrides import entries_for
from npuci.plan.project import Project


@dataclass(frozen=True)
class _Setting:
    """Describes a key of pipeline.yaml, and the placeholders that it may hold."""

    key: KeyPath
    texts: Iterable[str]
    valid: Collection[str]
    targets: Collection[str] = ()  # those that it applies to, whose axes it may hold too

    @property
    def names(self) -> list[str]:
        return [name for text in self.texts for name in names_in(text)]


def misused_placeholders(project: Project) -> Iterator[str]:
    """Gives a sentence, with the remedy, for each such placeholder or axis."""
    settings = list(_settings(project))
    for setting in settings:
        for name in setting.names:
            if problem := _problem(project, setting, name):
                yield problem
    yield from _unused_axes(project, settings)


def _unused_axes(project: Project, settings: Collection[_Setting]) -> Iterator[str]:
    """Finds the axes that nothing reads. Each of their values would pass for what only one of them proved."""
    pipeline = project.config.pipeline
    for name, target in pipeline.targets.items():
        used = {word for setting in settings if name in setting.targets for word in setting.names}
        for step in pipeline.steps.values():
            if {name, target.family}.intersection(step.targets or ()):
                used.update(names_in(step.model_dump_json()))
        is_idle = not any(name in setting.targets for setting in settings)
        for axis in () if is_idle else sorted(target.matrix.keys() - used - target.axes_of_place):
            yield (
                f"{project.config.document.where('targets', target.family, 'matrix')}: nothing uses the axis '{axis}', "
                f"so each of its values would run the same thing. Write {{{axis}}}, with no $ in front, in the "
                "target's 'image', 'pool' or 'env', or in a command."
            )


def _problem(project: Project, setting: _Setting, name: str) -> str:
    where, all_targets = project.config.document.where, project.config.pipeline.targets
    targets = [all_targets[target] for target in setting.targets]
    if name in setting.valid:
        unknown = [target for target in all_targets.values() if name == "npu_arch" and not target.compiler_arch]
        if not unknown:
            return ""
        place = where("targets", unknown[0].family, "soc")
        return f"{place}: a builder uses {{npu_arch}}, which is unknown for this SoC. Set 'npu_arch'."
    place = where(*setting.key)
    if setting.targets and name in OF_JOB:
        return f"{place}: a shared build serves many ops, so {{{name}}} has no value in it. Remove it, or 'shared'."
    axes = {axis for target in all_targets.values() for axis in target.matrix} if targets else set()
    if name not in axes:
        return (
            f"{place}: unknown placeholder {{{name}}}. {suggest(name, [*setting.valid, *axes])} "
            f"For the text itself, write {{{{{name}}}}}."
        )
    lacking = next((target.family for target in targets if name not in target.matrix), None)
    return f"{place}: the target '{lacking}' has no value for {{{name}}}. Add it to its 'matrix'." if lacking else ""


def _settings(project: Project) -> Iterator[_Setting]:
    pipeline = project.config.pipeline
    for index, builder in enumerate(project.builders):
        names = [name for name, op in project.first_found.items() if op.builder is builder]
        targets = _targets_of(project, names) or list(pipeline.targets)
        yield from _of_builder(("builders", index), builder, targets)
        # A target's variables go to every step, a shared build among them.
        for name in targets:
            target = pipeline.targets[name]
            valid = (*(OF_TARGET if builder.build.shared else OF_JOB), *OF_STEP)
            yield _Setting(("targets", target.family, "env"), target.env.values(), valid, [name])
    for op in project.ops.values():
        own = KINDS[op.builder.kind].placeholders
        for key in entries_for(op.name, pipeline):
            settings = pipeline.ops[key]
            yield _Setting(("ops", key, "tests"), settings.tests or (), ("op", "path", *op.values))
            for variant in (settings.variants or {}).values():
                valid = (*OF_JOB, *OF_STEP, *own)
                yield _Setting(("ops", key, "variants"), variant.env.values(), valid, _targets_of(project, [op.name]))
            yield _Setting(("ops", key, "inputs"), settings.inputs, (*OF_JOB, *own), _targets_of(project, [op.name]))


def _of_builder(key: KeyPath, builder: Builder, targets: Collection[str]) -> Iterator[_Setting]:
    own = KINDS[builder.kind].placeholders
    of_job = (*OF_JOB, *own)
    of_build = OF_TARGET if builder.build.shared else of_job
    yield _Setting((*key, "ops"), builder.ops, ("op", "arch") if builder.kind == "generic" else ("op",))
    yield _Setting((*key, "exclude"), builder.exclude, ())
    yield _Setting((*key, "tests_by_use"), builder.tests_by_use, ())
    yield _Setting((*key, "unpaired_tests"), builder.unpaired_tests, ())
    yield _Setting((*key, "tests"), builder.tests, ("op", "path", *own))
    yield _Setting((*key, "build", "artifacts"), builder.build.artifacts, of_build, targets)
    yield _Setting((*key, "host_test", "tests"), builder.host_test.tests, ("op", "path", *own))
    yield _Setting((*key, "test", "prepare"), (builder.test.prepare,), (*of_job, *OF_STEP), targets)
    for name, step in builder:
        if isinstance(step, StepSettings):
            valid = of_build if step is builder.build else of_job
            yield _Setting((*key, name, "inputs"), step.inputs, of_job, targets)
            yield _Setting((*key, name, "run"), step.commands, (*valid, *OF_STEP), targets)
            yield _Setting((*key, name, "env"), step.env.values(), (*valid, *OF_STEP), targets)


def _targets_of(project: Project, names: Iterable[str]) -> list[str]:
    ops = (project.ops[name] for name in names if name in project.ops)
    return sorted({job.target_name for op in ops for job in project.jobs_of(op)})
