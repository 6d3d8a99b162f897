"""Reading V1: each file is a sorted table, with the listing under the empty key and each slice under its own."""

import math
from collections.abc import Sequence

import numpy as np

from tfwire.checkpoints.formats import Found, slices
from tfwire.checkpoints.formats.base import check_version, encode_name, located, parsing
from tfwire.checkpoints.formats.fetch import DataFile
from tfwire.checkpoints.formats.ranges import RangeReader, TensorPart
from tfwire.checkpoints.formats.recognize import lookups
from tfwire.checkpoints.tensors import Array, TensorInfo
from tfwire.errors import DamagedFileError, TfwireError
from tfwire.files import Entry
from tfwire.files.workers import ordered_map
from tfwire.protos import SavedSlice, SavedTensorSliceMeta, SavedTensorSlices, TensorProto, dtypes
from tfwire.protos.codec import from_binary
from tfwire.protos.tensors import from_list, known_shape, typed_values
from tfwire.wire.ordered import slice_key
from tfwire.wire.table import CRC_SIZE, MAX_SNAPPY_RATIO, TRAILER_SIZE, Table, block_entries, unpack_block
from tfwire.wire.varint import decode_varint, decode_varints

# The fields that lead from a table's value to the TensorProto in it.
SLICE_FIELD, TENSOR_FIELD = SavedTensorSlices.DATA_FIELD_NUMBER, SavedSlice.DATA_FIELD_NUMBER
# When these lists of a TensorProto are packed, their bytes are the little-endian elements themselves.
RAW_FIELDS = ("float_val", "double_val", "scomplex_val", "dcomplex_val", "float8_val")
_FIXED_SIZES = {1: 8, 5: 4}
_MANY_ENTRIES = 4
_VARINT_STEP = 1 << 18


def list_number(dtype: dtypes.DType) -> int:
    number: int = TensorProto.DESCRIPTOR.fields_by_name[dtype.field].number
    return number


def _field(message: memoryview, number: int) -> memoryview:
    """The bytes of a field, without the copy that the protobuf runtime would make.

    Several occurrences are joined, which merges messages and turns an unpacked list into a packed one.
    """
    found, position = [], 0
    while position < len(message):
        key, start = message[position], position + 1
        if key >= 0x80:
            key, start = decode_varint(message, position)
        if key & 7 == 2:
            size, start = decode_varint(message, start)
            position = start + size
        elif key & 7 == 0:
            _, position = decode_varint(message, start)
        else:
            position = start + _FIXED_SIZES.get(key & 7, len(message))
        if key >> 3 == number:
            found.append(message[start:position])
    if position > len(message):
        raise DamagedFileError("its slice is not valid protobuf")
    return found[0] if len(found) == 1 else memoryview(b"".join(found))


def _integers(packed: memoryview, dtype: dtypes.DType, count: int) -> Array:
    """Decode packed varints in steps, because each takes eight bytes until it is narrowed to its type."""
    values, position = np.empty(min(count, len(packed)), dtype.numpy), 0
    for start in range(0, len(values), _VARINT_STEP):
        step = values[start : start + _VARINT_STEP]
        numbers, size = decode_varints(packed[position:], len(step))
        step[:], position = from_list(numbers.view(np.int64), dtype), position + size
    if position < len(packed):
        raise DamagedFileError(f"a slice of {count:,} elements holds more values")
    return values


def _values(entry: memoryview, dtype: dtypes.DType, count: int) -> Array:
    tensor, target = _field(_field(entry, SLICE_FIELD), TENSOR_FIELD), dtype.numpy
    if dtype is dtypes.STRING:
        return typed_values(from_binary(TensorProto, tensor, "its slice"), dtype)
    packed = _field(tensor, list_number(dtype))
    if dtype.field not in RAW_FIELDS:
        return _integers(packed, dtype, count)
    if len(packed) % dtype.itemsize:
        raise DamagedFileError(f"its slice has {len(packed):,} bytes, which are no whole number of values")
    return np.frombuffer(packed, target)


