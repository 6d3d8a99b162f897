"""LevelDB's sorted table, the container of V1 checkpoints and of a V2 index.

    file     data blocks, metaindex block, index block, footer
    block    entries, u32 offset of each restart point, u32 count of those; then the trailer
    entry    varint shared, varint unshared, varint value size, the key's unshared tail, the value
    trailer  u8 compression, u32 masked CRC-32C of the stored block and that byte
    footer   the handles of the metaindex and the index, zeros up to 40 bytes, TABLE_MAGIC
    handle   varint offset, varint size without the trailer

The index block maps a key at or past the last one of each data block to that block's handle.
"""

import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from operator import lt
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.errors import DamagedFileError, LimitError
from tfwire.wire.crc import crc32c, mask
from tfwire.wire.magic import TABLE_MAGIC
from tfwire.wire.varint import decode_varint, encode_varint, encode_varints

type ByteString = bytes | memoryview
type Value = bytes | tuple[ByteString, ...]

FOOTER_SIZE, TRAILER_SIZE, CRC_SIZE = 48, 5, 4
PLAIN, SNAPPY = 0, 1
BLOCK_SIZE, RESTART_INTERVAL = 256 << 10, 16
_COPIED_SIZE, _WRITE_STEP, _SMALL_STEP = 16 << 10, 2 << 20, 256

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
    except OSError, pa.ArrowInvalid:
        raise DamagedFileError(f"the block at byte {offset:,} is not valid Snappy") from None


class Entries(NamedTuple):
    """Keys in ascending order, and where the value of each starts and ends."""

    keys: list[bytes]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]


def _entry_heads(block: bytes | memoryview) -> NDArray[np.int64]:
    """For each entry, where its key's tail starts and its three numbers. This loop runs once for each tensor."""
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    position, tails, long_heads = 0, list[int](), dict[int, list[int]]()
    while position < end:
        # The restart count follows, so there are three bytes to take.
        if (block[position] | (unshared := block[position + 1]) | (size := block[position + 2])) < 0x80:
            position += 3
        else:
            shared, position = decode_varint(block, position)
            unshared, position = decode_varint(block, position)
            size, position = decode_varint(block, position)
            long_heads[len(tails)] = [min(shared, MAX_BLOCK_SIZE), unshared, size]
        tails.append(position)
        position += unshared + size
    if position != end:
        raise DamagedFileError(f"the entries of a block end at byte {position:,} of it, not at {end:,}")
    heads = np.empty((4, len(tails)), np.int64)
    heads[0] = np.fromiter(tails, np.int64, len(tails))
    heads[1:] = np.frombuffer(block, np.uint8)[heads[0] - [[3], [2], [1]]]
    if long_heads:
        heads[1:, list(long_heads)] = np.transpose(list(long_heads.values()))
    return heads


def _parse_block(block: bytes | memoryview) -> Entries:
    tails, shared, unshared, sizes = _entry_heads(block)
    starts, key_sizes, key = tails + unshared, shared + unshared, b""
    if shared[:1].any() or (shared[1:] > key_sizes[:-1]).any():
        raise DamagedFileError("a key of a block shares more bytes than the one before it has")
    if key_sizes.sum() > MAX_KEY_RATIO * len(block):
        raise LimitError(f"the keys of a block are past the limit of {MAX_KEY_RATIO} times its size")
    spans = zip(shared.tolist(), tails.tolist(), starts.tolist(), strict=True)
    keys = [key := key[:size] + block[start:end] for size, start, end in spans]
    if not all(map(lt, keys[:-1], keys[1:], strict=True)):
        raise DamagedFileError("the keys of a block are out of order")
    return Entries(keys, starts, starts + sizes)


def block_entries(block: memoryview) -> dict[bytes, slice]:
    """The keys of a block, in order, and where in it their values are."""
    keys, starts, ends = _parse_block(block)
    return dict(zip(keys, map(slice, starts.tolist(), ends.tolist(), strict=True), strict=True))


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

    def blocks(self) -> Iterator[tuple[bytes, Entries]]:
        """A copy of each data block, with its entries."""
        for handle in self.handles:
            entries = _parse_block(block := bytes(self.block(handle)))
            if entries.keys and not self.find(entries.keys[0]) == self.find(entries.keys[-1]) == handle:
                raise DamagedFileError(f"the keys of the block at byte {handle.offset:,} contradict the index")
            yield block, entries

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        for block, entries in self.blocks():
            yield from ((key, block[start:end]) for key, start, end in zip(*entries, strict=True))


