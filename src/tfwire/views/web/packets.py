"""The form in which data reaches the page, from the server and inside a report.

A packet is a 32-bit length, that many bytes of JSON, and then doubles, which start at a multiple of eight bytes.
In the JSON, {"$": [start, length]} stands for an array among the doubles.
"""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfwire.text import strict_json

_LENGTH = struct.Struct("<I")


def pack(data: Any, *, transposed: bool = False) -> bytes:
    """With `transposed`, the same byte of every double lies side by side, which compresses far better."""
    arrays: list[NDArray[Any]] = [np.empty(0)]
    count = 0

    def set_aside(array: NDArray[Any]) -> dict[str, list[int]]:
        nonlocal count
        arrays.append(array)
        count += len(array)
        return {"$": [count - len(array), len(array)]}

    text = strict_json(data, indent=None, default=set_aside).encode()
    text += b" " * (-(_LENGTH.size + len(text)) % 8)
    doubles = [np.ascontiguousarray(array, "<f8") for array in arrays]
    if transposed:
        doubles = [np.ascontiguousarray(np.concatenate(doubles).reshape(-1, 1).view(np.uint8).T)]
    return b"".join([_LENGTH.pack(len(text)), text, *(part.data for part in doubles)])
