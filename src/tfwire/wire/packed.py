"""The contents of many length-delimited fields as one array: their bytes, or their packed varints."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.wire.spans import PADDING, Spans
from tfwire.wire.varint import MAX_SIZE, decode_words, dense_varints, varints_at

# The arrays for a block of this many bytes stay in cache.
_BLOCK_BYTES = 1 << 19
# From this mean size on, a slice for each span beats `take`, which copies twice as its buffer grows.
_LARGE_SPAN = 1 << 14


def _pooled(count: int, dtype: Any) -> NDArray[Any]:
    """Arrow's pool reuses large blocks, where the C library would ask the system for fresh pages each time."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def joined(spans: Spans) -> tuple[NDArray[np.uint8], Index]:
    """The bytes of the spans back to back, and the offsets into them."""
    if not len(spans) or spans.ends[-1] - spans.starts[0] < _LARGE_SPAN * len(spans):
        return arrow.to_offsets(spans.to_arrow())
    # One call for all spans, so that the GIL is handed over only once.
    view = spans.borrow().dictionary
    return arrow.to_offsets(pa.concat_arrays([view.slice(2 * row, 1) for row in range(len(spans))]))


def single_varints(words: NDArray[np.uint64], sizes: Index, largest: int) -> Index | None:
    """The varints that some words start with, if each takes exactly its size. No size is above `largest`."""
    numbers = words.astype(np.uint32 if largest <= 4 else np.uint64)
    taken = decode_words(numbers)
    return None if taken is None or (np.bitwise_count(taken) >> 3 != sizes).any() else numbers.astype(np.int64)


def _unpack(padded: NDArray[np.uint8], offsets: Index) -> tuple[Index, Index, Index]:
    """As `unpack_varints`, for lists that lie back to back. The offsets start at 0."""
    size = int(offsets[-1])
    begins = np.empty(size + 1, bool)
    begins[0] = True
    np.less(padded[:size], 0x80, out=begins[1:])
    invalid = [np.flatnonzero(~begins[offsets[1:]])]
    values, bounds, done = _pooled(int(np.count_nonzero(begins[:size])), np.int64), np.empty_like(offsets), 0
    for start in range(0, size, _BLOCK_BYTES):
        stop = min(start + _BLOCK_BYTES, size)
        starts, block = begins[start:stop].nonzero()[0], padded[start : stop + PADDING]
        lists = slice(*offsets.searchsorted((start, stop)))
        bounds[lists] = starts.searchsorted(offsets[lists] - start) + done
        found, sizes = dense_varints(block, starts)
        if sizes is not None:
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
    data, offsets = joined(spans.cut(np.append(spans.starts, end - PADDING), np.append(spans.ends, end)))
    if data.max() >= 0x80:
        return _unpack(data, offsets[:-1])
    values = _pooled(len(data) - PADDING, np.int64)
    values[:] = data[:-PADDING]
    return values, sizes, none
