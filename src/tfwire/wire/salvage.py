"""Where to go on after a record whose header is valid and whose payload fails its checksum.

The bytes that the header claims may hold records that the payload only quotes, so reading goes on after them. But if
bytes were lost, real records start inside that range too. They give themselves away by running on past its end.
"""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tfwire.wire.headers import find_headers
from tfwire.wire.records import HEADER_SIZE, is_intact
from tfwire.wire.spans import allocate

# Headers are searched for at least this far ahead, so that one search serves many small damaged records.
_WINDOW_BYTES = 1 << 16


class Salvage:
    """Serves the damaged records of one file of `size` bytes, in order. `read_into(buffer, offset)` reads that file."""

    def __init__(self, read_into: Callable[[memoryview, int], None], size: int) -> None:
        self._read_into, self._size = read_into, size
        # The window that was searched last: its range, its bytes, and the records that its headers claim.
        self._window, self._data = range(0), memoryview(b"")
        self._starts, self._ends = list[int](), list[int]()

    def _read(self, start: int, stop: int) -> NDArray[np.uint8]:
        buffer = allocate(stop - start)
        self._read_into(buffer.data[: stop - start], start)
        return buffer

    def _claimed(self, start: int, stop: int) -> tuple[list[int], list[int]]:
        """The starts and ends of the records whose valid headers start in this range, if they fit in the file."""
        if start < self._window.start or stop > self._window.stop:
            self._window = range(start, min(max(stop, start + _WINDOW_BYTES), self._size))
            buffer = self._read(start, min(self._window.stop + HEADER_SIZE, self._size))
            found = find_headers(buffer, len(self._window))
            found = found.select(found.ends <= self._size - start)
            self._data = buffer.data
            self._starts, self._ends = (found.starts + start).tolist(), (found.ends + start).tolist()
        chosen = slice(bisect_left(self._starts, start), bisect_left(self._starts, stop))
        return self._starts[chosen], self._ends[chosen]

    def _holds_record(self, start: int, stop: int) -> bool:
        if self._window.start <= start and stop <= self._window.stop:
            return is_intact(self._data[start - self._window.start : stop - self._window.start])
        return is_intact(self._read(start, stop).data[: stop - start])

    def _first_of_chain(self, lowest: int, position: int) -> int:
        """Go back from an intact record through those that lead up to it, as far as `lowest`."""
        starts, ends = self._claimed(lowest, position)
        for start, end in zip(reversed(starts), reversed(ends), strict=True):
            if end == position and self._holds_record(start, end):
                position = start
        return position

    def resume(self, start: int, end: int, limit: int) -> int | None:
        """Where to go on after the damaged record from `start` to `end`; None if finding out leads past `limit`."""
        searched = start + 1
        while searched < end:
            if searched > limit:
                return None
            starts, ends = self._claimed(searched, end)
            farthest = max(ends, default=0)
            if farthest >= end and self._holds_record(position := starts[ends.index(farthest)], farthest):
                return self._first_of_chain(start + 1, position)
            # A second damaged record may reach further, and then the same holds for the bytes that it claims.
            searched, end = end, max(end, farthest)
        return end
