"""Many byte ranges of one buffer, read as columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.wire.varint import unaligned, varints_at

# Zero bytes after the data, so that a word can be gathered at any position without a check.
PADDING = 64
# The position given to an absent field. It sorts before all real positions. As an index it counts from the end of the
# buffer and lands in the padding, so the field reads as protobuf's default: zero, or empty.
ABSENT = -32


def allocate(size: int) -> NDArray[np.uint8]:
    """A buffer with room for `size` bytes, followed by the padding."""
    buffer = np.empty(size + PADDING, np.uint8)
    buffer[size:] = 0
    return buffer


class Spans:
    """Ranges of a padded buffer. Those that are present ascend and do not overlap."""

    def __init__(self, buffer: NDArray[np.uint8], starts: Index, ends: Index) -> None:
        self.buffer, self.starts, self.ends = buffer, starts, ends

    @classmethod
    def of(cls, *messages: bytes | memoryview) -> Spans:
        """One span for each message, in a copy."""
        offsets = arrow.offsets_of(np.array([len(message) for message in messages], np.int64))
        return cls(np.frombuffer(b"".join([*messages, bytes(PADDING)]), np.uint8), offsets[:-1], offsets[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Spans:
        return Spans(self.buffer, self.starts[rows], self.ends[rows])

    def __iter__(self) -> Iterator[memoryview]:
        return map(self.buffer.data.__getitem__, map(slice, self.starts.tolist(), self.ends.tolist(), strict=True))

    def cut(self, starts: Index, ends: Index) -> Spans:
        """Other ranges of the same buffer."""
        return Spans(self.buffer, starts, ends)

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.starts >= 0

    @property
    def sizes(self) -> Index:
        return self.ends - self.starts

    def fixed(self, dtype: Any) -> NDArray[Any]:
        """The little-endian number that each span starts with."""
        values: NDArray[Any] = unaligned(self.buffer, dtype)[self.starts]
        return values

    def varint(self) -> Index:
        """The varint that each span starts with, as int64. View it as uint64 for an unsigned field."""
        values, _ = varints_at(self.buffer, self.starts)
        return values.view(np.int64) if values.itemsize == 8 else values.astype(np.int64)

    def _offsets(self) -> Index:
        """The offsets of an Arrow view of the buffer, with span i as element 2i and the gaps as the odd elements."""
        offsets = np.empty(2 * len(self) + 1, np.int64)
        offsets[:-1:2], offsets[1::2], offsets[-1] = self.starts, self.ends, len(self.buffer)
        if len(self) and self.starts.min() < 0:
            np.maximum.accumulate(np.maximum(offsets, 0), out=offsets)
        return offsets

    def to_arrow(self) -> pa.Array:
        """A large_binary copy of the bytes, back to back."""
        return arrow.take(arrow.from_offsets(self.buffer, self._offsets()), np.arange(0, 2 * len(self), 2))

    def borrow(self) -> pa.DictionaryArray:
        """As `to_arrow`, without a copy. Its dictionary is the whole buffer, so it must never reach a user."""
        return arrow.dictionary(np.arange(0, 2 * len(self), 2), arrow.from_offsets(self.buffer, self._offsets()))

    def intern(self) -> tuple[Index, pa.Array]:
        """A code for each span, and the distinct byte strings that the codes index, in order of appearance."""
        # The validity bitmap 0x55 makes every odd element null, so that the gaps are not hashed.
        buffers = map(pa.py_buffer, (b"\x55" * (len(self) // 4 + 1), self._offsets(), self.buffer))
        spans = pa.Array.from_buffers(pa.large_binary(), 2 * len(self), list(buffers), len(self))
        # Arrow is quicker if it gives null a code too. That code is 1, since the first gap follows the first span.
        encoded = arrow.encode(spans, nulls="encode")
        codes = arrow.to_numpy(encoded.indices)[::2].astype(np.int64)
        codes -= codes > 0
        return codes, encoded.dictionary.drop_null()
