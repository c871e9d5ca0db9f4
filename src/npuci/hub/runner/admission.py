"""What a runner agrees to run. A spec is a client's word, and has no field for mounts, devices or privileges."""

from __future__ import annotations

import platform

from npuci.config.pool import Pool
from npuci.execute.specs import AnySpec, CommandSpec, TestSpec
from npuci.files import is_plain_relative
from npuci.kinds import KINDS

_LONGEST = 7 * 24 * 3600  # as in pipeline.yaml


def objection(spec: AnySpec, pool: Pool) -> str:
    """Why the runner of that pool file refuses the step, or ""."""
    allowed = ", ".join(pool.images) or "none"
    if spec.image and not pool.allows(spec.image):
        return f"the image '{spec.image}' is not allowed (allowed: {allowed}). Add it to 'images' in its pool file."
    if not pool.allows(spec.image):
        return f"it runs jobs only in containers. Give the target an 'image' (allowed: {allowed})."
    if spec.kind not in KINDS:
        return f"it does not know the kind '{spec.kind}'. Install the same npuci on the runner and the client."
    if not 0 < spec.timeout <= _LONGEST:
        return f"a timeout cannot be {spec.timeout:g} s."
    if any("=" in name or "\0" in name + value for name, value in spec.env.items()) or "\0" in spec.command:
        return "its command or its variables are malformed."
    if spec.cpu not in ("", platform.machine()):
        return f"the step is for {spec.cpu}, and it is {platform.machine()}."
    if spec.secrets:
        return "a step with secrets runs only on the host that makes the run."
    if spec.cards < 0 or (isinstance(spec, TestSpec) and "\0" in spec.prepare):
        return "its number of cards or its preparation is malformed."
    outputs = spec.outputs if isinstance(spec, CommandSpec) else ()
    if outside := [pattern for pattern in outputs if pattern != "." and not is_plain_relative(pattern)]:
        return f"the artifact '{outside[0]}' would lie outside the workspace."
    if spec.cards and spec.device != pool.device:
        return f"the job is for '{spec.device}', and its device is '{pool.device}'."
    return ""
