"""The content of GZIP and ZLIB files, a block at a time or from any offset."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from typing import Any

from zlib_ng import zlib_ng

from tfwire.errors import DamagedFileError
from tfwire.records.damage import CUT_OFF, DAMAGED
from tfwire.records.places import RecordFile

_ZlibError: Any = zlib_ng.error
# zlib's `wbits` that takes either kind of stream by its header.
_EITHER = 32 + 15
# A call copies the input that it does not get to, so it is given little. A store is asked for more at a time.
_FEED_BYTES, _REMOTE_READ_BYTES = 1 << 18, 1 << 22


class Decompressor:
    """Reads a file from its start. It holds no open file, so it can be copied, and it survives a fork."""

    def __init__(self, file: RecordFile) -> None:
        self._file = file
        self._stream: Any = zlib_ng.decompressobj(_EITHER)
        # How many bytes of the file have been read, and those of them that the stream has yet to take.
        self._read, self._input = 0, memoryview(b"")
        # How many bytes of content have been given.
        self.position = 0
        # Why the content ended early, once it has.
        self.fault: str | None = None

    def copy(self) -> Decompressor:
        twin = copy(self)
        twin._stream, twin._read, twin._input = self._stream.copy(), self._read - len(self._input), memoryview(b"")
        return twin

    def _refill(self) -> None:
        location = self._file.location
        size = min(_FEED_BYTES if location.is_local else _REMOTE_READ_BYTES, self._file.size - self._read)
        if size:
            self._input = memoryview(bytearray(size))
            location.read_into(self._input, self._read)
            self._read += size

    def _step(self, most: int) -> bytes | None:
        """Some content, which may be none yet, or None at the end."""
        if not self._input:
            self._refill()
        if self._stream.eof:
            if not self._input:
                return None
            # Files that were joined with `cat` are several streams.
            self._stream = zlib_ng.decompressobj(_EITHER)
        fed, before = self._input[:_FEED_BYTES], self._stream.copy()
        try:
            content: bytes = self._stream.decompress(fed, most)
        except _ZlibError:
            self.fault = DAMAGED
            return _until_fault(before, fed)
        left = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
        self._input = self._input[len(fed) - len(left) :]
        if not (fed or content or self._stream.eof):
            self.fault = CUT_OFF
        return content

    def read(self, size: int) -> bytes:
        """The next `size` bytes, or fewer at the end."""
        parts, left = [], size
        while left > 0 and not self.fault and (content := self._step(left)) is not None:
            parts.append(content)
            left -= len(content)
        self.position += size - left
        return b"".join(parts)

    def blocks(self, size: int) -> Iterator[bytes]:
        while block := self.read(size):
            yield block


def _until_fault(stream: Any, data: memoryview) -> bytes:
    """A call that fails returns none of its content, so the input is given again a byte at a time."""
    content = bytearray()
    with suppress(_ZlibError):
        for start in range(len(data)):
            content += stream.decompress(data[start : start + 1])
    return bytes(content)


class Bookmarks:
    """Reads the content at any offset, from the nearest of the states that earlier reads have passed and kept."""

    def __init__(self, file: RecordFile, spacing: int) -> None:
        self._file, self._spacing = file, spacing
        # The states at the multiples of the spacing. Each takes about 45 KB.
        self._states = {0: Decompressor(file)}
        # Where the last read ended, for a caller that reads in order. A thread takes it out while it reads.
        self._latest: list[Decompressor] = []

    def _before(self, offset: int) -> Decompressor:
        number = min(offset // self._spacing, len(self._states) - 1)
        with suppress(IndexError):
            if number * self._spacing <= (latest := self._latest.pop()).position <= offset:
                return latest
        return self._states[number].copy()

    def _advance(self, stream: Decompressor, stop: int) -> Iterator[bytes]:
        while stream.position < stop:
            if not (data := stream.read(min(stop - stream.position, self._spacing - stream.position % self._spacing))):
                raise DamagedFileError(f"{self._file.location}: the file has changed since it was opened")
            if stream.position == len(self._states) * self._spacing:
                self._states[stream.position // self._spacing] = stream.copy()
            yield data

    def read(self, offset: int, size: int) -> bytes:
        stream = self._before(offset)
        deque(self._advance(stream, offset), 0)
        data = b"".join(self._advance(stream, offset + size))
        self._latest = [stream]
        return data
