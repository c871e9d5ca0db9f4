"""CANN's data types and formats, read from the table that the headers use."""

import re
from dataclasses import dataclass
from pathlib import Path

_TABLE = (Path(__file__).parent / "include/npuemu/type_table.h").read_text(encoding="utf-8")
_OTHER_NAMES = {"float": "float32", "fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "double": "float64"}


@dataclass(frozen=True)
class DataType:
    name: str
    """As in `DT_<name>`."""
    number: int
    bits: int
    kernel_type: str
    numpy_name: str

    @property
    def emulated(self) -> bool:
        return self.kernel_type != "void"


TYPES = {
    int(number): DataType(name, int(number), int(bits), kernel_type, numpy_name)
    for name, number, bits, kernel_type, numpy_name in re.findall(r"X\((\w+), (\d+), (\d+), (\w+), (\w+)\)", _TABLE)
}
FORMATS = {name: int(number) for name, number in re.findall(r"X\((\w+), (\d+)\)", _TABLE)}
ND = FORMATS["ND"]


def type_named(name: str) -> DataType | None:
    """The type that test cases call `name`."""
    wanted = _OTHER_NAMES.get(name, name)
    return next((known for known in TYPES.values() if known.numpy_name == wanted), None)
