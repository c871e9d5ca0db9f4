"""Makes the addresses of a forge's own pages."""

from __future__ import annotations

import re
from urllib.parse import quote

from npuci.forge.context import Context

_PULLS = {"github": "pull", "gitlab": "-/merge_requests", "gitea": "pulls", "gitee": "pulls", "gitcode": "pull"}


def site_url(forge: Context) -> str:
    api = re.sub(r"/api/v\d+$", "", forge.api_url)
    return re.sub(r"^https://api\.((?:github|gitcode|atomgit)\.com)$", r"https://\1", api)


def pull_url(forge: Context, number: int) -> str:
    return f"{site_url(forge)}/{quote(forge.repo)}/{_PULLS[forge.forge]}/{number}"


def commit_url(forge: Context, commit: str) -> str:
    return f"{site_url(forge)}/{quote(forge.repo)}/{'-/' if forge.forge == 'gitlab' else ''}commit/{commit}"
