"""What every forge can do."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, ClassVar, Self
from urllib.parse import quote

from npuci.errors import ForgeError
from npuci.forge.checks import Check, State
from npuci.forge.context import Context, text_at
from npuci.forge.http import Http, RefusedError


@dataclass(frozen=True)
class Comment:
    """A comment on a pull request."""

    id: str
    body: str
    author: str  # empty where the forge does not say
    author_id: str = ""
    created: float = 0.0  # seconds since the epoch; 0 where the forge does not say
    as_written: bool = False  # by its author: it was neither edited, nor made up by the forge


@dataclass(frozen=True)
class ShownCheck:
    """A check as the forge shows it."""

    name: str
    state: str  # in the forge's words
    description: str = ""
    id: str = ""


@dataclass(frozen=True)
class Account:
    """Someone on the forge. A login can pass to another person; an id cannot."""

    id: str
    login: str


@dataclass(frozen=True)
class PullRequest:
    """A pull request as the API shows it at one moment."""

    number: int
    is_open: bool
    draft: bool
    head: str  # a commit
    branch: str  # the one that it comes from
    base: str  # the branch that it goes into
    fork: bool  # true unless its commits are known to be on a branch of the repo itself
    title: str
    author: str
    stamp: str  # differs after a push or a comment, unless that came within the same second
    source_repo: str = ""  # where the forge keeps a fork's checks in the fork
    updated: float = 0.0  # when it last saw any activity, in seconds since the epoch; 0 where the forge does not say
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class OwnLabels:
    """The labels that npuci may have set on a pull request. `save` is called before another is set."""

    names: set[str]
    save: Callable[[tuple[str, ...]], None]


class Forge(ABC):
    """A client of one repo on a forge. The defaults are GitHub's paths, which the others copy in part."""

    title: ClassVar[str]
    needs: ClassVar[str]  # the rights that a token needs
    states: ClassVar[Mapping[State, str]]  # its word for each
    checks_are_labels: ClassVar[bool] = False  # they belong to the pull request, not to a commit
    comments_under: ClassVar[str] = "issues"
    comment_filter: ClassVar[dict[str, str]] = {}
    open_filter: ClassVar[dict[str, str]] = {"state": "open"}
    head_ref: ClassVar[str] = "refs/pull/{}/head"  # where git finds a pull request's head

    def __init__(self, context: Context) -> None:
        self.context = context
        self.own_labels: OwnLabels | None = None  # without it, every label with a check's name counts as npuci's
        self.http = Http(self.title, context.api_url, self.credentials(), [context.token])

    @abstractmethod
    def post_check(self, commit: str, check: Check, description: str, url: str, last: ShownCheck | None) -> None:
        """Show the check in place of `last`, the one that has its name now."""

    @abstractmethod
    def checks(self, commit: str) -> Iterator[ShownCheck]:
        """The checks on the commit. Of two with one name, the later is the one that counts."""

    def about(self, pull_request: int | None, source_repo: str = "", source_branch: str = "") -> Self:
        """A client for another pull request of the repo, or for none. It shares this one's connection."""
        other = copy.copy(self)
        other.context = replace(
            self.context, pull_request=str(pull_request or ""), source_repo=source_repo, source_branch=source_branch
        )
        return other

    def credentials(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.context.token}"}

    @property
    def repo(self) -> str:
        return f"/repos/{quote(self.context.repo)}"

    @property
    def pulls(self) -> str:
        return f"{self.repo}/pulls"

    @property
    def pull(self) -> str:
        return f"{self.pulls}/{self.context.pull_request}"

    @property
    def comments_path(self) -> str:
        return f"{self.repo}/{self.comments_under}/{self.context.pull_request}/comments"

    def pull_head(self) -> str:
        """The pull request's head commit at this moment."""
        if head := self.read_pull(self.http.json("GET", self.pull)).head:
            return head
        raise ForgeError(f"{self.title} did not name the pull request's head commit")

    def pull_request(self) -> PullRequest:
        return self.read_pull(self.http.json("GET", self.pull))

    def open_pull_requests(self) -> list[PullRequest]:
        return [self.read_pull(item) for item in self.http.pages(self.pulls, **self.open_filter)]

    def read_pull(self, item: Any) -> PullRequest:
        """Make sense of the API's JSON for a pull request."""
        source = text_at(item, "head", "repo", "id")
        return PullRequest(
            number=number_at(item, "number"),
            is_open=text_at(item, "state") in ("open", "opened"),
            draft=bool(text_at(item, "draft") or text_at(item, "work_in_progress")),
            head=text_at(item, "head", "sha"),
            branch=text_at(item, "head", "ref"),
            base=text_at(item, "base", "ref"),
            fork=not source or source != text_at(item, "base", "repo", "id"),
            title=text_at(item, "title"),
            author=text_at(item, "user", "login"),
            stamp=" ".join(text_at(item, key) for key in ("updated_at", "comments", "notes")),
            updated=time_at(item, "updated_at"),
            labels=labels_of(item),
        )

    def may_write(self, account: Account) -> bool:
        """Whether the account may push to the repo. Raises ForgeError if the forge does not say."""
        answer = None
        with passing_over(404):
            answer = self.http.json("GET", f"{self.repo}/collaborators/{quote(account.login, safe='')}/permission")
        same_person = text_at(answer, "user", "id") in ("", account.id)
        return same_person and text_at(answer, "permission") in ("owner", "admin", "write", "push")

    def merge(self, head: str) -> None:
        """Merge the pull request, if `head` is still its head and the branch's protection allows it."""
        allowed = self.http.json("GET", self.repo)
        keys = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}
        method = next((method for method, key in keys.items() if text_at(allowed, key)), "merge")
        self.http.send("PUT", f"{self.pull}/merge", json={"sha": head, "merge_method": method}, repeatable=False)

    def comments(self) -> Iterator[Comment]:
        for item in self.http.pages(self.comments_path, **self.comment_filter):
            author = text_at(item, "user", "login") or text_at(item, "author", "username")
            created, updated = time_at(item, "created_at"), time_at(item, "updated_at")
            yield Comment(
                # GitCode can give a hex `id` as well, but only edits by the integer.
                id=text_at(item, "note_id") or text_at(item, "id"),
                body=text_at(item, "body"),
                author=author,
                author_id=text_at(item, "user", "id") or text_at(item, "author", "id"),
                created=created,
                as_written=updated - created < 1 and not item.get("system"),
            )

    def own_account(self) -> Account:
        """The account that the token belongs to."""
        user = self.http.json("GET", "/user")
        return Account(text_at(user, "id"), text_at(user, "login") or text_at(user, "username"))

    def is_own(self, comment: Comment) -> bool:
        """Whether this account wrote the comment. Anyone can paste the marker into one."""
        try:
            login = self.own_account().login
        except RefusedError as error:
            # The token of a GitHub App, such as Actions, may not ask who it is. Its comments are a bot's.
            return "by integration" not in str(error) or comment.author.endswith("[bot]") or not comment.author
        return not login or comment.author in ("", login)

    def create_comment(self, body: str) -> None:
        self.http.json("POST", self.comments_path, json={"body": body}, repeatable=False)

    def edit_comment(self, comment: Comment, body: str) -> None:
        self.http.send("PATCH", f"{self.repo}/{self.comments_under}/comments/{quote(comment.id)}", json={"body": body})


@contextmanager
def passing_over(*statuses: int) -> Iterator[None]:
    """Leave the block quietly if the forge refuses a request with one of these statuses."""
    try:
        yield
    except RefusedError as error:
        if error.status not in statuses:
            raise


def labels_of(item: object) -> tuple[str, ...]:
    """Return the names of a pull request's labels. GitLab lists only the names, and the others whole labels."""
    labels = item.get("labels") if isinstance(item, dict) else None
    names = (each if isinstance(each, str) else text_at(each, "name") for each in labels or ())
    return tuple(sorted(filter(None, names)))


def number_at(data: object, key: str) -> int:
    """A whole number in JSON from a forge, or 0."""
    text = text_at(data, key)
    return int(text) if text.isdecimal() else 0


def time_at(data: object, key: str) -> float:
    try:
        return datetime.fromisoformat(text_at(data, key)).timestamp()
    except ValueError:
        return 0.0
