"""One entry of `steps`: work that belongs to the repo as a whole, such as a format check or a wheel."""

from __future__ import annotations

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, Self

from pydantic import Field, model_validator

from npuci.config.base import TRIGGERS, Name, Patterns, SecretNames, Triggers, Words
from npuci.config.builder import StepSettings
from npuci.errors import suggest

ALL_JOBS = "ops"  # in `needs`: every job of the run


class RepoStep(StepSettings):
    """A command that runs on the whole repo. Its exit status judges it, and so does `{junit}` if it writes that."""

    run: str = Field(min_length=1)
    """A command for `sh`. It may use `{junit}`, `{scratch}` and, with `targets`, a target's placeholders."""
    inputs: Patterns = ()
    """The only files that it gets, and whose change selects it. Default: every file, ignored ones too."""
    needs: Words = ()
    """The steps that must pass first, and whose artifacts it gets. `ops` stands for every job of the run."""
    when: Triggers = Field(default=TRIGGERS, min_length=1)
    """The events on which it runs. With `secrets`, the default leaves out pull requests."""
    targets: Words = ()
    """It runs once for each of these, with that target's image, pool and `env`. Default: once."""
    artifacts: Patterns = ()
    """What it must make. They are laid at the same paths for the steps that need it."""
    image: str | None = None
    """The container image that it runs in. Default: its target's, else the host."""
    pool: Name | None = None
    """The pool that runs it. Default: its target's, else the host that makes the run."""
    cards: int = Field(default=0, ge=0, le=64)
    """How many of its pool's cards it holds. With none, it runs where the pool's builds do."""
    secrets: SecretNames = ()
    """Variables that only this step gets, and that are masked in its log."""

    @model_validator(mode="before")
    @classmethod
    def _secrets_skip_pull_requests(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and keys.get("secrets"):
            return {"when": [event for event in TRIGGERS if event != "pull_request"], **keys}
        return keys

    @model_validator(mode="after")
    def _secrets_stay_here(self) -> Self:
        if self.secrets and "pull_request" in self.when:
            raise ValueError("a pull request gets no secrets. Remove 'pull_request' from 'when'")
        if self.secrets and (self.cards or self.artifacts):
            why = "cards may be on another host" if self.cards else "artifacts are stored, and could hold one"
            raise ValueError(f"{why}, so a step with secrets has none. Move that work to a step that this one needs")
        return self


def in_order(steps: Mapping[str, RepoStep]) -> dict[str, RepoStep]:
    """Sort the steps so that each follows those that it needs. Raises ValueError where they can never all run."""
    if ALL_JOBS in steps:
        raise ValueError(f"'{ALL_JOBS}' stands for all the jobs in 'needs'. Give the step another name")
    for name, step in steps.items():
        for need in step.needs:
            if need != ALL_JOBS and need not in steps:
                hint = suggest(need, [ALL_JOBS, *steps])
                raise ValueError(f"'{name}' needs '{need}', and there is no such step. {hint}".rstrip("."))
            if need in steps and (left_out := [event for event in step.when if event not in steps[need].when]):
                raise ValueError(
                    f"'{name}' needs '{need}', which does not run on {left_out[0]}. "
                    f"Add that to the 'when' of '{need}', or narrow the 'when' of '{name}'"
                )
    try:
        order = list(TopologicalSorter({name: step.needs for name, step in steps.items()}).static_order())
    except CycleError as error:
        circle = " -> ".join(reversed(error.args[1]))
        raise ValueError(f"these steps need each other in a circle: {circle}. Remove one from 'needs'") from None
    return {name: steps[name] for name in order if name != ALL_JOBS}
