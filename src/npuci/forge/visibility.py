"""Asks a forge whether anyone may read a repo."""

from __future__ import annotations

from contextlib import closing

from npuci.forge.clients.base import Forge
from npuci.forge.context import text_at
from npuci.forge.http import Http, RefusedError


def is_public(forge: Forge) -> bool:
    """Return whether the forge shows the repo's code to strangers. Raises ForgeError if it cannot be reached."""
    try:
        reply = forge.http.send("GET", forge.repo)
        if not _says_public(forge.http.decode(reply)):
            return False
        # These two can be closed to strangers as a whole, and then still call their repos public.
        if forge.context.forge == "gitea" or "X-GitHub-Enterprise-Version" in reply.headers:
            with closing(Http(forge.title, forge.context.api_url, {}, [])) as stranger:
                stranger.send("GET", forge.repo)
    except RefusedError:
        return False
    return True


def _says_public(repo: object) -> bool:
    """Read each forge's words for it. One of them must say so, and none may say otherwise."""
    if not isinstance(repo, dict):
        return False
    return (
        (repo.get("private") is False or repo.get("visibility") == "public")
        and not (repo.get("private") or repo.get("internal"))
        and text_at(repo, "visibility") in ("", "public")
        and text_at(repo, "repository_access_level") in ("", "enabled")
    )
