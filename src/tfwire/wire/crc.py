"""CRC-32C, and the mask under which TensorFlow stores it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from fastcrc import crc32

if TYPE_CHECKING:
    from numpy.typing import NDArray

# One checksum, or a uint32 array of them.
Crc = TypeVar("Crc", int, "NDArray[Any]")
_DELTA = 0xA282EAD8
# In the reflected bit order that the CRC works in.
POLYNOMIAL = 0x82F63B78

# crc32c(data) or, to go on from an earlier result, crc32c(data, crc). Takes any contiguous buffer.
crc32c = cast(Callable[..., int], crc32.iscsi)


def mask(crc: Crc) -> Crc:
    masked: Crc = ((crc >> 15 | crc << 17) + _DELTA) & 0xFFFFFFFF
    return masked


def unmask(masked: Crc) -> Crc:
    rotated = (masked - _DELTA) & 0xFFFFFFFF
    crc: Crc = (rotated >> 17 | rotated << 15) & 0xFFFFFFFF
    return crc


def masked_crc32c(data: Any) -> int:
    return mask(crc32c(data))
