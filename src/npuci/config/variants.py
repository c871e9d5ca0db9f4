"""One entry of an op's `variants`: its tests, run another way. One with a `matrix` stands for several."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated

from pydantic import AfterValidator, Field

from npuci.config.base import TRIGGERS, Count, Seconds, Section, Triggers, Words
from npuci.config.target import Matrix
from npuci.placeholders import fill, names_in

SEPARATOR = ":"  # between an op's name and a variant's, in the name of a job


def op_in(name: str) -> str:
    """Return the op's part of a job's name, which may go on with a variant's."""
    return name.rpartition(SEPARATOR)[0] or name


def _splits(args: str) -> str:
    try:
        shlex.split(args)
    except ValueError as error:
        raise ValueError(f"it cannot be split into words ({error}). Close its quotes") from None
    return args


class Variant(Section):
    """A job of its own that runs an op's tests on the op's one build."""

    env: dict[str, str] = {}
    """Variables for its tests, beside the builder's `test.env`."""
    args: Annotated[str, AfterValidator(_splits)] = ""
    """Words for the test command. They go where it says `{args}`, or else at its end."""
    cards: Count | None = None
    """In place of the op's `cards`."""
    hosts: Count | None = None
    """In place of the op's `hosts`."""
    timeout: Seconds | None = None
    """In place of the op's `timeout`."""
    when: Triggers = Field(default=TRIGGERS, min_length=1)
    """The events on which it runs. Where an op is left with no variant, its plain job runs."""
    targets: Words = ()
    """The only targets that it runs on. The name of a matrix stands for all of its targets."""
    matrix: Matrix = {}
    """Makes a variant of each combination of values. An axis is a placeholder in `env` and `args`."""

    def combinations(self, name: str) -> Iterator[tuple[str, Variant]]:
        """Yield the variants that this one stands for, with their names."""
        used = {axis for text in (self.args, *self.env.values()) for axis in names_in(text)}
        if unused := [axis for axis in self.matrix if axis not in used]:
            raise ValueError(f"'{name}' never uses its axis {{{unused[0]}}}. Put that in its 'env' or 'args'")
        if unknown := [word for word in names_in(self.args) if word not in self.matrix]:
            raise ValueError(f"the 'args' of '{name}' use {{{unknown[0]}}}, which is no axis of its 'matrix'. Add it")
        for values in product(*self.matrix.values()):
            axes = {axis: (value,) for axis, value in zip(self.matrix, values, strict=True)}
            env = {variable: fill(value, axes) for variable, value in self.env.items()} if axes else self.env
            filled = {"env": env, "args": fill(self.args, axes), "matrix": {}}
            yield "-".join((name, *values)), self.model_copy(update=filled)


def expand_variants(written: Mapping[str, Variant]) -> dict[str, Variant]:
    """Return the variants by name, with each matrix replaced by its combinations."""
    variants: dict[str, Variant] = {}
    for family, template in written.items():
        for name, variant in template.combinations(family):
            if variants.setdefault(name, variant) is not variant:
                raise ValueError(f"two variants would be named '{name}'. Rename one")
    return variants
