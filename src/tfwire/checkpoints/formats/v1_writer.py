"""Writing a V1 checkpoint as one file."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import repeat
from typing import BinaryIO

import numpy as np

from tfwire.checkpoints.formats import slices
from tfwire.checkpoints.formats.base import VERSION, Destination, encode_name, is_text, shape_proto
from tfwire.checkpoints.formats.publish import Publisher
from tfwire.checkpoints.formats.publish import members as members
from tfwire.checkpoints.formats.slices import WHOLE, Box, Extents
from tfwire.checkpoints.formats.v1 import RAW_FIELDS, SLICE_FIELD, TENSOR_FIELD, list_number
from tfwire.checkpoints.numbers import by_chunk
from tfwire.checkpoints.tensors import Array, TensorInfo, Tensors
from tfwire.errors import LimitError
from tfwire.protos import (
    SavedSlice,
    SavedSliceMeta,
    SavedTensorSliceMeta,
    SavedTensorSlices,
    TensorProto,
    VersionDef,
    dtypes,
)
from tfwire.protos.tensors import to_raw
from tfwire.wire.ordered import slice_key
from tfwire.wire.table import TableWriter
from tfwire.wire.varint import encode_varint, encode_varints

# The types that V1 has, and the most bytes that TensorFlow reckons with for an element; for a string, plus its own.
WORST_SIZES = {
    "bool": 1,
    **dict.fromkeys(("uint8", "quint8"), 2),
    **dict.fromkeys(("float16", "uint16"), 3),
    "float32": 4,
    **dict.fromkeys(("float64", "complex64"), 8),
    **dict.fromkeys(("int8", "int16", "int32", "int64", "qint8", "qint32", "string"), 10),
    "complex128": 16,
}
# A slice is one protobuf message, with its name and extents.
MAX_SLICE_SIZE = 2**31
# TensorFlow's allowance for the TensorProto's header, and room for the extents of any rank.
_HEADER_SIZE = 1024 + 2048
# Up to this size, copying an array's bytes is quicker than making a view of them.
_SMALL_SIZE = 16 << 10


def _halves(extents: Extents, info: TensorInfo, fits: Callable[[Box], bool]) -> Iterator[Extents]:
    """Cut a slice along its first axes until each piece fits."""
    box = slices.box_of(extents, info.shape)
    if fits(box):
        yield extents
        return
    axis = next((axis for axis, size in enumerate(slices.shape_of(box)) if size > 1), None)
    if axis is None:
        raise LimitError(f"a string is past V1's limit of {MAX_SLICE_SIZE:,} bytes; write V2")
    start, stop = box[axis].start, box[axis].stop
    middle = (start + stop) // 2
    for half in ((start, middle - start), (middle, stop - middle)):
        yield from _halves((*extents[:axis], half, *extents[axis + 1 :]), info, fits)


def _within_limit(tensors: Tensors, name: str, wanted: Sequence[Extents] | None) -> tuple[Extents, ...]:
    info = tensors.info[name]
    wanted = wanted or [(WHOLE,) * len(info.shape)]
    room, worst = MAX_SLICE_SIZE - _HEADER_SIZE - len(encode_name(name)), WORST_SIZES[info.dtype]
    # Strings from V1 are of unknown size.
    text = (info.nbytes or room) if info.dtype == "string" else 0
    if info.size * worst + text <= room:
        return tuple(wanted)
    lengths = np.fromiter(map(len, tensors.read([name])[name].flat), np.int64).reshape(info.shape) if text else None

    def fits(box: Box) -> bool:
        return math.prod(slices.shape_of(box)) * worst + (0 if lengths is None else int(lengths[box].sum())) <= room

    return tuple(half for extents in wanted for half in _halves(extents, info, fits))


@lru_cache(maxsize=1024)
def _field_head(number: int, size: int) -> bytes:
    """The start of a length-delimited field. The protobuf runtime would copy the field's content twice."""
    return encode_varint(number << 3 | 2) + encode_varint(size)


def _field(number: int, content: bytes) -> bytes:
    return _field_head(number, len(content)) + content


@lru_cache(maxsize=1024)
def _listed(info: TensorInfo, extents: tuple[Extents, ...]) -> bytes:
    """A tensor's entry in the listing, without the name. Many tensors share it."""
    protos = map(slices.to_proto, extents)
    return SavedSliceMeta(shape=shape_proto(info.shape), type=info.type.enum, slice=protos).SerializeToString()


@lru_cache(maxsize=1024)
def _before_values(extents: Extents, dtype: str, size: int) -> bytes:
    """All of a SavedSlice between its name and `size` bytes of values."""
    packed = b"" if dtype == "string" else _field_head(list_number(dtypes.BY_NAME[dtype]), size)
    head = SavedSlice(slice=slices.to_proto(extents)).SerializeToString()
    return head + _field_head(TENSOR_FIELD, len(packed) + size) + packed


def _values(array: Array, dtype: dtypes.DType) -> list[bytes | memoryview]:
    if dtype is dtypes.STRING:
        return [TensorProto(string_val=array.reshape(-1).tolist()).SerializeToString()]
    if dtype.field in RAW_FIELDS:
        return [array.tobytes() if array.nbytes < _SMALL_SIZE and array.dtype.isnative else to_raw(array).data]
    numbers = to_raw(array).view(np.uint16 if dtype.field == "half_val" else dtype.numpy)
    return by_chunk(lambda chunk: encode_varints(chunk)[0].data, numbers)


def holds_name(name: str) -> bool:
    return is_text(name)


def obstacle(name: str, tensors: Tensors) -> str | None:
    return None if tensors.info[name].dtype in WORST_SIZES else tensors.info[name].dtype


def write(destination: Destination, tensors: Tensors) -> None:
    with Publisher(destination.location, destination.overwrite) as publisher:
        with publisher.new_file() as file:
            _write_table(file, tensors, destination.slicing)
        publisher.publish([destination.location])


def _write_table(file: BinaryIO, tensors: Tensors, slicing: Mapping[str, Sequence[Extents]]) -> None:
    names = sorted(tensors.info, key=encode_name)
    plan = {name: _within_limit(tensors, name, slicing.get(name)) for name in names}
    # The name is the first field of both a tensor's entry in the listing and each of its slices.
    name_fields = {name: _field(1, name.encode()) for name in names}
    entries = (name_fields[name] + _listed(tensors.info[name], plan[name]) for name in names)
    listing = b"".join(map(_field, repeat(SavedTensorSliceMeta.TENSOR_FIELD_NUMBER), entries))
    listing += SavedTensorSliceMeta(versions=VersionDef(producer=VERSION)).SerializeToString()
    table = TableWriter(file)
    table.add(b"", _field(SavedTensorSlices.META_FIELD_NUMBER, listing))
    # In a block of its own, the listing survives damage to any tensor.
    table.end_block()
    for name, array in tensors.stream(names):
        key, dtype, parts = name.encode(), tensors.info[name].type, plan[name]
        for extents in sorted(parts, key=partial(slice_key, key)) if len(parts) > 1 else parts:
            values = _values(array[slices.box_of(extents, array.shape)] if len(parts) > 1 else array, dtype)
            head = name_fields[name] + _before_values(extents, dtype.name, size := sum(map(len, values)))
            table.add(slice_key(key, extents), _field_head(SLICE_FIELD, len(head) + size) + head, *values)
    table.finish()
