"""The one comment that npuci keeps up to date on a pull request."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass

from npuci.forge.clients.base import Comment, Forge, passing_over
from npuci.forge.http import UnsureError

_CREATE_ATTEMPTS = 3


@dataclass(frozen=True)
class Marker:
    """The comment's hidden first line. It finds the comment again, and says which run wrote it."""

    name: str
    commit: str
    rank: int
    stamp: str

    def __str__(self) -> str:
        return f"<!-- npuci:1 {self.name} {self.commit} {self.rank} {self.stamp} -->"

    @classmethod
    def read(cls, body: str) -> Marker | None:
        match = re.match(r"<!-- npuci:1 (\S+) (\w+) (\d) (\S+) -->", body)
        return cls(match[1], match[2], int(match[3]), match[4]) if match else None

    def outranks(self, other: Marker) -> bool:
        return self.commit == other.commit and (self.rank, self.stamp) > (other.rank, other.stamp)


def write_comment(forge: Forge, marker: Marker, body: str) -> bool:
    """Edit the comment, or create it. False if it was left alone, since it shows a newer or fuller run."""
    for _ in range(_CREATE_ATTEMPTS - 1):
        with suppress(UnsureError):  # the comment may be there now, so look again first
            return _edit_or_create(forge, marker, body)
    return _edit_or_create(forge, marker, body)


def find_comment(forge: Forge, name: str) -> tuple[Comment, Marker] | tuple[None, None]:
    """The newest comment that this account wrote for the check `name`."""
    for comment in sorted(forge.comments(), key=lambda each: (len(each.id), each.id), reverse=True):
        marker = Marker.read(comment.body)
        if marker and marker.name == name and forge.is_own(comment):
            return comment, marker
    return None, None


def _edit_or_create(forge: Forge, marker: Marker, body: str) -> bool:
    text = f"{marker}\n{body}"
    comment, other = find_comment(forge, marker.name)
    if other and other.outranks(marker):
        return False
    if comment:
        with passing_over(403, 404):  # another account's, or deleted just now
            forge.edit_comment(comment, text)
            return True
    forge.create_comment(text)
    return True
