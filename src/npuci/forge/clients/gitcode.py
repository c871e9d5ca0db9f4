"""GitCode and AtomGit. They have no checks, so one label on the pull request carries the overall verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar
from urllib.parse import quote

from npuci.forge.checks import Check, State
from npuci.forge.clients.base import Forge, PullRequest, ShownCheck, passing_over
from npuci.forge.context import Context, text_at

_LABELS = {
    State.PASSED: "passed",
    State.ERROR: "error",
    State.FAILED: "failed",
    State.RUNNING: "running",
    State.QUEUED: "running",
}


class GitCode(Forge):
    """The client of GitCode's API."""

    title = "GitCode"
    needs = "`pr: write`"
    states = _LABELS
    checks_are_labels = True
    comments_under = "pulls"
    comment_filter: ClassVar[dict[str, str]] = {"comment_type": "pr_comment"}
    head_ref = "refs/merge-requests/{}/head"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._forks: dict[int, bool] = {}  # whether each listed pull request is a fork's, which never changes

    def open_pull_requests(self) -> list[PullRequest]:
        pulls = super().open_pull_requests()
        self._forks.update({pull.number: pull.fork for pull in pulls})
        return pulls

    def pull_request(self) -> PullRequest:
        """Read a pull request. Its own JSON may lack the repos' ids, which tell a fork; the list has them."""
        item = self.http.json("GET", self.pull)
        pull = self.read_pull(item)
        if pull.is_open and not text_at(item, "base", "repo", "id"):
            if pull.number not in self._forks:
                self.open_pull_requests()
            return replace(pull, fork=self._forks.get(pull.number, True))
        return pull

    def post_check(self, commit: str, check: Check, description: str, url: str, last: ShownCheck | None) -> None:
        """Labels are removed one by one, `passed` first: a PUT would also remove those of people and other bots."""
        if check.target:
            return
        own, wanted = self.own_labels, f"{check.name}-{_LABELS[check.state]}"
        for label in dict.fromkeys(f"{check.name}-{word}" for word in _LABELS.values()):
            if label != wanted and (not own or label in own.names):
                with passing_over(400, 404):  # the label was not there
                    self.http.send("DELETE", f"{self.pull}/labels/{quote(label)}")
                if own:
                    own.names.remove(label)
        if own:
            own.names.add(wanted)
            own.save(tuple(own.names))
        self.http.json("POST", f"{self.pull}/labels", json=[wanted])

    def checks(self, commit: str) -> Iterator[ShownCheck]:
        """The labels that are known to be npuci's. They say nothing of a commit or a run, so none is asked for."""
        labels = (label.rpartition("-") for label in (self.own_labels.names if self.own_labels else ()))
        return (ShownCheck(name, word) for name, _, word in labels)
