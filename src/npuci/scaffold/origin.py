"""Finds where this copy of npuci came from, so that a workflow can install the same one. It is not on PyPI."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from npuci.repo.git import Git

VARIABLE = "NPUCI_SOURCE"
_REMEDY = f"the CI variable {VARIABLE} to a place that runners can reach, such as git+https://HOST/npuci.git@COMMIT."
_SCP_ADDRESS = re.compile(r"([^/:]+):(?!//)(.*)")  # git@host:path


@dataclass(frozen=True)
class InstallSource:
    """Names a place for pip to install npuci from."""

    url: str = ""  # empty where it is not known. It holds no password, and nothing that a shell or YAML would read.

    @property
    def warning(self) -> str:
        """Say what a CI runner would lack, or ""."""
        if not self.url:
            return f"It is not known where this npuci came from. Set {_REMEDY}"
        if re.match(r"(\w+\+)?file:", self.url):
            return f"The workflow installs npuci from {self.url}, which only this machine has. Set {_REMEDY}"
        if re.match(r"\w+\+ssh:", self.url):
            return f"The workflow installs npuci from {self.url}, which needs an SSH key. Add one, or set {_REMEDY}"
        return ""


def own_origin() -> InstallSource:
    """Read npuci's source from the record that pip keeps of a package installed from a URL or a folder."""
    try:
        record = distribution("npuci").read_text("direct_url.json")
    except PackageNotFoundError:
        record = None
    return origin_in(json.loads(record)) if record else InstallSource()


def origin_in(record: dict[str, Any]) -> InstallSource:
    """Read a direct_url.json."""
    url, fragments = _without_password(record["url"]), []
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif "dir_info" in record:
        url = _published(Path(url2pathname(urlsplit(url).path))) or url
    elif digest := record.get("archive_info", {}).get("hashes", {}).get("sha256"):
        fragments.append(f"sha256={digest}")
    if folder := record.get("subdirectory"):
        fragments.append(f"subdirectory={folder}")
    return InstallSource(quote(url + ("#" + "&".join(fragments) if fragments else ""), safe="%/:@+=&#?[]"))


def _published(folder: Path) -> str:
    """Return the address of a checkout's commit on a remote that has it, or ""."""
    if not (folder / ".git").exists():
        return ""
    git = Git(folder)
    holders = git.ask("for-each-ref", "--contains=HEAD", "--format=%(refname:lstrip=2)", "refs/remotes").split()
    for remote in sorted({branch.partition("/")[0] for branch in holders}, key=lambda name: (name != "origin", name)):
        address = git.ask("config", f"remote.{remote}.url")
        if scp := _SCP_ADDRESS.fullmatch(address):
            address = f"ssh://{scp[1]}/{scp[2].lstrip('/')}"
        if re.match(r"(https?|ssh|git)://", address):
            return f"git+{_without_password(address)}@{git.commit_of('HEAD')}"
    return ""


def _without_password(url: str) -> str:
    """Remove what may be secret. Over HTTP, a user's name alone may be a token, and so may a query."""
    parts = urlsplit(url)
    user = f"{parts.username}@" if parts.username and parts.scheme == "ssh" else ""
    return parts._replace(netloc=user + parts.netloc.rpartition("@")[2], query="").geturl()
