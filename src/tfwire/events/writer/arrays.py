"""Arrays and tensors of any framework as NumPy arrays of real numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfwire.protos.tensors import to_array


def to_reals(value: Any) -> NDArray[Any]:
    """Booleans, integers, float32 or float64. Narrower floats are widened, which is exact and quicker to work on."""
    array = to_array(value, widen=True)
    if array.dtype.kind in "biu" or array.dtype in (np.float32, np.float64):
        return array
    # bfloat16 and the other types of ml_dtypes are of kind V. So are structured arrays, which have names.
    if array.dtype.kind not in "fVO" or array.dtype.names:
        raise TypeError(f"expected real numbers, not {array.dtype.name}")
    if array.dtype.kind == "O":
        # `astype` would turn None into NaN.
        return np.fromiter(map(float, array.flat), np.float64).reshape(array.shape)
    return array.astype(np.float32 if array.itemsize <= 4 else np.float64)
