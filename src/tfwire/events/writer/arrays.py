"""Arrays and tensors of any framework as NumPy arrays."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfwire.protos import dtypes


def to_array(value: Any, widen: bool = False) -> NDArray[Any]:
    """With `widen`, torch's bfloat16 and float8 become float32, which saves the slow import of ml_dtypes."""
    # Whoever holds one of its tensors has imported torch.
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return np.asarray(value)
    tensor = value.detach().cpu()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    name = str(tensor.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat", "float8")):
        return np.asarray(tensor.numpy(force=True))
    widened = np.asarray(tensor.float().numpy())
    return widened if widen or name not in dtypes.BY_NAME else widened.astype(dtypes.BY_NAME[name].numpy)


def to_reals(value: Any) -> NDArray[Any]:
    """Booleans, integers, float32 or float64. Narrower floats are widened, which is exact and quicker to work on."""
    array = to_array(value, widen=True)
    if array.dtype.kind in "biu" or array.dtype in (np.float32, np.float64):
        return array
    # The types of ml_dtypes are of kind V, as records are.
    if array.dtype.kind not in "fVO" or array.dtype.names:
        raise TypeError(f"expected real numbers, not {array.dtype.name}")
    if array.dtype.kind == "O":
        # `astype` would turn None into NaN.
        return np.fromiter(map(float, array.flat), np.float64).reshape(array.shape)
    return array.astype(np.float32 if array.itemsize <= 4 else np.float64)
