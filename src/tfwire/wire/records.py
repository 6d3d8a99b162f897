"""The TFRecord layout. A file is these, back to back, with no header, index or sync marker:

    u64 length | u32 masked CRC of the length | payload | u32 masked CRC of the payload

This module stays free of NumPy, so that the writer starts quickly.
"""

import struct
from functools import lru_cache

from tfwire.errors import LimitError
from tfwire.wire.crc import masked_crc32c

LENGTH = struct.Struct("<Q")
CHECKSUM = struct.Struct("<I")
HEADER_SIZE = LENGTH.size + CHECKSUM.size
OVERHEAD = HEADER_SIZE + CHECKSUM.size
# No protobuf message is larger.
MAX_PAYLOAD = 2**31 - 1


@lru_cache(maxsize=4096)
def header(length: int) -> bytes:
    if length > MAX_PAYLOAD:
        raise LimitError(f"a record of {length:,} bytes is past the limit of {MAX_PAYLOAD:,}")
    packed = LENGTH.pack(length)
    return packed + CHECKSUM.pack(masked_crc32c(packed))


def frame(payload: bytes) -> bytes:
    return header(len(payload)) + payload + CHECKSUM.pack(masked_crc32c(payload))


def is_intact(record: memoryview) -> bool:
    """Whether the payload of a whole record passes its checksum."""
    payload_end = len(record) - CHECKSUM.size
    return bool(masked_crc32c(record[HEADER_SIZE:payload_end]) == CHECKSUM.unpack_from(record, payload_end)[0])
