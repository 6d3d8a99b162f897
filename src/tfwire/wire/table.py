"""LevelDB's sorted table, the container of V1 checkpoints and of a V2 index.

    file     data blocks, metaindex block, index block, footer
    block    entries, u32 offset of each restart point, u32 count of those; then the trailer
    entry    varint shared, varint unshared, varint value size, the key's unshared tail, the value
    trailer  u8 compression, u32 masked CRC-32C of the stored block and that byte
    footer   the handles of the metaindex and the index, zeros up to 40 bytes, TABLE_MAGIC
    handle   varint offset, varint size without the trailer

The index block maps a key at or past the last one of each data block to that block's handle.
"""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from tfwire.errors import DamagedFileError, LimitError
from tfwire.wire.crc import crc32c, mask
from tfwire.wire.magic import TABLE_MAGIC
from tfwire.wire.varint import decode_varint, encode_varint

FOOTER_SIZE, TRAILER_SIZE, CRC_SIZE = 48, 5, 4
PLAIN, SNAPPY = 0, 1
BLOCK_SIZE, RESTART_INTERVAL = 256 << 10, 16
_COPIED_SIZE, _WRITE_STEP = 16 << 10, 2 << 20

# One protobuf message of the largest size, and what may share its block. Stored or decompressed.
MAX_BLOCK_SIZE = 2**31 + 2**20
# Snappy's best is 64 bytes from 3.
MAX_SNAPPY_RATIO = 22
# Key bytes for each byte of a block. Shared prefixes cannot give more than the restart interval.
MAX_KEY_RATIO = 2 * RESTART_INTERVAL


class Handle(NamedTuple):
    offset: int
    size: int

    @property
    def stored_size(self) -> int:
        return self.size + TRAILER_SIZE

    def encode(self) -> bytes:
        return encode_varint(self.offset) + encode_varint(self.size)


def _decode_handle(data: memoryview, position: int, first: int, end: int) -> tuple[Handle, int]:
    """A handle whose block must lie between `first` and `end`, and the position after it."""
    offset, position = decode_varint(data, position)
    size, position = decode_varint(data, position)
    if not first <= offset <= end - size - TRAILER_SIZE:
        raise DamagedFileError(f"a block of {size:,} bytes at byte {offset:,} does not fit bytes {first:,} to {end:,}")
    if size > MAX_BLOCK_SIZE:
        raise LimitError(f"a block of {size:,} bytes is past the limit of {MAX_BLOCK_SIZE:,}")
    return Handle(offset, size), position


def unpack_block(stored: memoryview, offset: int, crc: int | None = None) -> memoryview:
    """Check a block with its trailer and decompress it. Pass the CRC of all but its last four bytes if known."""
    found = mask(crc32c(stored[:-CRC_SIZE]) if crc is None else crc)
    if found != (expected := int.from_bytes(stored[-CRC_SIZE:], "little")):
        raise DamagedFileError(f"the block at byte {offset:,} has checksum {found:08x}, not {expected:08x}")
    block, compression = stored[:-TRAILER_SIZE], stored[-TRAILER_SIZE]
    if compression == PLAIN:
        return block
    if compression != SNAPPY:
        raise DamagedFileError(f"the block at byte {offset:,} has the unknown compression {compression}")
    size, _ = decode_varint(block, 0)
    if size > (limit := min(MAX_BLOCK_SIZE, MAX_SNAPPY_RATIO * len(block))):
        raise LimitError(f"the block at byte {offset:,} claims {size:,} bytes decompressed; the limit is {limit:,}")
    import pyarrow as pa

    try:
        return memoryview(pa.decompress(block, size, "snappy", asbytes=True))
    except (OSError, pa.ArrowInvalid):
        raise DamagedFileError(f"the block at byte {offset:,} is not valid Snappy") from None


def block_entries(block: memoryview) -> dict[bytes, slice]:
    """The keys of a block, in order, and where in it their values are."""
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    entries: dict[bytes, slice] = {}
    key, position, allowance = b"", 0, MAX_KEY_RATIO * len(block)
    while position < end:
        # The restart count follows, so there are three bytes to take.
        shared, unshared, size = block[position : position + 3]
        if (shared | unshared | size) < 0x80:
            position += 3
        else:
            shared, position = decode_varint(block, position)
            unshared, position = decode_varint(block, position)
            size, position = decode_varint(block, position)
        start = position + unshared
        previous, key = key, key[:shared] + block[position:start]
        position = start + size
        if shared > len(previous) or (key <= previous and entries):
            raise DamagedFileError(f"the keys of a block are out of order after {previous[:200]!r}")
        if (allowance := allowance - len(key)) < 0:
            raise LimitError(f"the keys of a block are past the limit of {MAX_KEY_RATIO} times its size")
        entries[key] = slice(start, position)
    if position != end:
        raise DamagedFileError(f"the entries of a block end at byte {position:,} of it, not at {end:,}")
    return entries


