"""GitHub and Gitea: commit statuses, which unlike check runs work with any token that may write."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

from npuci.forge.checks import Check, State
from npuci.forge.clients.base import Account, Forge, PullRequest, ShownCheck, passing_over
from npuci.forge.context import text_at

# Gitea stores any word, and lets `warning` and `skipped` satisfy a required check: keep to these four.
_STATES = {
    State.QUEUED: "pending",
    State.RUNNING: "pending",
    State.PASSED: "success",
    State.FAILED: "failure",
    State.ERROR: "error",
}


class GitHub(Forge):
    """The client of GitHub's API."""

    title = "GitHub"
    needs = "`statuses: write` and `pull-requests: write`"
    states = _STATES

    def post_check(self, commit: str, check: Check, description: str, url: str, last: ShownCheck | None) -> None:
        status = {"context": check.name, "state": _STATES[check.state], "description": description}
        self.http.json("POST", f"{self.repo}/statuses/{commit}", json=status | ({"target_url": url} if url else {}))

    def checks(self, commit: str) -> Iterator[ShownCheck]:
        for status in self.http.pages(f"{self.repo}/commits/{commit}/status", within="statuses"):
            state = text_at(status, "state") or text_at(status, "status")  # Gitea's key
            yield ShownCheck(text_at(status, "context"), state, text_at(status, "description"))


class Gitea(GitHub):
    """The client of Gitea's and Forgejo's API."""

    title = "Gitea"
    needs = "the scopes `write:repository` and `write:issue`"
    open_filter: ClassVar[dict[str, str]] = {"state": "open", "limit": "50"}

    def credentials(self) -> dict[str, str]:
        return {"Authorization": f"token {self.context.token}"}

    def read_pull(self, item: Any) -> PullRequest:
        """Any reader can open a pull request by pushing to `refs/for/`. It names the repo itself as its source."""
        pull = super().read_pull(item)
        return replace(pull, fork=pull.fork or pull.branch.startswith("refs/") or bool(text_at(item, "flow")))

    def merge(self, head: str) -> None:
        style = text_at(self.http.json("GET", self.repo), "default_merge_style") or "merge"
        self.http.send("POST", f"{self.pull}/merge", json={"Do": style, "head_commit_id": head}, repeatable=False)

    def may_write(self, account: Account) -> bool:
        """Only an administrator may ask for another's permission. A writer may list the assignees: the writers."""
        with passing_over(403):
            return super().may_write(account)
        return any(text_at(user, "id") == account.id for user in self.http.pages(f"{self.repo}/assignees"))
