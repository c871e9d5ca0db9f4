"""Brings torch tensors and NumPy arrays to a form in which they can be compared without further rounding."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def dtype_name(dtype: Any) -> str:
    """Returns the plain name of a torch dtype, or of a NumPy dtype or type."""
    if isinstance(dtype, (type, np.dtype)):
        return str(np.dtype(dtype).name)
    return str(dtype).removeprefix("torch.")


def on_host(value: Any) -> Any:
    """Returns a tensor on the CPU, or else a NumPy array."""
    if _is_tensor(value):
        return value.detach().cpu()
    array = np.asarray(value)
    if array.dtype.kind in "OSUMm":
        raise TypeError(f"npu_precision compares tensors and arrays of numbers, not {type(value).__name__}.")
    return array


def is_integer(value: Any) -> bool:
    return dtype_name(value.dtype).startswith(("int", "uint", "bool"))


def widen(value: Any) -> Array:
    """Integers stay as they are, since float64 cannot hold every int64. The rest becomes float64 or complex128."""
    if _is_tensor(value):
        if not is_integer(value):
            value = value.cdouble().resolve_conj() if value.is_complex() else value.double()
        value = value.resolve_neg().numpy()
    if value.dtype.kind in "biu":
        return np.asarray(value)
    return np.asarray(value, dtype=np.complex128 if value.dtype.kind == "c" else np.float64)


def round_like(values: Array, like: Any) -> Array:
    """Returns `values` as the dtype of `like` would hold them."""
    if values.dtype.kind == "c" and not dtype_name(like.dtype).startswith("complex"):
        return values  # the cast would drop an imaginary part that the output lacks
    if _is_tensor(like):
        return widen(sys.modules["torch"].from_numpy(values.copy()).to(like.dtype))
    return widen(values.astype(like.dtype))
