"""Decides whether a step with secrets may begin."""

from __future__ import annotations

from pathlib import Path

from npuci.errors import InfrastructureError
from npuci.plan.model import StepJob
from npuci.results.model import JobId
from npuci.run.logs import file_name
from npuci.run.request import Request


def mark_of(step: JobId, once_folder: Path) -> Path:
    """Return the file that says that the step has begun."""
    return once_folder / f"{file_name(step.op)}.{step.target}.begun"


def admit(job: StepJob, request: Request, once_folder: Path) -> None:
    """Raise unless the run has the step's secrets, and mark the step so that no later attempt at the run repeats it."""
    if not job.settings.secrets:
        return
    if request.origin.pull_request:
        raise InfrastructureError("A pull request's run gets no secrets. Run the step on a branch or a tag.")
    if missing := [name for name in job.settings.secrets if not request.resources.secrets.get(name)]:
        raise InfrastructureError(
            f"The secret {missing[0]} is not set. Set that variable for npuci; a server also needs it in the repo's "
            "'secrets', and gives it only to its watched branches and tags."
        )
    once_folder.mkdir(parents=True, exist_ok=True)
    try:
        mark_of(job.id, once_folder).touch(exist_ok=False)
    except FileExistsError:
        raise InfrastructureError(
            "It began in an attempt at this run that was cut short, so its outcome is unknown. "
            "See what it did, and start a new run if it must run again."
        ) from None
