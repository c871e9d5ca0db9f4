"""Describes a target, which is a chip that ops are built for. One with a `matrix` stands for several."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr

from npuci.config.base import MAX_NAME, Name, Section, Words, as_list
from npuci.errors import suggest
from npuci.placeholders import OF_JOB, OF_STEP, fill, names_in

MAX_COMBINATIONS = 64
# By SoC, since repos disagree on what their arch folders are called.
NPU_ARCHS = {
    "ascend910b": "dav-2201",
    "ascend910_93": "dav-2201",
    "ascend910_95": "dav-3510",
    "ascend950": "dav-3510",
    "ascend350": "dav-3510",
    "ascend310p": "dav-2002",
}


def _check_axes(matrix: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    for axis, values in matrix.items():
        if not re.fullmatch(r"[a-z_]+", axis):
            raise ValueError(f"the axis '{axis}' is to be a placeholder, so name it with only a-z and _")
        if axis in (*OF_JOB, *OF_STEP):
            raise ValueError(f"{{{axis}}} is already a placeholder. Give the axis another name")
        if not values or len(set(values)) < len(values):
            raise ValueError(f"the axis '{axis}' needs one or more values, each listed once")
    if (count := prod(map(len, matrix.values()))) > MAX_COMBINATIONS:
        raise ValueError(f"it makes {count} combinations, and the limit is {MAX_COMBINATIONS}. List fewer values")
    return matrix


Axis = Annotated[tuple[Name, ...], BeforeValidator(as_list, json_schema_input_type=str | float | list[str | float])]
Matrix = Annotated[dict[str, Axis], AfterValidator(_check_axes)]


class Target(Section):
    """A chip that ops are built for, and the pool that tests them."""

    arch: Name
    """The arch folder that this target builds, such as `arch22`."""
    other_archs: Words = ()
    """Further arch folders that belong to the same chip, such as `arch32`, the former name of `arch22`."""
    soc: Name
    """The chip as build scripts name it, such as `ascend910b`."""
    pool: Annotated[str, Field(pattern=r"^[\w{][\w.+{}-]*$", max_length=MAX_NAME)]
    """The pool that runs the tests."""
    image: str | None = None
    """The container image for builds and tests. Default: they run on the host."""
    npu_arch: Name | None = None
    """The compiler's `--npu-arch`. Default: by SoC, as `dav-2201` for A2 and A3 and `dav-3510` for the 950."""
    gate: Literal["emulator"] | None = None
    """With `emulator`, each job first runs there, on the run's host, and one that fails takes no card."""
    matrix: Matrix = {}
    """Makes a target of each combination of values. An axis is a placeholder in `image`, `pool`, `env` and commands."""
    env: dict[str, str] = {}
    """Variables set for every step of this target. A step's own `env` wins."""
    build_only: bool = False
    """Its jobs are built and not tested. They need no card, and claim only that the op builds."""

    _family: str = PrivateAttr(default="")
    _axes_of_place: frozenset[str] = PrivateAttr(default=frozenset())

    @property
    def family(self) -> str:
        """Returns the name under which pipeline.yaml lists it. The targets of one matrix share it."""
        return self._family

    @property
    def axes_of_place(self) -> frozenset[str]:
        """Returns the axes that chose its image or its pool."""
        return self._axes_of_place

    @property
    def archs(self) -> tuple[str, ...]:
        """Returns the arch folders that belong to it."""
        return self.arch, *self.other_archs

    @property
    def compiler_arch(self) -> str:
        """Returns `--npu-arch`. It is empty for a SoC that npuci does not know, unless `npu_arch` is set."""
        return self.npu_arch or next((arch for soc, arch in NPU_ARCHS.items() if self.soc.startswith(soc)), "")

    def combinations(self, name: str) -> Iterator[tuple[str, Target]]:
        """Returns the targets that this one stands for, with their names."""
        of_place = names_in(f"{self.image} {self.pool}")
        for axis in of_place:
            if axis not in self.matrix:
                remedy = suggest(axis, self.matrix) if self.matrix else "Add a 'matrix' that lists its values."
                raise ValueError(f"'{name}' uses {{{axis}}}, which is no axis of its matrix. {remedy}".rstrip("."))
        for values in product(*self.matrix.values()):
            axes = {axis: (value,) for axis, value in zip(self.matrix, values, strict=True)}
            filled = {"matrix": axes, "pool": fill(self.pool, axes), "image": self.image and fill(self.image, axes)}
            target = self.model_copy(update=filled)
            target._family, target._axes_of_place = name, frozenset(of_place)
            yield "-".join((name, *values)), target


def expand(written: Mapping[str, Target]) -> dict[str, Target]:
    """Returns the targets by name, with each matrix replaced by its combinations."""
    targets: dict[str, Target] = {}
    for family, template in written.items():
        for name, target in template.combinations(family):
            if name in targets or (name != family and name in written):
                raise ValueError(f"the matrix of '{family}' makes a second target named '{name}'. Rename one")
            if len(name) > MAX_NAME:
                raise ValueError(f"the name '{name}' has more than {MAX_NAME} characters. Shorten '{family}'")
            targets[name] = target
    return targets
