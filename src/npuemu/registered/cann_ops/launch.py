"""Runs one case through the op's tiling and kernel. A failed check ends its process, so each case has its own."""

import ctypes
import faulthandler
import mmap
import os
import resource
import signal
import struct
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from npuemu import UNSUPPORTED
from npuemu.registered.cann_ops.arrays import Array, device_bytes, from_device, to_device
from npuemu.registered.cann_ops.cases import MOST_CPU_SECONDS, Case, Tensor, UnusableCaseError
from npuemu.registered.cann_ops.golden import Inputs
from npuemu.registered.datatypes import FORMATS
from npuemu.registered.definitions import HOST_READS_FLAG, OPTIONAL_FLAG, Attribute, Definition, Operand
from npuemu.registered.errors import GapError, OpError
from npuemu.registered.kernels import Kernel

_PADDING = 32
_PACKING = {"int": "q", "float": "f", "bool": "?"}
_LIST_MAKERS = {"int": "aclCreateIntArray", "float": "aclCreateFloatArray", "bool": "aclCreateBoolArray"}
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"int": int, "float": float, "bool": bool}


@dataclass(frozen=True)
class Outputs:
    tensors: list[list[Tensor]]
    """The case's, with the shapes to allocate."""
    counts: list[int]
    """How many elements of each to read back. The kernel need not write the others."""


@dataclass(frozen=True)
class Run:
    outputs: list[Array] | None
    """None if it failed."""
    log: str


def run(library: ctypes.CDLL, kernel: Kernel, case: Case, inputs: Inputs, outputs: Outputs, *, drop_block: bool) -> Run:
    """With `drop_block`, the kernel's first block does nothing."""
    built = kernel.tools.scratch
    tensors = [tensor for group in outputs.tensors for tensor in group]
    results = [_shared_array(tensor, count) for tensor, count in zip(tensors, outputs.counts, strict=True)]
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        sys.stdout.flush()
        child = os.fork()
        if child == 0:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            if drop_block:
                os.environ["NPUEMU_DROP_BLOCK"] = "1"
            call = _Call(library, kernel.op)
            _end_with(
                lambda: call.run(
                    case, inputs, outputs.tensors, results, lambda key: kernel.build(case.combination, key, built)
                )
            )
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        text = log.read()
    if status == -signal.SIGXCPU:
        raise UnusableCaseError(f"they take over {MOST_CPU_SECONDS} CPU-seconds")
    if "symbol lookup error" in text:
        text += f"npuemu: error: calling host code outside the op's dependencies is {UNSUPPORTED}\n"
    if status < 0:
        text += f"npuemu: error: the case ended with {signal.Signals(-status).name}\n"
    return Run(list(map(from_device, tensors, results, outputs.counts)) if status == 0 else None, text)


def _end_with(work: Callable[[], None]) -> None:
    status = 1
    try:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.disable()  # a crash is the kernel's, and Python's stack says nothing about it
        work()
        status = 0
    except OpError as error:
        print(error, file=sys.stderr)
    except Exception:
        print(f"npuemu: error: this case is {UNSUPPORTED}\n{traceback.format_exc()}", file=sys.stderr)
    finally:
        sys.stderr.flush()
        ctypes.CDLL(None).fflush(None)
        os._exit(status)


def _shared_array(tensor: Tensor, count: int) -> Array:
    """Bytes that the parent sees the child's writes to."""
    size = device_bytes(tensor, count)
    return np.frombuffer(mmap.mmap(-1, max(1, size)), np.uint8, size)


class _Call:
    """The framework's calls of npuemu/op_call.h, in order."""

    def __init__(self, library: ctypes.CDLL, op: Definition) -> None:
        self._library = library
        self._op = op

    def run(
        self,
        case: Case,
        inputs: Inputs,
        outputs: list[list[Tensor]],
        results: list[Array],
        build: Callable[[int], Path],
    ) -> None:
        call = self._pointer("npuemuOpBegin", self._op.type.encode())
        sources = [list(map(self._upload, *pair)) for pair in zip(case.inputs, inputs, strict=True)]
        for operand, tensors, arrays, addresses in zip(self._op.inputs, case.inputs, inputs, sources, strict=True):
            # The op's input function may have changed a shape.
            shapes = [t.shape if a.size == np.prod(t.shape) else a.shape for t, a in zip(tensors, arrays, strict=True)]
            self._add(call, operand, list(zip(tensors, shapes, addresses, strict=True)))
        targets = []
        for index, (operand, tensors) in enumerate(zip(self._op.outputs, outputs, strict=True)):
            by_name = self._op.written_input(operand)
            written = case.in_place.get(index) if by_name is None else by_name
            addresses = sources[written] if written is not None else [self._allocate(device_bytes(t)) for t in tensors]
            triples = [(tensor, tensor.shape, address) for tensor, address in zip(tensors, addresses, strict=False)]
            self._add(call, operand, triples)
            targets += addresses[: len(tensors)]
        for attribute in self._op.attributes:
            self._add_attribute(call, attribute, case.attributes.get(attribute.name))
        key, workspace = ctypes.c_uint64(), ctypes.c_uint64()
        self._require("npuemuOpTile", call, ctypes.byref(key), ctypes.byref(workspace))
        self._library.npuemuOpUseKernel(call, os.fsencode(build(key.value)))
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS + 1))
        self._require("npuemuOpLaunch", call, self._allocate(workspace.value), workspace)
        for result, address in zip(results, targets, strict=True):
            self._copy(ctypes.c_void_p(result.ctypes.data), address, result.nbytes)

    def _add(self, call: Any, operand: Operand, members: Sequence[tuple[Tensor, Sequence[int], Any]]) -> None:
        tensors = [self._tensor(*member) for member in members]
        flags = operand.flags | HOST_READS_FLAG | OPTIONAL_FLAG
        if operand.is_list:
            array = (ctypes.c_void_p * len(tensors))(*tensors)
            made = self._pointer("aclCreateTensorList", array, ctypes.c_uint64(len(tensors)))
            self._library.npuemuOpTensorList(call, operand.name.encode(), made, flags)
        else:
            self._library.npuemuOpTensor(call, operand.name.encode(), tensors[0] if tensors else None, flags)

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
        dense = to_device(tensor, array)
        address = self._allocate(dense.nbytes)
        self._copy(address, ctypes.c_void_p(dense.ctypes.data), dense.nbytes)
        return address

    def _allocate(self, size: int) -> ctypes.c_void_p:
        address = ctypes.c_void_p()
        if self._library.aclrtMalloc(ctypes.byref(address), ctypes.c_size_t(size or _PADDING), 0) != 0:
            raise GapError(f"an allocation of {size} bytes")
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
