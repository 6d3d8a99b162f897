"""Packed lists of varints, many lists at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.wire.spans import PADDING, Spans
from tfwire.wire.varint import MAX_SIZE, unaligned, varints_at

# The arrays for a block of this many bytes stay in cache.
_BLOCK_BYTES = 1 << 19
_LOW_BITS = np.uint32(0x7F7F7F7F)


def _numbers(count: int) -> Index:
    """Arrow's pool reuses large blocks, where the C library would ask the system for fresh pages each time."""
    return np.frombuffer(pa.allocate_buffer(8 * count), np.int64)


def _short_varints(block: NDArray[np.uint8], starts: Index) -> NDArray[np.uint32] | None:
    """The varints at the starts, if none has more than four bytes. Words of 32 bits halve the work of `varints_at`."""
    # The starts are so dense that copying every word of the block, as `take` does here, beats picking them out.
    words = unaligned(block, "<u4").take(starts, mode="wrap")
    work = words | _LOW_BITS
    if work.max() == 0xFFFFFFFF:
        return None
    # Adding one carries through the bytes that go on, so the bits that change are those of the varint.
    work ^= work + np.uint32(1)
    words &= work
    words &= _LOW_BITS
    # Close the gaps that the high bits leave: first within each half of the word, then between the halves.
    np.bitwise_and(words, np.uint32(0x7F007F00), out=work)
    work >>= np.uint32(1)
    words -= work
    np.right_shift(words, np.uint32(16), out=work)
    work *= np.uint32((1 << 16) - (1 << 14))
    words -= work
    return words


def _unpack(padded: NDArray[np.uint8], offsets: Index) -> tuple[Index, Index, Index]:
    """As `unpack_varints`, for lists that lie back to back. The offsets start at 0."""
    size = int(offsets[-1])
    begins = np.empty(size + 1, bool)
    begins[0] = True
    np.less(padded[:size], 0x80, out=begins[1:])
    invalid = [np.flatnonzero(~begins[offsets[1:]])]
    values, bounds, done = _numbers(np.count_nonzero(begins[:size])), np.empty_like(offsets), 0
    for start in range(0, size, _BLOCK_BYTES):
        stop = min(start + _BLOCK_BYTES, size)
        starts, block = begins[start:stop].nonzero()[0], padded[start : stop + PADDING]
        lists = slice(*offsets.searchsorted((start, stop)))
        bounds[lists] = starts.searchsorted(offsets[lists] - start) + done
        found: NDArray[Any] | None = _short_varints(block, starts) if len(starts) else starts
        if found is None:
            found, sizes = varints_at(block, starts)
            invalid.append(offsets.searchsorted(starts[sizes > MAX_SIZE] + start, "right") - 1)
        values[done : done + len(starts)] = found
        done += len(starts)
    bounds[offsets.searchsorted(size) :] = done
    return values, np.diff(bounds), np.concatenate(invalid)


def unpack_varints(spans: Spans) -> tuple[Index, Index | int, Index]:
    """The numbers in the spans, how many each span has (one count if all have the same), and the invalid spans."""
    sizes, none = spans.sizes, np.empty(0, np.int64)
    if len(sizes) and sizes.max() <= MAX_SIZE:
        single, used = varints_at(spans.buffer, spans.starts)
        if (sizes == used).all():
            return single.astype(np.int64), 1, none
    # The buffer's padding is copied along, as words are read past the last varint.
    end = len(spans.buffer)
    data, offsets = arrow.to_offsets(
        spans.cut(np.append(spans.starts, end - PADDING), np.append(spans.ends, end)).to_arrow()
    )
    if data.max() >= 0x80:
        return _unpack(data, offsets[:-1])
    values = _numbers(len(data) - PADDING)
    values[:] = data[:-PADDING]
    return values, sizes, none
