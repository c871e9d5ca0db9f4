"""Gitee: check runs."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import quote

from npuci.forge.checks import Check, State
from npuci.forge.clients.base import Forge, ShownCheck, number_at
from npuci.forge.context import text_at

# `neutral` and `skipped` could satisfy a protected branch, so an error is a failure too.
_CONCLUSIONS = {State.PASSED: "success", State.FAILED: "failure", State.ERROR: "failure"}
_PENDING = {State.QUEUED: "queued", State.RUNNING: "in_progress"}


class Gitee(Forge):
    """The client of Gitee's API."""

    title = "Gitee"
    needs = "the rights of a repository administrator"
    comments_under = "pulls"
    states = _PENDING | _CONCLUSIONS

    def post_check(self, commit: str, check: Check, description: str, url: str, last: ShownCheck | None) -> None:
        """Update the check run, or make another if it has ended: a conclusion is final."""
        form = {"name": check.name, "output[title]": description, "output[summary]": description}
        form |= {"details_url": url} if url else {}
        word = self.states[check.state]
        form |= {"status": word} if check.state.is_pending else {"status": "completed", "conclusion": word}
        if last and last.state in _PENDING.values():
            self.http.send("PATCH", f"{self.repo}/check-runs/{quote(last.id)}", data=form)
        else:
            self.http.json("POST", f"{self.repo}/check-runs", data=form | {"head_sha": commit})

    def checks(self, commit: str) -> Iterator[ShownCheck]:
        runs = self.http.pages(f"{self.repo}/commits/{commit}/check-runs", within="check_runs")
        for run in sorted(runs, key=lambda run: number_at(run, "id")):
            state = text_at(run, "conclusion") or text_at(run, "status")
            yield ShownCheck(text_at(run, "name"), state, text_at(run, "output", "title"), text_at(run, "id"))