def _shared_sizes(keys: Sequence[bytes]) -> NDArray[np.int64]:
    """How many bytes each key has in common with the one before it, up to 127, which needs no longer varint."""
    sizes = np.fromiter(map(len, keys), np.int64, len(keys))
    letters = np.fromiter(keys, f"S{min(0x7F, int(sizes.max())) + 1}", len(keys)).view(np.uint8).reshape(len(keys), -1)
    differs = letters[1:] != letters[:-1]
    differs[:, -1] = True
    # NumPy pads the keys with zeros, which must not count as shared.
    return np.concatenate([[0], np.minimum(differs.argmax(axis=1), sizes[:-1])])


def _block(keys: Sequence[bytes], values: Sequence[Value], sizes: Sequence[int], interval: int) -> Iterator[ByteString]:
    """The pieces of a block, up to its checksum. A key stands in full after every `interval` entries."""
    shared = _shared_sizes(keys) if keys else np.zeros(0, np.int64)
    shared[::interval] = 0
    tails = [key[size:] for key, size in zip(keys, shared.tolist(), strict=True)]
    numbers = np.array([shared, list(map(len, tails)), sizes], np.int64).T
    encoded, widths = encode_varints(numbers.ravel())
    head_sizes = widths.reshape(-1, 3).sum(axis=1, dtype=np.int64)
    head_ends, data = head_sizes.cumsum().tolist(), encoded.tobytes()
    heads = [data[start:end] for start, end in pairwise([0, *head_ends])]
    entry_ends = (head_sizes + numbers[:, 1] + numbers[:, 2]).cumsum()
    restarts = [0, *entry_ends[interval - 1 : -1 : interval].tolist()]
    entries = zip(heads, tails, values, strict=True)
    if set(map(type, values)) == {bytes}:
        yield b"".join(chain.from_iterable(entries))  # type: ignore[arg-type]
    else:
        for head, tail, value in entries:
            yield from (head + tail, value) if isinstance(value, bytes) else (head + tail, *value)
    yield struct.pack(f"<{len(restarts) + 1}IB", *restarts, len(restarts), PLAIN)


class TableWriter:
    """Writes entries, which must come in ascending order of their keys."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._offset = file, 0
        # The entries of the block that is being filled, and about how large it is.
        self._keys, self._values, self._sizes, self._size = list[bytes](), list[Value](), list[int](), 0
        self._index: dict[bytes, bytes] = {}

    def add(self, key: bytes, *value: ByteString) -> None:
        """Add an entry whose value is these pieces, back to back. A large one is written without being copied."""
        size = sum(map(len, value))
        if size >= 2 * BLOCK_SIZE:
            self.end_block()
        self._keys.append(key)
        self._values.append(b"".join(value) if size < _COPIED_SIZE else value)
        self._sizes.append(size)
        self._grow(len(key) + size)

    def add_small(self, keys: Sequence[bytes], values: Sequence[bytes]) -> None:
        """Add many entries whose values are small, at less cost for each."""
        for start in range(0, len(keys), _SMALL_STEP):
            some_keys, some_values = keys[start : start + _SMALL_STEP], values[start : start + _SMALL_STEP]
            self._keys += some_keys
            self._values += some_values
            self._sizes += map(len, some_values)
            self._grow(sum(map(len, some_keys)) + sum(map(len, some_values)))

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size >= BLOCK_SIZE:
            self.end_block()

    def end_block(self) -> None:
        if self._keys:
            self._index[self._keys[-1]] = self._write(_block(self._keys, self._values, self._sizes, RESTART_INTERVAL))
            self._keys, self._values, self._sizes, self._size = [], [], [], 0

    def finish(self) -> None:
        self.end_block()
        keys, values = list(self._index), list(self._index.values())
        handles = self._write(_block([], [], [], 1)) + self._write(_block(keys, values, list(map(len, values)), 1))
        self._file.write(handles.ljust(FOOTER_SIZE - len(TABLE_MAGIC), b"\0") + TABLE_MAGIC)

    def _write(self, block: Iterator[ByteString]) -> bytes:
        """Returns the block's handle."""
        crc = size = 0
        for piece in block:
            crc, size = write_summed(self._file, piece, crc), size + len(piece)
        self._file.write(mask(crc).to_bytes(CRC_SIZE, "little"))
        handle = Handle(self._offset, size + CRC_SIZE - TRAILER_SIZE)
        self._offset += handle.stored_size
        return handle.encode()


def write_summed(file: BinaryIO, data: bytes | memoryview, crc: int = 0) -> int:
    """Write bytes and return their CRC, in steps that keep them in the cache between the two."""
    for start in range(0, len(data), _WRITE_STEP):
        step = data[start : start + _WRITE_STEP]
        crc = crc32c(step, crc)
        file.write(step)
    return crc
