"""Protobuf varints, one at a time and by the array: seven bits a byte, lowest first, high bit set to go on."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfwire.errors import DamagedFileError

MAX_SIZE = 10
_HIGH_BITS = np.uint64(0x8080808080808080)
_ALL_BITS = np.uint64(2**64 - 1)


def encode_varint(value: int) -> bytes:
    value &= 2**64 - 1
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def decode_varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """The unsigned value at `position`, and the position after it."""
    value = 0
    for index, byte in enumerate(data[position : position + MAX_SIZE]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value & 2**64 - 1, position + index + 1
    raise DamagedFileError(f"the varint at byte {position} does not end")


def unaligned(padded: NDArray[np.uint8], dtype: Any) -> NDArray[Any]:
    """A view whose element i starts at byte i. Index it with brackets: `take` would first copy all of it."""
    return np.ndarray(len(padded) - max(16, np.dtype(dtype).itemsize), dtype, padded, 0, (1,))


def varints_at(padded: NDArray[np.uint8], positions: NDArray[np.int64]) -> tuple[NDArray[Any], Any]:
    """The unsigned values and the sizes of the varints that start at the positions.

    At least 32 bytes must follow each position. Values are of a narrow type where that holds them all.
    A varint that does not end has the largest value and a size above MAX_SIZE.
    """
    first = padded.take(positions)
    if not len(first) or first.max() < 0x80:
        return first, 1
    # Two bytes hold most steps and lengths, and single bytes are far cheaper to gather than words.
    longer = first >> 7
    second = padded[1:].take(positions) * longer
    if second.max() < 0x80:
        return second.astype(np.uint16) << 7 | first & 0x7F, longer + np.uint8(1)
    word = unaligned(padded, "<u8")[positions]
    stops = ~word & _HIGH_BITS
    through_stop = stops ^ (stops - np.uint64(1))
    sizes = np.bitwise_count(through_stop) >> 3
    longest = sizes.max()
    word &= through_stop & ~_HIGH_BITS
    # Close the gaps that the high bits leave: within pairs of bytes, then of those pairs, then of the halves.
    for gap, upper in ((1, 0x7F007F007F007F00), (2, 0x3FFF00003FFF0000), (4, 0x0FFFFFFF00000000)):
        if longest > gap:
            moved = word & np.uint64(upper)
            word ^= moved
            word |= moved >> np.uint64(gap)
    if longest == 8 and len(long := np.flatnonzero(stops == 0)):
        ninth, tenth = (padded.take(positions[long] + offset).astype(np.uint64) for offset in (8, 9))
        goes_on = ninth >> np.uint64(7)
        endless = goes_on & (tenth >> np.uint64(7))
        word[long] |= (ninth & np.uint64(0x7F)) << np.uint64(56) | (tenth * goes_on) << np.uint64(63)
        word[long] |= endless * _ALL_BITS
        sizes[long] = 9 + goes_on + endless
    return word, sizes


def decode_varints(data: Any, count: int | None = None) -> tuple[NDArray[np.uint64], int]:
    """Back-to-back varints from a buffer of bytes, all of them or the first `count`, and the bytes they took."""
    source = np.frombuffer(data, np.uint8)
    # Each takes at least one byte, which bounds the array before anything is trusted.
    values = np.empty(min(len(source), np.count_nonzero(source < 0x80) if count is None else count), np.uint64)
    done = position = 0
    while done < len(values):
        # Blocks that fit the cache are several times faster than one pass.
        block = source[position : position + min(1 << 16, (len(values) - done) * MAX_SIZE)]
        ends = np.flatnonzero(block < 0x80)[: len(values) - done] + 1
        if not len(ends):
            break
        found, sizes = varints_at(np.concatenate([block, np.zeros(32, np.uint8)]), np.concatenate([[0], ends[:-1]]))
        if np.max(sizes) > MAX_SIZE:
            break
        values[done : done + len(ends)] = found
        done, position = done + len(ends), position + int(ends[-1])
    if (position < len(source)) if count is None else (done < count):
        raise DamagedFileError("a list of varints is cut short, or one of them does not end")
    return values, position


def encode_varints(values: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Integers as back-to-back varints, and the size of each. Negative ones take ten bytes, as in protobuf."""
    rest = values.astype(np.uint64)
    width = max(1, -(-int(rest.max(initial=0)).bit_length() // 7))
    sizes = np.ones(len(rest), np.uint8)
    if width == 1:
        return rest.astype(np.uint8), sizes
    groups, used = np.empty((len(rest), width), np.uint8), np.ones((len(rest), width), bool)
    for index in range(width):
        low = rest.astype(np.uint8) & 0x7F
        rest >>= np.uint64(7)
        goes_on = rest != 0
        groups[:, index] = low | goes_on.view(np.uint8) << 7
        if index + 1 < width:
            used[:, index + 1] = goes_on
            sizes += goes_on
    return groups.reshape(-1)[used.reshape(-1)], sizes
