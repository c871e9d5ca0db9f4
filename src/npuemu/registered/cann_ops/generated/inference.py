"""Asks an op's own InferShape for the shapes of a case's outputs."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from npuemu.explore.worker import Worker, WorkerEndedError
from npuemu.registered.cann_ops.build import build_inference
from npuemu.registered.cann_ops.calls import Calls
from npuemu.registered.cann_ops.cases import Case
from npuemu.registered.cann_ops.layout import OpFolder
from npuemu.registered.definitions import Definition
from npuemu.registered.tools import Tools

_SECONDS = 1


class ShapeInference:
    """Runs one op's inference in a worker. Raises OpError if the op has none that the emulator can build."""

    def __init__(self, tools: Tools, folder: OpFolder, third_party: Path, op: Definition) -> None:
        build_inference(tools, folder, third_party, library := tools.scratch / "libinference.so")
        self._worker = Worker(partial(Calls, library, op), {})

    def shaped(self, case: Case) -> Case | None:
        """Return the case with the inferred shapes, or None if the inference refuses it or leaves a size open."""
        try:
            inferred = self._worker.call("infer_shapes", case, seconds=_SECONDS)
        except WorkerEndedError:
            return None
        if inferred is None or any(size < 0 for shape in inferred for size in shape):
            return None
        shapes = iter(inferred)
        return replace(case, outputs=[[replace(each, shape=next(shapes)) for each in group] for group in case.outputs])