class Table:
    """A table of `size` bytes behind `read(offset, size)`. Only its index is read at first."""

    def __init__(self, read: Callable[[int, int], bytes | memoryview], size: int) -> None:
        self._read = read
        end = size - FOOTER_SIZE
        if end < 0 or (footer := memoryview(read(end, FOOTER_SIZE)))[-len(TABLE_MAGIC) :] != TABLE_MAGIC:
            raise DamagedFileError("it does not end as a checkpoint's table does, so it is cut short or something else")
        self.metaindex, position = _decode_handle(footer, 0, 0, end)
        index_handle, _ = _decode_handle(footer, position, 0, end)
        index = self.block(index_handle)
        entries = block_entries(index)
        self._bounds = list(entries)
        self.handles: list[Handle] = []
        first = 0
        for span in entries.values():
            # Blocks may not overlap, or a small file could list one of them a million times.
            handle, _ = _decode_handle(index[span], 0, first, end)
            self.handles.append(handle)
            first = handle.offset + handle.stored_size

    def block(self, handle: Handle) -> memoryview:
        return unpack_block(memoryview(self._read(handle.offset, handle.stored_size)), handle.offset)

    def find(self, key: bytes) -> Handle | None:
        """The one block that can hold the key."""
        index = bisect_left(self._bounds, key)
        return self.handles[index] if index < len(self.handles) else None

    def get(self, key: bytes) -> memoryview | None:
        if (handle := self.find(key)) and (span := block_entries(block := self.block(handle)).get(key)):
            return block[span]
        return None

    def items(self) -> Iterator[tuple[bytes, memoryview]]:
        for handle in self.handles:
            entries = block_entries(block := self.block(handle))
            if entries and not self.find(next(iter(entries))) == self.find(next(reversed(entries))) == handle:
                raise DamagedFileError(f"the keys of the block at byte {handle.offset:,} contradict the index")
            yield from zip(entries, map(block.__getitem__, entries.values()), strict=True)


def _shared_size(first: bytes, second: bytes) -> int:
    size = min(len(first), len(second))
    return size - ((int.from_bytes(first[:size]) ^ int.from_bytes(second[:size])).bit_length() + 7) // 8


class _BlockBuilder:
    """Small values are gathered in one buffer. Large ones stay in the pieces that they came in."""

    def __init__(self, restart_interval: int) -> None:
        self._pieces: list[bytes | memoryview] = []
        self._tail = bytearray()
        self.size, self.last_key = 0, b""
        self._restart_interval, self._count = restart_interval, 0
        self._restarts: list[int] = []

    def add(self, key: bytes, value: tuple[bytes | memoryview, ...], size: int) -> None:
        if self._count % self._restart_interval:
            shared = _shared_size(self.last_key, key)
        else:
            shared = 0
            self._restarts.append(self.size)
        head = encode_varint(shared) + encode_varint(len(key) - shared) + encode_varint(size) + key[shared:]
        if size < _COPIED_SIZE:
            self._tail += b"".join((head, *value))
        else:
            self._pieces += (bytes(self._tail), head, *value)
            self._tail.clear()
        self.size, self.last_key, self._count = self.size + len(head) + size, key, self._count + 1

    def finish(self) -> list[bytes | memoryview]:
        restarts = self._restarts or [0]
        return [
            *self._pieces,
            bytes(self._tail),
            struct.pack(f"<{len(restarts) + 1}IB", *restarts, len(restarts), PLAIN),
        ]


class TableWriter:
    """Writes entries, which must come in ascending order of their keys."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._offset = file, 0
        self._block, self._index = _BlockBuilder(RESTART_INTERVAL), _BlockBuilder(1)

    def add(self, key: bytes, *value: bytes | memoryview) -> None:
        """Add an entry whose value is these pieces, back to back."""
        size = sum(map(len, value))
        if size >= 2 * BLOCK_SIZE:
            self.end_block()
        self._block.add(key, value, size)
        if self._block.size >= BLOCK_SIZE:
            self.end_block()

    def end_block(self) -> None:
        if self._block.size:
            handle = self._write(self._block).encode()
            self._index.add(self._block.last_key, (handle,), len(handle))
            self._block = _BlockBuilder(RESTART_INTERVAL)

    def finish(self) -> None:
        self.end_block()
        handles = self._write(_BlockBuilder(1)).encode() + self._write(self._index).encode()
        self._file.write(handles.ljust(FOOTER_SIZE - len(TABLE_MAGIC), b"\0") + TABLE_MAGIC)

    def _write(self, block: _BlockBuilder) -> Handle:
        pieces = block.finish()
        crc = 0
        for piece in pieces:
            crc = write_summed(self._file, piece, crc)
        self._file.write(mask(crc).to_bytes(CRC_SIZE, "little"))
        handle = Handle(self._offset, sum(map(len, pieces)) + CRC_SIZE - TRAILER_SIZE)
        self._offset += handle.stored_size
        return handle


def write_summed(file: BinaryIO, data: bytes | memoryview, crc: int = 0) -> int:
    """Write bytes and return their CRC, in steps that keep them in the cache between the two."""
    for start in range(0, len(data), _WRITE_STEP):
        step = data[start : start + _WRITE_STEP]
        crc = crc32c(step, crc)
        file.write(step)
    return crc
