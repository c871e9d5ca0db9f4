"""Applies the `ops` table of pipeline.yaml to the ops that the kinds found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from npuci.config.base import TRIGGERS
from npuci.config.builder import Builder, OpSettings
from npuci.config.pipeline import Pipeline
from npuci.config.variants import Variant
from npuci.kinds.base import Op, places_of_tests

_ONLY_PLAIN = {"": Variant()}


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


def written_variants(name: str, pipeline: Pipeline) -> dict[str, Variant]:
    """Returns the variants that the table gives an op, by name."""
    given = (pipeline.ops[key].variants for key in reversed(entries_for(name, pipeline)))
    return next((each for each in given if each is not None), {})


def variants_on(target: str, written: Mapping[str, Variant], pipeline: Pipeline) -> dict[str, Variant]:
    """Returns those of an op's variants that run on a target. The one named "" is for the events that have no other."""
    variants = {
        key: each
        for key, each in written.items()
        if not each.targets or any(target in pipeline.targets_named(name) for name in each.targets)
    }
    if not variants:
        return _ONLY_PLAIN
    uncovered = tuple(event for event in TRIGGERS if all(event not in each.when for each in variants.values()))
    return {"": Variant(when=uncovered), **variants} if uncovered else variants


def _builder(builder: Builder, settings: OpSettings) -> Builder:
    replaced = settings.model_dump(include={"cards", "hosts", "shards", "timeout"}, exclude_none=True)
    test = builder.test.model_copy(update={**replaced, "inputs": builder.test.inputs + settings.inputs})
    # A shared build is the same for all of its ops, and takes such files along anyway.
    added = () if builder.build.shared else settings.inputs
    build = builder.build.model_copy(update={"inputs": builder.build.inputs + added})
    return builder.model_copy(update={"build": build, "test": test})
