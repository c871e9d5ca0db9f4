"""Sets up Git LFS for a mirror and its checkouts. Only the mirror fetches, and only from the repo's own address."""

from __future__ import annotations

import shutil
from pathlib import Path

from npuci.errors import InfrastructureError
from npuci.repo.git import Git

# A commit's .lfsconfig could set these, to leave files out.
_WHOLE = {"fetchinclude": "", "fetchexclude": "", "skipdownloaderrors": "false"}


def is_used(git: Git, commit: str) -> bool:
    """Say whether the commit keeps files in LFS. Raises InfrastructureError if so and git-lfs is missing."""
    if not git.ask("grep", "-l", "-e", "^[^#]*filter=lfs", commit, "--", ":(glob)**/.gitattributes"):
        return False
    if not shutil.which("git-lfs"):
        raise InfrastructureError("The repo keeps files in Git LFS. Install git-lfs on the server's host.")
    return True


def settings(url: str) -> list[str]:
    """Return git's settings for a fetch from the repo at that address."""
    if url.startswith(("http://", "https://")):
        endpoint = f"{url.rstrip('/').removesuffix('.git')}.git/info/lfs"
    else:
        endpoint = f"file://{url}" if url.startswith("/") else url
    whole = (f"lfs.{name}={value}" for name, value in _WHOLE.items())
    return [f"remote.origin.url={url}", f"lfs.url={endpoint}", "lfs.fetchrecentalways=false", *whole]


def read_from(mirror: Path, checkout: Path) -> None:
    """Have a new checkout take the content of such files from the mirror."""
    quoted = str(mirror).replace("\\", "\\\\").replace('"', '\\"')
    with (checkout / ".git/config").open("a", encoding="utf-8") as config:
        config.write('[filter "lfs"]\nprocess = git-lfs filter-process\nrequired = true\n')
        config.write(f'[lfs]\nurl = "file://{quoted}"\n')
        config.writelines(f"{name} = {value}\n" for name, value in _WHOLE.items())
