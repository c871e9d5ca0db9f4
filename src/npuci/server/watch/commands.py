"""The `/npuci` commands in a pull request's comments."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from npuci.errors import UsageError
from npuci.forge.clients.base import Account, Comment, PullRequest
from npuci.forge.markdown import code, prose
from npuci.forge.sticky import Marker
from npuci.server.core import Server
from npuci.server.queue.records import Choices, Run, Trigger
from npuci.server.repos.repo import Repo

_CODE_BLOCK = re.compile(r"^(```|~~~).*?(^\1|\Z)", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^ {0,3}/npuci\b(.*)", re.MULTILINE)
_MOST = 5  # commands in one comment
_USAGE = "The commands are retest, full, compare, cancel and approve, which takes the commit's whole id."


@dataclass(frozen=True)
class CommentCommand:
    """One `/npuci` line of a comment."""

    words: tuple[str, ...]
    by: Account


def commands_in(comment: Comment) -> list[CommentCommand]:
    """The comment's commands, each on a line. An edited comment has none, since someone else may have edited it."""
    if not comment.as_written or Marker.read(comment.body):
        return []
    lines = _COMMAND.findall(_CODE_BLOCK.sub("", comment.body))[:_MOST]
    return [CommentCommand(tuple(line.lower().split()), Account(comment.author_id, comment.author)) for line in lines]


def run_of(repo: str, pull: PullRequest) -> Run:
    """A new run of the pull request's head."""
    return Run(
        repo,
        Trigger.PULL_REQUEST,
        pull.head,
        branch=pull.branch,
        pr=pull.number,
        base=pull.base,
        title=pull.title[:300].encode(errors="replace").decode(),  # JSON can hold half of a character
        author=pull.author,
        fork=pull.fork,
        source_repo=pull.source_repo,
    )


class Commands:
    """Carries out the commands of people who may push to the repo."""

    def __init__(self, server: Server, repo: Repo) -> None:
        self._store = server.store
        self._actions = server.actions
        self._repo = repo.name

    def obey(self, command: CommentCommand, pull: PullRequest, *, retargeted: bool) -> str:
        """Carry it out, or give the comment that says why not. With `retargeted`, the base has just changed."""
        try:
            self._obey(command, pull, retargeted)
        except UsageError as error:
            return f"npuci did not act on {code(' '.join(command.words))}. {prose(str(error), 400)}"
        return ""

    def _obey(self, command: CommentCommand, pull: PullRequest, retargeted: bool) -> None:
        by = command.by.login
        if not pull.is_open:
            raise UsageError("The pull request is closed.")
        match command.words:
            case ["retest"]:
                self._run_again(pull, by)
            case ["full" | "compare" as choice]:
                self._run_again(pull, by, full=choice == "full", compare=choice == "compare")
            case ["cancel"]:
                self._actions.cancel_pull(self._repo, pull.number, f"Cancelled by {by}")
            case ["approve", commit] | ["approve", commit, "pipeline"]:
                if commit != pull.head:
                    raise UsageError(f"An approval must name the whole id of the head, which is {pull.head}.")
                if retargeted:
                    raise UsageError("The pull request's base has just changed. Look at it again, then approve.")
                self._approve(pull, by, pipeline=len(command.words) == 3)
            case _:
                raise UsageError(_USAGE)

    def _run_again(self, pull: PullRequest, by: str, *, full: bool = False, compare: bool = False) -> None:
        """A choice stays for the commit's later runs, so that a smaller run cannot hide what a larger one found."""
        if last := self._last_run(pull):
            choices = replace(last.choices, full=full or last.choices.full, compare=compare or last.choices.compare)
            self._actions.rerun(last.id, by=by, choices=choices)
        else:
            self._actions.queue(replace(run_of(self._repo, pull), choices=Choices(full=full, compare=compare)))

    def _approve(self, pull: PullRequest, by: str, *, pipeline: bool) -> None:
        last = self._last_run(pull)
        if not pull.fork or (last and (last.pipeline_approved if pipeline else last.approved_by)):
            raise UsageError("This commit needs no approval, or has one already. To run it again, use retest.")
        if not last:  # a draft
            last = self._actions.queue(run_of(self._repo, pull))
        elif last.needs_approval and not last.is_open:
            last = self._actions.rerun(last.id, by=by)
        self._actions.approve(last.id, pull.head, by=by, pipeline=pipeline)

    def _last_run(self, pull: PullRequest) -> Run | None:
        """The newest run of the pull request's present head and base."""
        runs = self._store.runs(repo=self._repo, pr=pull.number, commit=pull.head, limit=1)
        return runs[0] if runs and runs[0].base == pull.base else None
