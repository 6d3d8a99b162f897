"""How a V2 bundle stores strings and variants, whose elements vary in size.

    strings   each length as a varint, u32 masked CRC of the lengths, all bytes
    variants  for each: its length as a varint, its message, u32 masked CRC of everything so far

The checksums take the lengths at a fixed width, so they are not those of the stored bytes.
"""

import io
from typing import Literal

import numpy as np

from tfwire.checkpoints.tensors import Array
from tfwire.errors import DamagedFileError
from tfwire.wire.crc import crc32c, mask
from tfwire.wire.varint import decode_varint, decode_varints, encode_varint, encode_varints

type ByteOrder = Literal["little", "big"]


def _lengths_crc(lengths: Array, order: ByteOrder) -> int:
    """The CRC of the lengths, in which each counts as a u32, or as a u64 if it needs one."""
    crc = start = 0
    narrow = lengths.astype("<u4" if order == "little" else ">u4").view(np.uint8)
    for index in np.flatnonzero(lengths >= 2**32).tolist():
        crc = crc32c(int(lengths[index]).to_bytes(8, order), crc32c(narrow[4 * start : 4 * index], crc))
        start = index + 1
    return crc32c(narrow[4 * start :], crc)


def decode_strings(data: memoryview, count: int, order: ByteOrder) -> tuple[Array, int]:
    """The strings, and the CRC that their entry should have."""
    lengths, position = decode_varints(data, count)
    crc = _lengths_crc(lengths, order)
    if data[position : position + 4] != mask(crc).to_bytes(4, order):
        raise DamagedFileError("the lengths of its strings fail their checksum")
    content = data[position + 4 :]
    if lengths.max(initial=0) > len(content) or lengths.sum() != len(content):
        raise DamagedFileError(f"the lengths of its strings do not add up to the {len(content):,} bytes stored")
    return np.fromiter(map(io.BytesIO(content).read, lengths.tolist()), object, count), crc32c(data[position:], crc)


def encode_strings(items: list[bytes]) -> tuple[list[bytes], int]:
    """The byte strings to store, and their entry's CRC."""
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    crc = _lengths_crc(lengths, "little")
    # `bytes.join` would need 80 bytes of scratch memory for each string.
    content = io.BytesIO()
    content.write(mask(crc).to_bytes(4, "little"))
    content.writelines(items)
    stored = content.getvalue()
    return [encode_varints(lengths)[0].tobytes(), stored], crc32c(stored, crc)


def _variant_checksum(message: bytes, crc: int, order: ByteOrder) -> tuple[bytes, int]:
    crc = crc32c(message, crc32c(len(message).to_bytes(8, order), crc))
    stored = mask(crc).to_bytes(4, order)
    return stored, crc32c(stored, crc)


def decode_variants(data: memoryview, count: int, order: ByteOrder) -> tuple[Array, int]:
    """Each variant's serialised message, and the CRC that their entry should have."""
    messages: list[bytes] = []
    crc = position = 0
    for index in range(count):
        size, position = decode_varint(data, position)
        messages.append(bytes(data[position : position + size]))
        checksum, crc = _variant_checksum(messages[-1], crc, order)
        position += size + 4
        if data[position - 4 : position] != checksum:
            raise DamagedFileError(f"element {index} fails its checksum")
    return np.fromiter(messages, object, count), crc


def encode_variants(messages: list[bytes]) -> tuple[list[bytes], int]:
    pieces, crc = [], 0
    for message in messages:
        checksum, crc = _variant_checksum(message, crc, "little")
        pieces += [encode_varint(len(message)), message, checksum]
    return pieces, crc
