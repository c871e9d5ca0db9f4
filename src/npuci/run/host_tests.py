"""Makes one result of a job's host tests and its tests on the device."""

from __future__ import annotations

from dataclasses import replace

from npuci.execute.specs import StepResult
from npuci.results.model import Status


def joined(host: StepResult, device: StepResult, *, narrowed: bool, host_suffices: bool) -> StepResult:
    """The job's result, where its host tests did not fail. Both must pass, unless one was free to run nothing.

    That is so where -k has `narrowed` them and left it none, and for the device's where `host_suffices`.
    """
    decides = device
    if _ran_none(device) and (host_suffices or (narrowed and device.deselected)):
        decides = host
    elif device.status is Status.PASSED and host.status is not Status.PASSED:
        decides = device if narrowed and host.deselected and _ran_none(host) else host
    return replace(
        device,
        status=decides.status,
        message=f"Its host tests: {host.message}" if decides is host and host.message else decides.message,
        cases=(*host.cases, *device.cases),
        deselected=host.deselected + device.deselected,
        notes=(*host.notes, *device.notes),
    )


def _ran_none(result: StepResult) -> bool:
    return result.status is Status.UNTESTED and not result.cases and not result.unsupported
