"""Defines what requests may carry, in their address, as a form or as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from starlette.requests import Request

from npuci.errors import UsageError
from npuci.results.model import Verdict
from npuci.server.queue.records import Run, RunState, Trigger
from npuci.server.queue.store import RunStore
from npuci.server.repos.repo import Repo


def _split(names: object) -> object:
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names


Text = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]
Names = Annotated[tuple[Text, ...], BeforeValidator(_split)]  # a list, or one text with commas


class Form(BaseModel):
    """Refuses a misspelt field, since leaving it out would do something else than was asked."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class RunFilter(Form):
    """Says which runs to list."""

    repo: Text | None = None
    branch: Text | None = None
    pr: int | None = Field(default=None, ge=1)
    commit: Text | None = None
    event: Trigger | None = None
    state: RunState | None = None
    verdict: Verdict | None = None
    before: int | None = Field(default=None, ge=1)  # a run's id
    limit: int = Field(default=50, ge=1, le=200)

    def runs_of(self, repo: Repo, store: RunStore) -> list[Run]:
        """Return the repo's runs that meet the filter, newest first: one more than the limit, if there are.

        A pull request's branch counts unless it has a watched branch's name, as a fork's may.
        """
        return store.runs(
            **self.model_dump(include={"branch", "pr", "event", "verdict", "before"}),
            repo=repo.name,
            commit_prefix=self.commit and self.commit.strip().lower(),
            with_pulls=not repo.watches(self.branch or ""),
            states=[self.state] if self.state else [],
            limit=self.limit + 1,
        )


class JobFilter(Form):
    """Says which of a run's jobs to list."""

    search: Text = ""
    state: Text = ""  # a phase or a status
    page: int = Field(default=1, ge=1)


class NewRun(Form):
    """Asks for a run. By default that is the main branch's full matrix."""

    repo: Text
    ref: Text = ""
    ops: Names = ()
    targets: Names = ()
    fresh: bool = False
    nightly: bool = False


class Approval(Form):
    """Gives a maintainer's word that a commit may run."""

    commit: Text
    pipeline: bool = False  # with its changes to pipeline.yaml


class Quarantine(Form):
    """Names one of the server's own cards, to be put in quarantine or released."""

    card: int
    release: bool = False


F = TypeVar("F", bound=Form)


def read_form(kind: type[F], given: Mapping[str, object] | bytes) -> F:
    """Check a form, the parameters of an address, or JSON. A form's empty fields count as left out."""
    try:
        if isinstance(given, bytes):
            return kind.model_validate_json(given)
        return kind.model_validate({name: value for name, value in given.items() if value and name != "form_key"})
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:80] or "The body"
        raise UsageError(f"{where}: {first['msg']}. The fields are: {', '.join(kind.model_fields)}.") from None


def read_address(kind: type[F], request: Request) -> F:
    """Check the parameters of a page's address. Chats and mail add their own to a link, so others are ignored."""
    return read_form(kind, {name: value for name, value in request.query_params.items() if name in kind.model_fields})


async def read_body(kind: type[F], request: Request) -> F:
    """Check what was posted: JSON below /api, and a form elsewhere."""
    return read_form(kind, await request.body() if request.scope["path"].startswith("/api/") else await request.form())
