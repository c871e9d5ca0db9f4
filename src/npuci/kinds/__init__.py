"""Lists the kinds of op project. Each says how its ops are found, built and tested."""

from __future__ import annotations

from npuci.config.pipeline import Pipeline
from npuci.kinds.base import Prerequisite
from npuci.kinds.registry import Registry

# Where two kinds recognise the same folder, `init` gives it to the earlier one.
KINDS = Registry(
    {
        "msopgen": "npuci.kinds.msopgen:Msopgen",
        "catlass": "npuci.kinds.catlass:Catlass",
        "cann-ops": "npuci.kinds.cann_ops:CannOps",
        "tbe": "npuci.kinds.tbe:Tbe",
        "torch-extension": "npuci.kinds.torch_extension:TorchExtension",
        "asc-cmake": "npuci.kinds.asc_cmake:AscCmake",
        "generic": "npuci.kinds.generic:Generic",
    }
)


def prerequisites_of(pipeline: Pipeline) -> set[Prerequisite]:
    """Returns all that a host must have for the pipeline's ops."""
    return {each for b in pipeline.builders if b.kind in KINDS for each in KINDS[b.kind].prerequisites}
