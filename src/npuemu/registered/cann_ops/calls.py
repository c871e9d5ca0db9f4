"""Makes the framework's calls of npuemu/op_call.h for one case after another. It runs in a worker."""

import ctypes
import json
import math
import mmap
import os
import struct
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from npuemu import UNSUPPORTED
from npuemu.registered import definitions
from npuemu.registered.cann_ops.arrays import Array, converted, device_bytes, from_device, numpy_type, to_device
from npuemu.registered.cann_ops.cases import Case, Tensor
from npuemu.registered.cann_ops.golden import Inputs
from npuemu.registered.datatypes import FORMATS
from npuemu.registered.definitions import HOST_READS_FLAG, OPTIONAL_FLAG, Attribute, Definition, Operand, Registry
from npuemu.registered.errors import GapError, OpError

_PADDING = 32
_RESERVED_WORKSPACE = 16 << 20
_MOST_TILING_BYTES = 2048
_FEW_ELEMENTS = 64
_ZEROS_BYTES = 1 << 28
_PACKING = {"int": "q", "float": "f", "bool": "?"}
_LIST_MAKERS = {"int": "aclCreateIntArray", "float": "aclCreateFloatArray", "bool": "aclCreateBoolArray"}
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"int": int, "float": float, "bool": bool}

Placed = list[list[tuple[Tensor, Sequence[int], Any]]]
"""For each operand, its tensors with their shapes and addresses."""


@dataclass(frozen=True)
class Tiling:
    """What a tiling function chose."""

    key: int
    blocks: int
    workspace_bytes: int
    data: bytes


@contextmanager
def _ending_on_error() -> Iterator[None]:
    try:
        yield
    except OpError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    except Exception:
        print(f"npuemu: error: this case is {UNSUPPORTED}\n{traceback.format_exc()}", file=sys.stderr, flush=True)
        os._exit(1)


