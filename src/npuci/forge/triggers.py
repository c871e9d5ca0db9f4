"""Tells from a CI system's variables which event started a run."""

from __future__ import annotations

from collections.abc import Mapping

from npuci.config.steps import Trigger
from npuci.forge.context import Context

_EVENT_VARIABLES = ("ATOMGIT_EVENT_NAME", "GITHUB_EVENT_NAME", "CI_PIPELINE_SOURCE")
_TRIGGERS: dict[str, Trigger] = {
    "push": "push",
    "schedule": "nightly",
    "merge_group": "pull_request",  # the forge's merge queue asks what a pull request does
}


def trigger_of(context: Context, environ: Mapping[str, str]) -> Trigger:
    """Name the event as a step's `when` does. One that is not known counts as `manual`."""
    if context.pull_request:
        return "pull_request"
    if not context.system:
        return "manual"
    refs = (environ.get(name, "") for name in ("ATOMGIT_REF", "GITHUB_REF"))
    if environ.get("CI_COMMIT_TAG") or environ.get("TAG_NAME") or any(ref.startswith("refs/tags/") for ref in refs):
        return "tag"
    if context.system == "Jenkins":  # which does not say why it builds a branch
        return "push" if context.branch else "manual"
    return _TRIGGERS.get(next(filter(None, map(environ.get, _EVENT_VARIABLES)), "").lower(), "manual")