def _open(file: Entry) -> tuple[Table, SavedTensorSliceMeta]:
    with parsing(file):
        table = Table(DataFile(file.location).read, file.size)
        listing = from_binary(SavedTensorSlices, table.get(b"") or b"", "its listing")
        if not listing.HasField("meta"):
            raise DamagedFileError("it has no V1 listing; if it is a V2 index, its name must end in .index")
    check_version(listing.meta.versions, file.location)
    return table, listing.meta


class V1Reader(RangeReader):
    unsummed = CRC_SIZE
    # A large slice has a block to itself. Only one restart point, the count of those and the trailer follow its values.
    values_end = 8 + TRAILER_SIZE

    def __init__(self, found: Found, mmap: bool) -> None:
        super().__init__(found, mmap)
        self.files = [DataFile(file.location, file) for file in found.files]
        opened = list(ordered_map(_open, found.files, lookups(found.location)))
        self.tables = [table for table, _ in opened]
        info: dict[str, TensorInfo] = {}
        # Each slice of a tensor, and the shard that has it.
        self._slices: dict[str, list[tuple[int, slices.Extents]]] = {}
        for shard, (_, meta) in enumerate(opened):
            for tensor in meta.tensor:
                name = tensor.name
                try:
                    listed = TensorInfo.of(known_shape(tensor.shape), dtypes.from_number(tensor.type))
                    if info.setdefault(name, listed) != listed:
                        raise DamagedFileError(f"it is listed both as {info[name]} and as {listed}")
                    known = self._slices.setdefault(name, [])
                    known += [(shard, extents) for extents in slices.from_protos(tensor.slice)]
                    slices.check_count(len(known))
                except TfwireError as error:
                    raise located(error, f"{found.files[shard].location}: tensor {name!r}") from None
        self.info = dict(sorted(info.items()))
        self._recent: dict[tuple[int, int], tuple[memoryview, dict[bytes, slice]]] = {}

    def parts(self, name: str) -> Sequence[TensorPart]:
        info, stored = self.info[name], self._slices[name]
        boxes = slices.tiling([extents for _, extents in stored], info.shape)
        parts = []
        for (shard, extents), box in zip(stored, boxes, strict=True):
            key = slice_key(encode_name(name), extents)
            if not (handle := self.tables[shard].find(key)):
                raise DamagedFileError(f"its slice (start, length) {list(extents)} is listed but not stored")
            place = box if len(boxes) > 1 else None
            parts.append(TensorPart(shard, handle.offset, handle.stored_size, name, slices.shape_of(box), place, key))
        # Each value takes at least one byte before compression, which bounds what the listing may claim.
        if info.size > MAX_SNAPPY_RATIO * sum(size for *_, size in {part[:3] for part in parts}):
            raise DamagedFileError(f"it is listed as {info}, which is more than its blocks can hold")
        return parts

    def decode(self, part: TensorPart, data: memoryview, crc: int | None) -> Array:
        block, entries = self._block(part, data, crc)
        if part.detail not in entries:
            raise DamagedFileError("one of its slices is listed but not stored")
        count = math.prod(part.shape)
        values = _values(block[entries[part.detail]], self.info[part.name].type, count)
        if len(values) != count:
            raise DamagedFileError(f"a slice of {count:,} elements holds {len(values):,} values")
        return values.reshape(part.shape)

    def _block(self, part: TensorPart, data: memoryview, crc: int | None) -> tuple[memoryview, dict[bytes, slice]]:
        """Thousands of small tensors can share a block, so the last few such blocks are kept, read-only."""
        if found := self._recent.get(part[:2]):
            return found
        block = unpack_block(data, part.offset, crc)
        entries = block_entries(block)
        if len(entries) > _MANY_ENTRIES:
            kept = list(self._recent.items())[-self.found.location.concurrency :]
            self._recent = dict([*kept, (part[:2], (block := block.toreadonly(), entries))])
        return block, entries
