"""Holds a tensor of any data type as a NumPy array, and gives it the forms that the device and goldens expect.

An array here has one item for each element of its tensor, even where the device packs several into a byte.
"""

import importlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npuemu.registered.cann_ops.cases import Tensor, UnusableCaseError

Array = NDArray[Any]

COMPLEX32 = np.dtype([("real", np.float16), ("imag", np.float16)])
_STAND_INS = {"complex32": COMPLEX32, "uint1": np.dtype(bool)}
_PACKAGES = {
    **dict.fromkeys(("bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"), "ml_dtypes"),
    **dict.fromkeys(("float4_e1m2", "float4_e2m1", "float8_e8m0", "hifloat8"), "en_dtypes"),
}
"""Where goldens get the types that NumPy lacks."""


def numpy_type(tensor: Tensor) -> np.dtype[Any]:
    name = tensor.type.numpy_name
    return _STAND_INS[name] if name in _STAND_INS else type_in_goldens(name)


def type_in_goldens(name: str) -> np.dtype[Any]:
    if name not in _PACKAGES:
        return np.dtype(name)
    try:
        scalar_type: type[np.generic] = getattr(importlib.import_module(_PACKAGES[name]), name)
    except ImportError:
        raise UnusableCaseError(f"{name} needs the package {_PACKAGES[name]}, which is not installed") from None
    return np.dtype(scalar_type)


def device_bytes(tensor: Tensor, count: int | None = None) -> int:
    """How many bytes the tensor takes on the device, or its first `count` elements."""
    return math.ceil((math.prod(tensor.shape) if count is None else count) * tensor.type.bits / 8)


def to_device(tensor: Tensor, array: Array) -> NDArray[np.uint8]:
    """The array's bytes. Elements that share a byte fill it from its lowest bit."""
    items = np.ascontiguousarray(array).ravel().view(np.uint8)
    if tensor.type.bits >= 8:
        return items
    bits = np.unpackbits(items[:, None], axis=1, count=tensor.type.bits, bitorder="little")
    return np.packbits(bits, bitorder="little")


def from_device(tensor: Tensor, data: NDArray[np.uint8], count: int) -> Array:
    """The first `count` elements that the bytes hold."""
    if (width := tensor.type.bits) < 8:
        bits = np.unpackbits(data, count=count * width, bitorder="little").reshape(count, width)
        data = np.packbits(bits, axis=1, bitorder="little").ravel()
    return data.view(numpy_type(tensor))[:count]


def to_golden(tensor: Tensor, array: Array) -> Array:
    """Goldens take single bits packed into bytes, and a complex32 as two float16 along a further axis."""
    if tensor.type.numpy_name == "uint1":
        packed = to_device(tensor, array)
        return packed.reshape(*array.shape[:-1], -1) if array.size and array.shape[-1] % 8 == 0 else packed
    return parts(array) if array.dtype == COMPLEX32 else array


def from_golden(tensor: Tensor, array: Array) -> Array:
    """Undoes `to_golden`. A golden may have computed a complex32 in a wider type, and the result keeps those digits."""
    count = math.prod(tensor.shape)
    if tensor.type.numpy_name == "uint1" and array.size == device_bytes(tensor):
        return from_device(tensor, array.ravel().astype(np.uint8), count).reshape(tensor.shape)
    if tensor.type.numpy_name == "complex32" and array.dtype.kind != "c" and array.shape[-1:] == (2,):
        return np.ascontiguousarray(array, np.float64).view(np.complex128)[..., 0]
    return array


def parts(array: Array) -> Array:
    """The real and imaginary parts of complex numbers, along a further axis."""
    pair = (array["real"], array["imag"]) if array.dtype == COMPLEX32 else (array.real, array.imag)
    return np.stack(pair, axis=-1)


def is_complex(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "c" or dtype == COMPLEX32


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iub" or dtype.name == "int4"


def converted(array: Array, dtype: np.dtype[Any]) -> Array:
    """As `astype`, which knows neither complex32 nor the way from one package's types to another's."""
    if array.dtype == dtype:
        return array.copy()
    if dtype == COMPLEX32:
        return parts(array).astype(np.float16).view(COMPLEX32)[..., 0]
    from_package = {array.dtype.name, dtype.name} <= _PACKAGES.keys()
    return (array.astype(np.float32) if from_package else array).astype(dtype)
