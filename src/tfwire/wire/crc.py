"""CRC-32C, and the mask under which TensorFlow stores it."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, Any, cast

from fastcrc import crc32

if TYPE_CHECKING:
    from numpy.typing import NDArray

_DELTA = 0xA282EAD8
# The CRC's polynomial and the polynomial 1, both in the reflected bit order that the CRC works in.
POLYNOMIAL, _ONE = 0x82F63B78, 1 << 31

# crc32c(data) or, to go on from an earlier result, crc32c(data, crc). Takes any contiguous buffer.
crc32c = cast(Callable[..., int], crc32.iscsi)


def mask[Crc: (int, NDArray[Any])](crc: Crc) -> Crc:
    """Takes one checksum, or a uint32 array of them."""
    masked: Crc = ((crc >> 15 | crc << 17) + _DELTA) & 0xFFFFFFFF
    return masked


def unmask[Crc: (int, NDArray[Any])](masked: Crc) -> Crc:
    rotated = (masked - _DELTA) & 0xFFFFFFFF
    crc: Crc = (rotated >> 17 | rotated << 15) & 0xFFFFFFFF
    return crc


def masked_crc32c(data: Any) -> int:
    return mask(crc32c(data))


def _multiply(a: int, b: int) -> int:
    """The product of two polynomials, modulo the CRC's own."""
    product = 0
    for bit in range(32):
        if a & _ONE >> bit:
            product ^= b
        b = b >> 1 ^ POLYNOMIAL * (b & 1)
    return product


@lru_cache(maxsize=256)
def _power_of_x(size: int) -> int:
    """x to the power of the number of bits in `size` bytes, by repeated squaring."""
    return reduce(lambda power, bit: _multiply(_multiply(power, power), _ONE >> 8 * int(bit)), f"{size:b}", _ONE)


def crc32c_combine(a: int, b: int, size_b: int) -> int:
    """The CRC of two byte strings in a row, from the CRC of each. It is quickest when `size_b` repeats."""
    return _multiply(a, _power_of_x(size_b)) ^ b
