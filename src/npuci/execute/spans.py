"""Times the stretches during which a step really runs, and tells the engine of each as it ends."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from npuci.errors import CancelledError
from npuci.execute.specs import Control, StepResult
from npuci.results.events import Activity, Phase
from npuci.results.model import Place, Span, Status


def timed(step: Literal["build", "test"], place: Place, control: Control, work: Callable[[], StepResult]) -> StepResult:
    """Do the work, and return its result with its place and span. The span is sent however the work ends."""
    started = time.time()
    span = Span(step, place.runner, started, started, on_card=bool(place.card), card=place.card)
    if step == "build":
        control.listen(Activity(Phase.BUILDING, "building", opens=span))
    else:
        control.listen(Activity(Phase.TESTING, f"testing on {place.runner}", opens=span))
    status = Status.ERROR
    try:
        result = work()
        status = result.status
    except CancelledError:
        status = Status.CANCELLED
        raise
    finally:
        span = replace(span, end=time.time(), status=status)
        control.listen(span)
    return replace(result, place=place, spans=(span,))
