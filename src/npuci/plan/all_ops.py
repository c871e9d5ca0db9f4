"""Turns a builder's build of one op into that of all its ops, for tests that may call any of them."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence

from npuci.config.builder import Build, Builder
from npuci.kinds import KINDS
from npuci.kinds.base import Op
from npuci.placeholders import fill, fill_known, names_in

# A build may remove what the one before it made, so each op's artifacts are set aside until all are built.
_SET_ASIDE = """\
mkdir {scratch}/built
set_aside() {
    find . -path "./$1" -prune -exec cp -a --parents {} {scratch}/built \\;
}"""
_PUT_BACK = "cp -a {scratch}/built/. ."


def build_of_all(builder: Builder, ops: Sequence[Op], targets: Mapping[str, Sequence[str]]) -> Build:
    """Return a build that runs the builder's own command for each op in turn. `targets` names those of each op."""
    build, (of_one, of_all) = builder.build, KINDS[builder.kind].packing
    if build.shared or not ops:
        return build
    widened = build.model_copy(update={"artifacts": _for_any(build.artifacts), "inputs": _for_any(build.inputs)})
    if not _names_an_op(build.run):
        return widened
    own = [pattern.removeprefix("./").replace("**/", "*") for pattern in build.artifacts if _names_an_op(pattern)]
    # One package cannot be put together from several. Only a kind's own command is known to make it for all ops.
    if not own and of_one and of_one in build.run:
        return widened.model_copy(update={"run": build.run.replace(of_one, of_all)})
    turn = "\n".join(["(", build.run, ")", *(f"set_aside {shlex.quote(pattern)}" for pattern in own)])
    turns = [
        f"case {{target}} in {'|'.join(map(shlex.quote, targets[op.name]))})\n"
        f"{fill_known(turn, {'op': [op.bare_name], 'path': [op.path or '.']})}\nesac"
        for op in ops
    ]
    run = "\n".join([_SET_ASIDE, *turns, _PUT_BACK] if own else turns)
    return widened.model_copy(update={"run": run, "timeout": build.timeout * len(ops)})


def _names_an_op(template: str) -> bool:
    return not {"op", "path"}.isdisjoint(names_in(template))


def _for_any(patterns: Sequence[str]) -> tuple[str, ...]:
    return tuple(fill(pattern, {"op": ["*"], "path": ["**"]}) for pattern in patterns)
