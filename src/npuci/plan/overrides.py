"""Applies the `ops` table of pipeline.yaml to the ops that the kinds found."""

from __future__ import annotations

from dataclasses import replace
from fnmatch import fnmatchcase

from npuci.config.builder import Builder, OpSettings
from npuci.config.pipeline import Pipeline
from npuci.kinds.base import Op, places_of_tests


def entries_for(name: str, pipeline: Pipeline) -> list[str]:
    """Lists the keys that apply to an op, weakest first: wildcards in their order, then its own name."""
    wildcards = [key for key in pipeline.ops if key != name and fnmatchcase(name, key)]
    return [*wildcards, name] if name in pipeline.ops else wildcards


def overridden(op: Op, pipeline: Pipeline) -> Op:
    """Returns the op with the settings that the table gives it. It then has a builder of its own."""
    for key in entries_for(op.name, pipeline):
        settings = pipeline.ops[key]
        op = replace(op, builder=_builder(op.builder, settings))
        if settings.tests is not None:
            op = replace(op, tests=places_of_tests(settings.tests, op.name, op.path, op.values))
        if settings.targets is not None:
            op = replace(op, targets=frozenset(t for name in settings.targets for t in pipeline.targets_named(name)))
    return op


def _builder(builder: Builder, settings: OpSettings) -> Builder:
    replaced = settings.model_dump(include={"cards", "shards", "timeout"}, exclude_none=True)
    test = builder.test.model_copy(update={**replaced, "inputs": builder.test.inputs + settings.inputs})
    # A shared build is the same for all of its ops, and takes such files along anyway.
    added = () if builder.build.shared else settings.inputs
    build = builder.build.model_copy(update={"inputs": builder.build.inputs + added})
    return builder.model_copy(update={"build": build, "test": test})