class Calls:
    """Holds an op's host library. An error ends the process, as a failed check does."""

    def __init__(self, library: Path, op: Definition | None) -> None:
        with _ending_on_error():
            self._library = definitions.load(library)
        self._chosen = op
        self._allocated: list[ctypes.c_void_p] = []

    def registry(self) -> Registry:
        return definitions.describe(self._library)

    @_ending_on_error()
    def try_tiling(self, case: Case) -> Tiling | None:
        """None if it refuses the case."""
        with self._on_host(case) as placed:
            return self._try(case, placed)

    @_ending_on_error()
    def infer_shapes(self, case: Case) -> list[tuple[int, ...]] | None:
        """Return the shape of each output tensor by the op's InferShape, or None if that refuses the case."""
        with self._on_host(case) as placed:
            answer = json.loads(ctypes.string_at(self._pointer("npuemuOpInferShapes", self._begin(case, placed))))
        return None if answer is None else list(map(tuple, answer))

    @contextmanager
    def _on_host(self, case: Case) -> Iterator[Placed]:
        """Place the operands for host code alone. Only the inputs that it is likely to read hold values."""
        arrays = [
            [_values_for_tiling(case, o, t) for t in group]
            for o, group in zip(self._op.inputs, case.inputs, strict=True)
        ]
        placed: Placed = [
            [
                (t, t.shape, self._zeros if a is None else ctypes.c_void_p(a.ctypes.data))
                for t, a in zip(*pair, strict=True)
            ]
            for pair in zip(case.inputs, arrays, strict=True)
        ]
        yield placed + [[(tensor, tensor.shape, self._zeros) for tensor in group] for group in case.outputs]

    @_ending_on_error()
    def tile(self, case: Case, inputs: Inputs, may_refuse: bool) -> int | None:
        """Uploads the inputs and returns the tiling's key. None if it `may_refuse` the case, and does."""
        self._free_all()
        placed: Placed = [
            # The op's input function may have changed a shape.
            [
                (t, t.shape if a.size == math.prod(t.shape) else a.shape, self._upload(t, a))
                for t, a in zip(*pair, strict=True)
            ]
            for pair in zip(case.inputs, inputs, strict=True)
        ]
        return self._tile(case, placed, may_refuse=may_refuse)

    @_ending_on_error()
    def glance(self, case: Case, key: int, kernel: Path) -> None:
        """Launches the kernel on the values of `try_tiling`, if the tiling chooses that key. Nothing is read back."""

        def address(operand: Operand, tensor: Tensor) -> ctypes.c_void_p:
            values = _values_for_tiling(case, operand, tensor)
            return self._allocate(device_bytes(tensor)) if values is None else self._upload_bytes(values)

        self._free_all()
        pairs = zip(self._op.inputs, case.inputs, strict=True)
        placed: Placed = [[(t, t.shape, address(operand, t)) for t in group] for operand, group in pairs]
        if self._tile(case, placed, may_refuse=True) == key:
            self.launch(kernel, [0] * sum(map(len, self._outputs)))

    def _free_all(self) -> None:
        while self._allocated:
            self._library.aclrtFree(self._allocated.pop())

    def _tile(self, case: Case, placed: Placed, *, may_refuse: bool) -> int | None:
        """`placed` holds the inputs, and the outputs are added to it."""
        for index, (operand, tensors) in enumerate(zip(self._op.outputs, case.outputs, strict=True)):
            by_name = self._op.written_input(operand)
            written = case.in_place.get(index) if by_name is None else by_name
            addresses = (
                [self._allocate(device_bytes(t)) for t in tensors]
                if written is None
                else [m[2] for m in placed[written]]
            )
            placed.append(
                [(tensor, tensor.shape, address) for tensor, address in zip(tensors, addresses, strict=False)]
            )
        if may_refuse and self._try(case, placed) is None:
            return None
        key, self._workspace_bytes = ctypes.c_uint64(), ctypes.c_uint64()
        self._call, self._outputs = self._begin(case, placed), placed[len(case.inputs) :]
        self._require("npuemuOpTile", self._call, ctypes.byref(key), ctypes.byref(self._workspace_bytes))
        return key.value

    @_ending_on_error()
    def launch(self, kernel: Path, counts: Sequence[int]) -> list[Array]:
        """Runs the case that was last tiled, and reads so many elements of each output."""
        self._library.npuemuOpUseKernel(self._call, os.fsencode(kernel))
        size = self._workspace_bytes.value
        workspace = self._allocate(size) if size > _RESERVED_WORKSPACE else self._reserved_workspace
        self._require("npuemuOpLaunch", self._call, workspace, self._workspace_bytes)
        results = []
        for (tensor, _, address), count in zip((m for group in self._outputs for m in group), counts, strict=True):
            data = np.empty(device_bytes(tensor, count), np.uint8)
            self._copy(ctypes.c_void_p(data.ctypes.data), address, data.nbytes)
            results.append(from_device(tensor, data, count))
        return results

    @property
    def _op(self) -> Definition:
        assert self._chosen
        return self._chosen

    @cached_property
    def _zeros(self) -> ctypes.c_void_p:
        self._zero_pages = np.frombuffer(mmap.mmap(-1, _ZEROS_BYTES, mmap.MAP_PRIVATE), np.uint8)
        return ctypes.c_void_p(self._zero_pages.ctypes.data)

    @cached_property
    def _reserved_workspace(self) -> ctypes.c_void_p:
        """It serves every case that asks for no more, since filling it takes longer than a small case does."""
        self._allocate(_RESERVED_WORKSPACE)
        return self._allocated.pop()

    def _try(self, case: Case, placed: Placed) -> Tiling | None:
        key, blocks, workspace = ctypes.c_uint64(), ctypes.c_uint32(), ctypes.c_uint64()
        data = ctypes.create_string_buffer(_MOST_TILING_BYTES)
        results = (*map(ctypes.byref, (key, blocks, workspace)), data, ctypes.c_size_t(len(data)))
        length = self._library.npuemuOpTryTiling(self._begin(case, placed), *results)
        return None if length < 0 else Tiling(key.value, blocks.value, workspace.value, data.raw[:length])

    def _begin(self, case: Case, placed: Placed) -> ctypes.c_void_p:
        call = self._pointer("npuemuOpBegin", self._op.type.encode())
        for operand, members in zip(self._op.operands, placed, strict=True):
            self._add(call, operand, [self._tensor(*member) for member in members])
        for attribute in self._op.attributes:
            self._add_attribute(call, attribute, case.attributes.get(attribute.name))
        return call

    def _add(self, call: Any, operand: Operand, tensors: Sequence[ctypes.c_void_p]) -> None:
        flags = operand.flags | HOST_READS_FLAG | OPTIONAL_FLAG
        if operand.is_list:
            array = (ctypes.c_void_p * len(tensors))(*tensors)
            made = self._pointer("aclCreateTensorList", array, ctypes.c_uint64(len(tensors)))
            self._library.npuemuOpTensorList(call, operand.name.encode(), made, flags)
            self._library.aclDestroyTensorList(made)
        else:
            self._library.npuemuOpTensor(call, operand.name.encode(), tensors[0] if tensors else None, flags)
            for tensor in tensors:
                self._library.aclDestroyTensor(tensor)

    def _add_attribute(self, call: Any, attribute: Attribute, given: Any) -> None:
        value = attribute.default if given is None else given
        kind = attribute.type.removeprefix("list_")
        if kind == "string":
            self._library.npuemuOpTextAttribute(call, b"", str(value).encode(), 0)
            return
        if kind not in _PACKING:
            raise GapError(f"an attribute that is a list of lists ({attribute.name})")
        values = [_CONVERSIONS[kind](item) for item in (value if isinstance(value, (list, tuple)) else [value])]
        packed = np.array(values, dtype=_PACKING[kind]).tobytes()
        if attribute.type == kind:
            self._library.npuemuOpAttribute(call, packed, ctypes.c_size_t(struct.calcsize(_PACKING[kind])))
        else:
            array = self._pointer(_LIST_MAKERS[kind], packed, ctypes.c_uint64(len(values)))
            self._library.npuemuOpListAttribute(call, b"", array, 0)

    def _tensor(self, tensor: Tensor, shape: Sequence[int], address: Any) -> ctypes.c_void_p:
        dims, rank = (ctypes.c_int64 * len(shape))(*shape), ctypes.c_uint64(len(shape))
        layout = (tensor.type.number, None, ctypes.c_int64(0), FORMATS[tensor.format])
        return self._pointer("aclCreateTensor", dims, rank, *layout, dims, rank, address)

    def _upload(self, tensor: Tensor, array: Array) -> ctypes.c_void_p:
        return self._upload_bytes(to_device(tensor, array))

    def _upload_bytes(self, dense: Array) -> ctypes.c_void_p:
        address = self._allocate(dense.nbytes)
        self._copy(address, ctypes.c_void_p(dense.ctypes.data), dense.nbytes)
        return address

    def _allocate(self, size: int) -> ctypes.c_void_p:
        address = ctypes.c_void_p()
        if self._library.aclrtMalloc(ctypes.byref(address), ctypes.c_size_t(size or _PADDING), 0) != 0:
            raise GapError(f"an allocation of {size} bytes")
        self._allocated.append(address)
        return address

    def _copy(self, to: Any, source: Any, size: int) -> None:
        if size > 0:
            self._require("aclrtMemcpy", to, ctypes.c_size_t(size), source, ctypes.c_size_t(size), 0)

    def _pointer(self, name: str, *arguments: Any) -> ctypes.c_void_p:
        function = getattr(self._library, name)
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def _require(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise OpError(f"npuemu: the call returns {status}")


def _values_for_tiling(case: Case, operand: Operand, tensor: Tensor) -> Array | None:
    """The values that the case gives, or else the top of the tensor's range."""
    size = math.prod(tensor.shape)
    if size > _FEW_ELEMENTS and not operand.facts.get("host_reads"):
        return None
    given = case.attributes.get(operand.name, case.attributes.get(f"{operand.name}_in__", tensor.values[:2][-1:] or 1))
    try:
        with np.errstate(all="ignore"):
            return to_device(tensor, converted(np.resize(np.array(given), size), numpy_type(tensor)))
    except (ValueError, TypeError, OverflowError):
        return None
