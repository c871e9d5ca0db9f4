"""Lists every rule, with its severity and its remedy. What is surely wrong is an error; advice is a warning."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

ERROR, WARNING = "error", "warning"


class Rule(Enum):
    """A rule is given as its severity and its remedy."""

    ASC_SCHEMA = ERROR, 'Add TORCH_LIBRARY_FRAGMENT(<module>, m) { m.def("<signature>"); }.'
    ASC_META = ERROR, "Add TORCH_LIBRARY_IMPL(<module>, Meta, m), which gives the result's shape and dtype."
    ASC_KERNEL = ERROR, "Add the device's entry point, a __global__ __aicore__ function."
    ASC_DISPATCH = ERROR, "Add TORCH_LIBRARY_IMPL(<module>, PrivateUse1, m), which launches the kernel."
    ASC_IMPL_NAME = ERROR, "Use the name that m.def declares."
    ADD_SOURCES = ERROR, "Give the arch folder a CMakeLists.txt that calls add_sources()."
    TEST_FILE = ERROR, "Add the test, or name the op in 'allow_untested'."
    DTYPE_LISTS = ERROR, "Give every input and output one dtype and one format for each combination; repeat entries."
    VALUE_DEPEND = ERROR, "Use one of DT_INT64, DT_FLOAT and DT_BOOL throughout the list."
    PROTOTYPE_JSON = ERROR, "Mend the JSON."
    TILING_KEY = ERROR, "Add a TILING_KEY_IS branch for it to the kernel, or set a key that has one."
    GLOBAL_SCALAR = WARNING, "Copy a tile with DataCopyPad, and work on the LocalTensor."
    KERNEL_VIRTUAL = WARNING, "Choose the implementation with a template parameter."
    CATLASS_NAME = ERROR, "Name the folder in snake_case with 'catlass' in it, and the class the same in CamelCase."
    CATLASS_HOST = ERROR, "Register tiling in <op>_tiling.cpp and shape inference in <op>_infershape.cpp, by IMPL_OP_*."
    CATLASS_DEVICE_GEMM = ERROR, "Instantiate the Catlass kernel, and call it with its Params."
    CATLASS_TILING_INCLUDE = ERROR, "Remove the include; GET_TILING_DATA gives the kernel its tiling data."
    CATLASS_SHAPE_DIM = WARNING, "Put '#define K_MAX_SHAPE_DIM 0' above the kernel's includes."
    CATLASS_OPTIONS = WARNING, "Add the op, with Catlass's compile options, to ascendc_config.json."
    ASC_LANGUAGE = ERROR, "Call find_package(ASC REQUIRED), then project(<name> LANGUAGES ASC CXX)."
    FIXED_NPU_ARCH = WARNING, "Write --npu-arch=${NPU_ARCH} to build for every target."
    PYTHON_SYNTAX = ERROR, "Mend the syntax."
    TBE_NAME = ERROR, "Some tutorials use it, but it fails on CANN."

    def __init__(self, severity: str, remedy: str) -> None:
        self.severity = severity
        self.remedy = remedy

    def __str__(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True)
class Violation:
    """Points at a place in a file that breaks a rule."""

    path: str
    line: int
    rule: Rule
    text: str

    def __lt__(self, other: Violation) -> bool:
        return (self.path, self.line, str(self)) < (other.path, other.line, str(other))

    @property
    def is_error(self) -> bool:
        return self.rule.severity == ERROR

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.rule.severity}: {self.text} [{self.rule}] {self.rule.remedy}"
