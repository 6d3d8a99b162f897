"""Finding record headers by search, which needs no known record to start from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.wire.crc import crc32c, mask
from tfwire.wire.records import CHECKSUM, HEADER_SIZE, LENGTH, MAX_PAYLOAD, OVERHEAD
from tfwire.wire.spans import Index
from tfwire.wire.varint import unaligned

# The mean record size above which hopping is quicker than searching.
HOP_FROM_BYTES = 512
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
    """A CRC is linear, so that of a length is the XOR of what each of its bytes adds to that of zero."""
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


def _confirm(padded: NDArray[np.uint8], candidates: Index) -> tuple[Headers, NDArray[np.bool_]]:
    headers = unaligned(padded, f"V{HEADER_SIZE}")[candidates].view(_HEADER)
    lengths = headers["length"].astype(np.int64)
    crcs = length_crcs(lengths)
    valid = (mask(crcs) == headers["checksum"]) & (lengths.view(np.uint64) <= MAX_PAYLOAD)
    return Headers(candidates, candidates + lengths + OVERHEAD, crcs), valid


def find_headers(padded: NDArray[np.uint8], size: int) -> Headers:
    """Every valid header that starts within the first `size` bytes, in order."""
    # The high half of a length is zero, so a run of at least four zeros ends where the checksum starts.
    zero = padded[4 : size + HEADER_SIZE + 1] == 0
    zeros = zero[1:] & zero[:-1]
    zeros = zeros[2:] & zeros[:-2]
    candidates = np.flatnonzero(zeros[:-1] > zero[4:])
    rounds = []
    # Or it ends a little later, if the checksum itself starts with zero bytes.
    for _ in range(CHECKSUM.size + 1):
        found, valid = _confirm(padded, candidates)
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


def follow_headers(padded: NDArray[np.uint8], size: int) -> Headers | None:
    """Hop from the first valid header to the next, which beats a search where records are large.

    Gives None if they are not, or if the chain breaks.
    """
    searched = 1 << 14
    while not len(starts := find_headers(padded, min(searched, size)).starts[:1].tolist()):
        if searched >= size:
            return None
        searched *= 4
    position, data, length_at = starts.pop(), padded.data, LENGTH.unpack_from
    for _ in range(size // HOP_FROM_BYTES):
        starts.append(position)
        position += length_at(data, position)[0] + OVERHEAD
        if position >= size:
            found, valid = _confirm(padded, np.array(starts))
            return found if valid.all() else None
    return None
