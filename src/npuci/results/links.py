"""Makes the addresses at which a run's commits, pull request and source lines can be seen."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import quote

_PULLS = {"github": "pull", "gitlab": "merge_requests", "gitea": "pulls", "gitee": "pulls", "gitcode": "pull"}


@dataclass(frozen=True, slots=True)
class Links:
    """Says where a run and its repo are on the web. An address that cannot be known is empty."""

    forge: str = ""
    repo_url: str = ""
    head: str = ""  # of a pull request, whose run may test a merge that the forge does not have
    run_url: str = ""  # its page on the server, or in the CI system

    def __post_init__(self) -> None:
        for name in ("repo_url", "run_url"):
            if not getattr(self, name).startswith(("http://", "https://")):
                object.__setattr__(self, name, "")

    def commit(self, commit: str) -> str:
        return self._below(f"commit/{commit}")

    def between(self, older: str, newer: str) -> str:
        """Return the address of the commits after `older`, up to `newer`."""
        return self._below(f"compare/{older}...{newer}")

    def pull(self, number: int | str) -> str:
        return self._below(f"{_PULLS.get(self.forge)}/{number}")

    def tag(self, name: str) -> str:
        return self._below(f"{'src/tag' if self.forge == 'gitea' else 'tree'}/{name}")

    def line(self, commit: str, path: str, number: int) -> str:
        file = self._below(f"{'src/commit' if self.forge == 'gitea' else 'blob'}/{commit}/{path}")
        return file and f"{file}#L{number}"

    def _below(self, path: str) -> str:
        page = quote(path, errors="surrogateescape")
        return self.repo_url and f"{self.repo_url}/{'-/' if self.forge == 'gitlab' else ''}{page}"
