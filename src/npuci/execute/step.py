"""Runs any step, or reuses its pass. Every engine comes here in the end."""

from __future__ import annotations

import platform
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from npuci.errors import InfrastructureError
from npuci.execute.cache.footprint import Footprint
from npuci.execute.cache.reuse import recall, settle, step_key
from npuci.execute.command import CommandWork
from npuci.execute.contents import contents_digest, differing
from npuci.execute.device import Attempt, Seats, Turn
from npuci.execute.environments.base import Identity
from npuci.execute.local_pool import LocalPool
from npuci.execute.spans import timed
from npuci.execute.specs import AnySpec, Control, NotPreparedError, StepResult, TestSpec
from npuci.execute.testing.head_start import HeadStart
from npuci.execute.testing.step import TestWork
from npuci.results.model import Place

_SEATS = Seats()
_PATHS_SHOWN = 3
_NOT_REPRODUCIBLE = (
    "Two builds of the same inputs differ in {}, so every rebuild is tested anew. "
    "Look for a time, a random name or an unsorted list in it."
)


def run_step(
    spec: AnySpec,
    pool: LocalPool,
    session: Path,
    control: Control,
    turn: Turn = nullcontext,
    head_start: HeadStart | None = None,
) -> StepResult:
    """Run the step, on the pool's device if it asks for cards. `turn` is taken once all is ready for those.

    A step that fails is a result. What is not the change's fault is one with status `error`, or raises.
    """
    if reused := recall_step(spec, pool, session, control):
        return reused
    identity, footprint = _identify(spec, pool, control), Footprint()
    key = _key(spec, pool, identity)
    if isinstance(spec, TestSpec):
        prepare = TestWork(spec, pool, session, control, footprint, head_start).prepare
    else:
        if head_start:
            head_start.begin(pool, session, control)
        prepare = CommandWork(spec, pool, session, control, footprint).prepare
    try:
        if spec.cards:
            result = pool.device.test(spec, Attempt(prepare, turn, pool.environment(spec), session), control)
        else:
            with _seat() as seat, prepare() as run:
                result = timed(spec.activity, seat, control, partial(run, None))
    except NotPreparedError as error:
        result = error.result
    place = replace(result.place, cann=identity.cann, image=identity.image, toolchain=identity.toolchain)
    if spec.secrets:  # nothing is kept of it, since even the paths that it names could give one away
        return replace(result, place=place)
    # Where a stored pass could have been reused, there is none.
    earlier = recall(pool.store, key, session) if result.artifacts and not spec.reuse else None
    settled = settle(pool.store, key, replace(result, place=place, base_cases=(), base_profile=()), footprint)
    result = replace(settled, base_cases=result.base_cases, base_profile=result.base_profile)
    if earlier and (unlike := differing(earlier.artifacts, result.artifacts, pool.store)):
        return replace(result, notes=(*result.notes, _NOT_REPRODUCIBLE.format(", ".join(unlike[:_PATHS_SHOWN]))))
    return result


def recall_step(spec: AnySpec, pool: LocalPool, session: Path, control: Control) -> StepResult | None:
    """Return the stored pass that may stand in for this step, if there is one."""
    if not spec.may_be_reused:
        return None
    return recall(pool.store, _key(spec, pool, _identify(spec, pool, control)), session)


def _identify(spec: AnySpec, pool: LocalPool, control: Control) -> Identity:
    """Identify the step's environment. Raises InfrastructureError if this host cannot give it."""
    if not spec.image and spec.cpu not in ("", platform.machine()):
        raise InfrastructureError(
            f"Pool '{pool.name}' runs on {spec.cpu}, and this host is {platform.machine()}. "
            "Build on a host like the pool's: set its 'build_pool'."
        )
    return pool.environment(spec).identity(control)


def _key(spec: AnySpec, pool: LocalPool, identity: Identity) -> str:
    device = (pool.name, pool.device.identity()) if spec.cards else ()
    by_contents = isinstance(spec, TestSpec) and spec.by_contents
    contents = [contents_digest(digest, pool.store) for digest in spec.artifacts if by_contents]
    return step_key(spec, identity.key, *device, *contents)


@contextmanager
def _seat() -> Iterator[Place]:
    """Give a step that holds no card a place of its own, and so a row in the waterfall."""
    host = socket.gethostname()
    with _SEATS.take() as seat:
        yield Place(f"{host}/build/{seat}", host)
