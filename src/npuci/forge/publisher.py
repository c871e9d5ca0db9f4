"""The one way from a wanted verdict to what a forge shows. `ci --publish` and the server both take it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from npuci.errors import ForgeError
from npuci.forge.checks import HIGHEST_RANK, Check, in_place_of, new_stamp, stamp_in
from npuci.forge.clients import FORGES
from npuci.forge.clients.base import Forge
from npuci.forge.context import Context
from npuci.forge.http import RefusedError
from npuci.forge.sticky import Marker, find_comment, write_comment


@dataclass
class Publisher:
    """Brings one commit's checks, and its pull request's comment, up to date. A fault of the forge raises ForgeError.

    Runs that know nothing of each other each have a `stamp`, and the newer one wins. The server has none, since it
    speaks for all runs of the commit.
    """

    forge: Forge
    name: str  # the start of every check's name
    commit: str
    stamp: str = ""
    remarks: list[str] = field(default_factory=list)  # what was left as it is, and why
    _posted: set[str] = field(default_factory=set)

    def post_checks(self, wanted: Sequence[Check], url: str, rank: int = HIGHEST_RANK) -> None:
        """Post those that differ from what is shown. Checks that were posted under other names follow them."""
        if self.forge.checks_are_labels and not self._may_label(wanted[-1], rank):
            return
        shown = {}
        # A token may lack the right to read them. Only the server can wait until the forge is up again.
        with suppress(ForgeError if self.stamp else RefusedError):
            shown = {check.name: check for check in self.forge.checks(self.commit)}
        for check in [*in_place_of(sorted(self._posted if self.stamp else shown), wanted, self.name), *wanted]:
            last, description = shown.get(check.name), check.description(self.stamp)
            if last and self.stamp and stamp_in(last.description) > self.stamp:
                self.remarks.append(f"{check.name} is left to a newer run of this commit.")
            elif not last or (last.state, last.description) != (self.forge.states[check.state], description):
                self._posted.add(check.name)  # first, since it may arrive although its answer does not
                self.forge.post_check(self.commit, check, description, url, last)

    def post_comment(self, body: str, rank: int = HIGHEST_RANK) -> None:
        """Write the comment, unless the pull request has moved on or shows a run that proves more."""
        with suppress(RefusedError):  # a token may comment without the right to read the pull request
            if not self._is_head():
                return
        if not write_comment(self.forge, Marker(self.name, self.commit, rank, self.stamp or new_stamp()), body):
            self.remarks.append("The comment was left as it is: it shows a newer or fuller run of this commit.")

    def _may_label(self, overall: Check, rank: int) -> bool:
        """A label speaks of the whole pull request, and only the comment says which run has set it."""
        if not (self.forge.context.pull_request and self._is_head()):
            return False
        other = find_comment(self.forge, self.name)[1] if self.stamp and not overall.state.is_pending else None
        return not (other and other.rank == rank and other.outranks(Marker(self.name, self.commit, rank, self.stamp)))

    def _is_head(self) -> bool:
        if (head := self.forge.pull_head()) != self.commit:
            self.remarks.append(f"The pull request's head is now {head[:10]}, so its page is left to that one's run.")
        return head == self.commit


def with_remedy(error: ForgeError, context: Context, token_variable: str) -> str:
    """What the forge answered, and what to do about it."""
    needs, place = FORGES[context.forge].needs, f"{context.repo} is at {context.api_url}"
    remedies = {
        # Gitea also answers 500 for a commit or a pull request that it does not have.
        0: f"Check that {context.api_url} is up and has the commit and the pull request.",
        401: f"The token is wrong or has expired; set {token_variable} to a valid one.",
        403: f"The token is read-only, as it is for a fork's pull request. It needs {needs}.",
    }
    otherwise = f"Check that {place} and has the commit and the pull request, and that the token has {needs}."
    return (
        f"{str(error).rstrip('.')}. {remedies.get(error.status if isinstance(error, RefusedError) else 0, otherwise)}"
    )
