"""The data types that NumPy lacks, and conversions between its arrays and torch's tensors."""

from functools import partial
from typing import Any

import numpy as np

from npuemu.registered.cann_ops.arrays import Array, type_in_goldens


def _scalar_type(name: str) -> type[np.generic]:
    scalar_type: type[np.generic] = type_in_goldens(name).type
    return scalar_type


numpy_bfloat16 = partial(_scalar_type, "bfloat16")
numpy_float4_e1m2 = partial(_scalar_type, "float4_e1m2")
numpy_float4_e2m1 = partial(_scalar_type, "float4_e2m1")
numpy_float8_e4m3fn = partial(_scalar_type, "float8_e4m3fn")
numpy_float8_e5m2 = partial(_scalar_type, "float8_e5m2")
numpy_float8_e8m0 = partial(_scalar_type, "float8_e8m0")
numpy_hifloat8 = partial(_scalar_type, "hifloat8")


def numpy_to_torch_tensor(array: Array) -> Any:
    import torch

    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(array)


def torch_to_numpy_tensor(tensor: Any) -> Any:
    if "bfloat16" in str(tensor.dtype):
        return tensor.float().numpy().astype(numpy_bfloat16())
    return tensor.numpy()
