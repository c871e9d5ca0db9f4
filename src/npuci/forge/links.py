"""Makes the addresses of a forge's own pages."""

from __future__ import annotations

import re
from urllib.parse import quote

from npuci.forge.context import Context
from npuci.results.links import Links


def site_url(forge: Context) -> str:
    api = re.sub(r"/api/v\d+$", "", forge.api_url)
    return re.sub(r"^https://api\.((?:github|gitcode|atomgit)\.com)$", r"https://\1", api)


def links_of(forge: Context) -> Links:
    """Return the links of a run in this context. They are stored and shown, so they hold no password."""
    site = re.sub(r"//[^/]*@", "//", site_url(forge))
    head = forge.head if forge.pull_request else ""
    return Links(forge.forge, f"{site}/{quote(forge.repo)}" if forge.forge and forge.repo else "", head, forge.run_url)
