"""The `/npuci` commands in a pull request's comments."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from npuci.config.variants import op_in
from npuci.errors import UsageError, suggest
from npuci.forge.clients.base import Account, Comment, PullRequest
from npuci.forge.markdown import code, prose
from npuci.forge.sticky import Marker
from npuci.server.core import Server
from npuci.server.queue.records import Choices, Run, RunState, Trigger
from npuci.server.repos.memory import SeenPull
from npuci.server.repos.repo import Repo

_CODE_BLOCK = re.compile(r"^(```|~~~).*?(^\1|\Z)", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^ {0,3}/npuci\b(.*)", re.MULTILINE)
_MOST = 5  # commands in one comment
_USAGE = "The commands are retest, full, compare, merge, cancel and approve, which takes the commit's whole id."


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
    return [CommentCommand(_words(line), Account(comment.author_id, comment.author)) for line in lines]


def _words(line: str) -> tuple[str, ...]:
    """The words of a command in lower case, but for the names of ops."""
    words = line.replace(",", " ").split()
    return tuple(word if place and words[0].lower() == "retest" else word.lower() for place, word in enumerate(words))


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


class CommandHandler:
    """Carries out the commands of people who may push to the repo."""

    def __init__(self, server: Server, repo: Repo) -> None:
        self._store = server.store
        self._actions = server.actions
        self._ledger = server.verdicts[repo.name].ledger
        self._repo = repo.name

    def obey(self, command: CommentCommand, pull: PullRequest, before: SeenPull) -> str:
        """Carry it out, or give the comment that says why not. `before` is the pull request at the last look."""
        try:
            self._obey(command, pull, before)
        except UsageError as error:
            return f"npuci did not act on {code(' '.join(command.words))}. {prose(str(error), 400)}"
        return ""

    def _obey(self, command: CommentCommand, pull: PullRequest, before: SeenPull) -> None:
        by = command.by.login
        if not pull.is_open:
            raise UsageError("The pull request is closed.")
        # A forge does not say which came first, so a command that a push would change the meaning of is refused.
        retargeted, pushed = before.base not in ("", pull.base), before.head not in ("", pull.head)
        match command.words:
            case ["cancel" | "merge"] if pushed or retargeted:
                raise UsageError(f"The pull request has just changed. If you mean {pull.head[:10]}, say it again.")
            case ["merge"] | ["merge", _] if not retargeted:
                self._actions.merge(self._repo, pull.number, [*command.words, pull.head][1], by=by)
            case ["retest", first, *others]:
                self._run_again(pull, by, ops=(first, *others))
            case ["retest"]:
                self._run_again(pull, by)
            case ["full" | "compare" as choice]:
                self._run_again(pull, by, full=choice == "full", compare=choice == "compare")
            case ["cancel"]:
                self._actions.leave_queue(self._repo, pull.number, by=by)
                self._actions.cancel_pull(self._repo, pull.number, f"Cancelled by {by}")
            case ["approve", commit] | ["approve", commit, "pipeline"]:
                if commit != pull.head:
                    raise UsageError(f"An approval must name the whole id of the head, which is {pull.head}.")
                if retargeted:
                    raise UsageError("The pull request's base has just changed. Look at it again, then approve.")
                self._approve(pull, by, pipeline=len(command.words) == 3)
            case _:
                raise UsageError(_USAGE)

    def _run_again(
        self, pull: PullRequest, by: str, *, full: bool = False, compare: bool = False, ops: tuple[str, ...] = ()
    ) -> None:
        """`full` and `compare` stay for the commit's later runs, so a smaller run cannot hide what a larger found."""
        choices = Choices(full, compare, fresh=bool(ops), ops=ops)
        if not (last := self._store.last_of_pull(self._repo, pull.number)):
            self._actions.queue(replace(run_of(self._repo, pull), choices=choices))
            return
        candidate = self._ledger.candidate(f"pull/{pull.number}")
        known = {job.op for job in candidate.requirement.needs_of()} if candidate else set()
        known |= set(map(op_in, known))  # an op's name stands for all of its variants
        for op in (op for op in ops if op not in known):
            raise UsageError(f"Its last run has no op '{op[:80]}'. {suggest(op[:80], known)}")
        choices = replace(choices, full=full or last.choices.full, compare=compare or last.choices.compare)
        self._actions.rerun(last.id, by=by, choices=choices)

    def _approve(self, pull: PullRequest, by: str, *, pipeline: bool) -> None:
        last = self._store.last_of_pull(self._repo, pull.number)
        waits = last and last.state is RunState.AWAITING_APPROVAL
        is_approved = last and (last.pipeline_approved if pipeline else last.approved_by)
        if not waits and (is_approved or not (pull.fork or pipeline)):
            raise UsageError("This commit needs no approval, or has one already. To run it again, use retest.")
        if not last:  # a draft
            last = self._actions.queue(run_of(self._repo, pull))
        elif last.needs_approval and not last.is_open:
            last = self._actions.rerun(last.id, by=by)
        self._actions.approve(last.id, pull.head, by=by, pipeline=pipeline)
