"""Lists the kinds of op project. Each says how its ops are found, built and tested."""

from __future__ import annotations

from npuci.config.pipeline import Pipeline
from npuci.kinds.asc_cmake import AscCmake
from npuci.kinds.base import Prerequisite
from npuci.kinds.cann_ops import CannOps
from npuci.kinds.catlass import Catlass
from npuci.kinds.generic import Generic
from npuci.kinds.msopgen import Msopgen
from npuci.kinds.registry import Registry
from npuci.kinds.tbe import Tbe
from npuci.kinds.torch_extension import TorchExtension

# Where two kinds recognise the same folder, `init` gives it to the earlier one.
KINDS = Registry(Msopgen(), Catlass(), CannOps(), Tbe(), TorchExtension(), AscCmake(), Generic())


def prerequisites_of(pipeline: Pipeline) -> set[Prerequisite]:
    """Returns all that a host must have for the pipeline's ops."""
    return {each for b in pipeline.builders if b.kind in KINDS for each in KINDS[b.kind].prerequisites}
