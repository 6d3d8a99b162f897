"""The keys of tensor slices, encoded so that they sort as bytes the way their parts sort as values.

Readers build the key that they look for, so nothing needs to decode one.
"""

from functools import lru_cache


def encode_unsigned(value: int) -> bytes:
    """The number of bytes, then those bytes, big-endian."""
    size = (value.bit_length() + 7) // 8
    return bytes([size]) + value.to_bytes(size)


def encode_signed(value: int) -> bytes:
    """Big-endian two's complement in n bytes, with the top n bits inverted to give the size."""
    size = max(value, ~value).bit_length() // 7 + 1
    return ((value % (1 << 8 * size)) ^ ((1 << size) - 1) << 7 * size).to_bytes(size)


def encode_string(text: bytes) -> bytes:
    """00 becomes 00 ff and ff becomes ff 00, which frees 00 01 to end the string."""
    return b"\x00\xff".join([part.replace(b"\xff", b"\xff\x00") for part in text.split(b"\x00")]) + b"\x00\x01"


@lru_cache(maxsize=64)
def _encode_extents(extents: tuple[tuple[int, int], ...]) -> bytes:
    return encode_unsigned(len(extents)) + b"".join([encode_signed(number) for extent in extents for number in extent])


def slice_key(name: bytes, extents: tuple[tuple[int, int], ...]) -> bytes:
    """The key of a slice, from the start and length on each axis. A whole axis is (0, -1)."""
    return encode_unsigned(0) + encode_string(name) + _encode_extents(extents)
