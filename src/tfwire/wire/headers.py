"""Finding record headers by search, which needs no known record to start from."""

from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index
from tfwire.wire.crc import crc32c, mask
from tfwire.wire.records import CHECKSUM, HEADER_SIZE, LENGTH, MAX_PAYLOAD, OVERHEAD
from tfwire.wire.varint import unaligned

# The mean record size above which following lengths is quicker than searching for headers.
FOLLOW_FROM_BYTES = 512
_HEADER = np.dtype([("length", "<u8"), ("checksum", "<u4")])


class Headers(NamedTuple):
    starts: Index
    # Where each one's record would end.
    ends: Index
    # The CRC of each length, unmasked.
    crcs: NDArray[np.uint32]

    def select(self, chosen: NDArray[Any] | slice) -> Headers:
        return Headers(self.starts[chosen], self.ends[chosen], self.crcs[chosen])


def _length_table(shift: int) -> NDArray[np.uint32]:
    """What each 16-bit value at this bit position adds to a length's CRC. A CRC is linear, so parts XOR together."""
    low, high = (
        np.array([crc32c(LENGTH.pack(byte << bits)) for byte in range(256)], np.uint32) for bits in (shift, shift + 8)
    )
    return (high[:, None] ^ low).reshape(-1)


_CRC_OF_LOW, _CRC_OF_HIGH = _length_table(0) ^ np.uint32(crc32c(LENGTH.pack(0))), _length_table(16)


def length_crcs(lengths: Index) -> NDArray[np.uint32]:
    crcs: NDArray[np.uint32] = _CRC_OF_LOW.take(lengths & 0xFFFF)
    if lengths.max(initial=0) > 0xFFFF:
        crcs ^= _CRC_OF_HIGH.take(lengths >> 16 & 0xFFFF)
    return crcs


def headers_at(padded: NDArray[np.uint8], candidates: Index) -> tuple[Headers, NDArray[np.bool_]]:
    """Read a header at each of these positions, and tell which of them are valid."""
    headers = unaligned(padded, f"V{HEADER_SIZE}")[candidates].view(_HEADER)
    lengths = headers["length"].astype(np.int64)
    crcs = length_crcs(lengths)
    valid = (mask(crcs) == headers["checksum"]) & (lengths.view(np.uint64) <= MAX_PAYLOAD)
    return Headers(candidates, candidates + lengths + OVERHEAD, crcs), valid


def _ends_of_zeros(data: NDArray[np.uint8]) -> Index:
    """The positions of four zero bytes that a non-zero byte follows. A bit stands for each byte, to save cache."""

    # A set bit stands for a byte that is not zero. What lies beyond the data counts as zeros.
    bits = np.packbits(data, bitorder="little")
    bits.resize(len(data) // 64 * 8 + 16, refcheck=False)
    words = bits.view("<u8")
    # These two are used again and again, since fresh memory costs more than the arithmetic.
    later, carried = np.empty((2, len(words) - 1), np.uint64)

    def look_ahead(places: int) -> NDArray[np.uint64]:
        np.right_shift(words[:-1], np.uint64(places), out=later)
        np.bitwise_or(later, np.left_shift(words[1:], np.uint64(64 - places), out=carried), out=later)
        return later

    # After these two steps, a bit is clear where four zeros start.
    words[:-1] |= look_ahead(1)
    words[:-1] |= look_ahead(2)
    marks = np.bitwise_and(look_ahead(1), np.invert(words[:-1], out=carried), out=later).view(np.uint8)
    marked = np.flatnonzero(marks != 0)
    # Such positions are at least five apart, so each byte of `marks` has at most two bits set.
    found = marks.take(marked)
    rest = found & (found - np.uint8(1))
    positions: Index = (marked << 3) + np.bitwise_count((found ^ rest) - np.uint8(1))
    if len(twice := np.flatnonzero(rest != 0)):
        positions = np.insert(positions, twice + 1, (marked[twice] << 3) + np.bitwise_count(rest[twice] - np.uint8(1)))
    return positions


def find_headers(padded: NDArray[np.uint8], size: int) -> Headers:
    """Every valid header that starts within the first `size` bytes, in order."""
    # The high half of a length is zero, so a run of at least four zeros ends where the checksum starts.
    candidates = _ends_of_zeros(padded[4 : size + HEADER_SIZE + 1])
    rounds = []
    # If the checksum itself starts with zero bytes, the run ends later. So failed candidates move back and retry.
    for _ in range(CHECKSUM.size + 1):
        found, valid = headers_at(padded, candidates)
        rounds.append(found if valid.all() else found.select(valid))
        candidates = candidates[~valid] - 1
        candidates = candidates[(candidates >= 0) & (padded.take(candidates + 4) == 0)]
        if not len(candidates):
            break
    found = rounds[0]
    if any(len(later.starts) for later in rounds[1:]):
        found = Headers(*map(np.concatenate, zip(*rounds, strict=True)))
        found = found.select(np.argsort(found.starts, kind="stable"))
    return found.select(slice(np.searchsorted(found.starts, size)))


def _first_header(padded: NDArray[np.uint8], size: int, start: int) -> int | None:
    if start < size and headers_at(padded, np.array([start]))[1].all():
        return start
    searched = 1 << 17
    while not len(starts := find_headers(padded[start:], min(searched, size - start)).starts):
        if searched >= size - start:
            return None
        searched *= 4
    return start + int(starts[0])


def follow_headers(padded: NDArray[np.uint8], size: int, start: int) -> Headers | None:
    """Go from record to record by their lengths, beginning with the first valid header at or after `start`.

    This beats a search where records are large. It gives None if they are not, or if it meets an invalid header.
    """
    if (position := _first_header(padded, size, start)) is None:
        return None
    starts, data, length_at = [], padded.data, LENGTH.unpack_from
    # Rows of a fixed shape all have one length, and then every position is known from the first.
    length = length_at(data, position)[0]
    if length >= FOLLOW_FROM_BYTES:
        evenly = np.arange(position, size, length + OVERHEAD)
        if length_at(data, int(evenly[-1]))[0] == length:
            found, valid = headers_at(padded, evenly)
            if valid.all() and (found.ends - evenly == length + OVERHEAD).all():
                return found
    for _ in repeat(None, size // FOLLOW_FROM_BYTES):
        starts.append(position)
        position += length_at(data, position)[0] + OVERHEAD
        if position >= size:
            found, valid = headers_at(padded, np.fromiter(starts, np.int64, len(starts)))
            return found if valid.all() else None
    return None
