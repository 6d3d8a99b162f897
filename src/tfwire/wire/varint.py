"""Protobuf varints, one at a time and by the array: seven bits a byte, lowest first, high bit set to go on."""

from typing import Any, cast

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
    words = unaligned(padded, "<u8")[positions]
    # Four bytes hold nearly all other steps, and narrow words are quicker to work on.
    if (taken := decode_words(narrow := words.astype(np.uint32))) is not None:
        return narrow, np.bitwise_count(taken) >> 3
    long = np.flatnonzero(words & _HIGH_BITS == _HIGH_BITS)
    # The longest varints are ended after eight bytes, and get their last two afterwards.
    words[long] ^= np.uint64(1 << 63)
    sizes = np.bitwise_count(cast(NDArray[np.uint64], decode_words(words))) >> 3
    if len(long):
        ninth, tenth = (padded.take(positions[long] + offset).astype(np.uint64) for offset in (8, 9))
        goes_on = ninth >> np.uint64(7)
        endless = goes_on & (tenth >> np.uint64(7))
        words[long] |= (ninth & np.uint64(0x7F)) << np.uint64(56) | (tenth * goes_on) << np.uint64(63)
        words[long] |= endless * _ALL_BITS
        sizes[long] = 9 + goes_on + endless
    return words, sizes


def decode_words(words: NDArray[Any]) -> NDArray[Any] | None:
    """Turn words of 32 or 64 bits into the varints that they start with, if all of those end in their word.

    Returns the bits that each varint took.
    """
    word, bits = words.dtype.type, 8 * words.itemsize
    ones = (1 << bits) - 1
    taken: NDArray[Any] = words | word(ones // 0xFF * 0x7F)
    if taken.max() == ones:
        return None
    # Adding one carries through the bytes that go on, so the bits that change are those of the varint.
    work = taken + word(1)
    taken ^= work
    words &= taken
    words &= word(ones // 0xFF * 0x7F)
    # Close the gaps that the high bits leave: within pairs of bytes, then within pairs of those pairs, and so on.
    for half in (8, 16, 32)[: 2 + (bits == 64)]:
        np.bitwise_and(words, word(ones // ((1 << half) + 1) << half), out=work)
        words ^= work
        work >>= word(half // 8)
        words |= work
    return taken


def dense_varints(padded: NDArray[np.uint8], starts: NDArray[np.int64]) -> tuple[NDArray[Any], Any]:
    """As `varints_at`, for all the varints of a small buffer. The sizes are None if none is above four."""
    # The starts are so dense that copying every word of the buffer, as `take` does here, beats picking them out.
    words = unaligned(padded, "<u4").take(starts, mode="wrap")
    return (words, None) if not len(starts) or decode_words(words) is not None else varints_at(padded, starts)


def decode_varints(data: Any, count: int | None = None) -> tuple[NDArray[np.uint64], int]:
    """Back-to-back varints from a buffer of bytes, all of them or the first `count`, and the bytes they took."""
    source = np.frombuffer(data, np.uint8)
    # Each takes at least one byte, which bounds the array before anything is trusted.
    values = np.empty(min(len(source), np.count_nonzero(source < 0x80) if count is None else count), np.uint64)
    done = position = 0
    while done < len(values):
        # Blocks that fit the cache are several times faster than one pass.
        block = source[position : position + min(1 << 18, (len(values) - done) * MAX_SIZE)]
        # A varint begins at the start, and after each byte without the high bit.
        begins = np.ones(len(block) + 1, bool)
        np.less(block, 0x80, out=begins[1:])
        bounds = begins.nonzero()[0][: len(values) - done + 1]
        found, sizes = dense_varints(np.concatenate([block, np.zeros(32, np.uint8)]), bounds[:-1])
        if not len(found) or (sizes is not None and np.max(sizes) > MAX_SIZE):
            break
        values[done : done + len(found)] = found
        done, position = done + len(found), position + int(bounds[-1])
    if (position < len(source)) if count is None else (done < count):
        raise DamagedFileError("a list of varints is cut short, or one of them does not end")
    return values, position


def _encode_short(words: NDArray[np.uint32]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """For numbers of up to 28 bits, whose varints each fit a word. This is `decode_words` backwards."""
    sizes = np.ones(len(words), np.uint8)
    for bits in (7, 14, 21):
        sizes += (words >= 1 << bits).view(np.uint8)
    for upper, gap in ((0x0FFFC000, 2), (0x3F803F80, 1)):
        words += (words & np.uint32(upper)) * np.uint32((1 << gap) - 1)
    unused = (np.uint8(4) - sizes) * np.uint8(8)
    words |= np.uint32(0x808080) >> unused
    used = np.uint32(0x01010101) >> unused
    return words.astype("<u4", copy=False).view(np.uint8).compress(used.astype("<u4", copy=False).view(bool)), sizes


def encode_varints(values: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Integers as back-to-back varints, and the size of each. Negative ones take ten bytes, as in protobuf."""
    if len(values) and values.min() >= 0 and 0x80 <= int(values.max()) < 1 << 28:
        return _encode_short(values.astype(np.uint32))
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
