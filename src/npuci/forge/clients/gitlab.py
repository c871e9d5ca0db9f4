"""GitLab: commit statuses and notes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar
from urllib.parse import quote

from npuci.forge.checks import Check, State
from npuci.forge.clients.base import (
    Account,
    Comment,
    Forge,
    PullRequest,
    ShownCheck,
    labels_of,
    number_at,
    passing_over,
    time_at,
)
from npuci.forge.context import text_at
from npuci.forge.http import RefusedError

_STATES = {
    State.QUEUED: "pending",
    State.RUNNING: "running",
    State.PASSED: "success",
    State.FAILED: "failed",
    State.ERROR: "failed",
}
_MAX_FIELD = 255
_DEVELOPER = 30  # the lowest access level that may push


class GitLab(Forge):
    """The client of GitLab's API."""

    title = "GitLab"
    needs = "the scope `api` and the Developer role (CI_JOB_TOKEN will not do)"
    states = _STATES
    open_filter: ClassVar[dict[str, str]] = {"state": "opened"}
    head_ref = "refs/merge-requests/{}/head"

    def credentials(self) -> dict[str, str]:
        return {"PRIVATE-TOKEN": self.context.token}

    @property
    def repo(self) -> str:
        return _project(self.context.repo)

    @property
    def pulls(self) -> str:
        return f"{self.repo}/merge_requests"

    @property
    def comments_path(self) -> str:
        return f"{self.pull}/notes"

    @property
    def source(self) -> str:
        return _project(self.context.source_repo or self.context.repo)

    def read_pull(self, item: Any) -> PullRequest:
        source = text_at(item, "source_project_id")
        fork = not source or source != text_at(item, "target_project_id")
        return PullRequest(
            number=number_at(item, "iid"),
            is_open=text_at(item, "state") in ("opened", "locked"),  # locked: while it is being merged
            draft=bool(text_at(item, "draft") or text_at(item, "work_in_progress")),
            head=text_at(item, "sha"),
            branch=text_at(item, "source_branch"),
            base=text_at(item, "target_branch"),
            fork=fork,
            title=text_at(item, "title"),
            author=text_at(item, "author", "username"),
            stamp=f"{text_at(item, 'updated_at')} {text_at(item, 'user_notes_count')}",
            updated=time_at(item, "updated_at"),
            source_repo=source if fork else "",
            labels=labels_of(item),
        )

    def may_write(self, account: Account) -> bool:
        member = None
        with passing_over(404):
            member = self.http.json("GET", f"{self.repo}/members/all/{quote(account.id, safe='')}")
        return number_at(member, "access_level") >= _DEVELOPER

    def merge(self, head: str) -> None:
        self.http.send("PUT", f"{self.pull}/merge", json={"sha": head}, repeatable=False)

    def edit_comment(self, comment: Comment, body: str) -> None:
        self.http.send("PUT", f"{self.comments_path}/{quote(comment.id)}", json={"body": body})

    def post_check(self, commit: str, check: Check, description: str, url: str, last: ShownCheck | None) -> None:
        status: dict[str, object] = {"name": check.name, "state": _STATES[check.state], "description": description}
        optional = {"target_url": url, "ref": self.context.source_branch}
        status |= {key: value for key, value in optional.items() if 0 < len(value) <= _MAX_FIELD}
        # Without a pipeline to join, GitLab makes a second one, whose success can hide the first one's failure.
        if self.context.pipeline.isdecimal():
            status["pipeline_id"] = int(self.context.pipeline)
            status.pop("ref", None)
        try:
            self.http.json("POST", f"{self.source}/statuses/{commit}", json=status)
        except RefusedError as error:
            if not check.state.is_pending or "Cannot transition status" not in str(error):
                raise

    def checks(self, commit: str) -> Iterator[ShownCheck]:
        for status in self.http.pages(f"{self.source}/repository/commits/{commit}/statuses"):
            yield ShownCheck(*(text_at(status, key) for key in ("name", "status", "description")))


def _project(path: str) -> str:
    return f"/projects/{quote(path, safe='')}"
