"""Writing a V1 checkpoint as one file."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from tfwire.protos import SavedSlice, SavedTensorSlices, TensorProto, dtypes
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


def _within_limit(tensors: Tensors, name: str, wanted: Sequence[Extents] | None) -> list[Extents]:
    info = tensors.info[name]
    wanted = wanted or [(WHOLE,) * len(info.shape)]
    room, worst = MAX_SLICE_SIZE - _HEADER_SIZE - len(encode_name(name)), WORST_SIZES[info.dtype]
    # Strings from V1 are of unknown size.
    text = (info.nbytes or room) if info.dtype == "string" else 0
    if info.size * worst + text <= room:
        return list(wanted)
    lengths = np.fromiter(map(len, tensors.read([name])[name].flat), np.int64).reshape(info.shape) if text else None

    def fits(box: Box) -> bool:
        return math.prod(slices.shape_of(box)) * worst + (0 if lengths is None else int(lengths[box].sum())) <= room

    return [half for extents in wanted for half in _halves(extents, info, fits)]


def _embedded(number: int, pieces: list[bytes | memoryview]) -> list[bytes | memoryview]:
    """A length-delimited field around the pieces, which the protobuf runtime would copy twice."""
    return [encode_varint(number << 3 | 2) + encode_varint(sum(map(len, pieces))), *pieces]


def _tensor_proto(array: Array, dtype: dtypes.DType) -> list[bytes | memoryview]:
    if dtype is dtypes.STRING:
        return [TensorProto(string_val=array.reshape(-1).tolist()).SerializeToString()]
    raw = to_raw(array)
    if dtype.field in RAW_FIELDS:
        return _embedded(list_number(dtype), [raw.data])
    numbers = raw.view(np.uint16 if dtype.field == "half_val" else dtype.numpy)
    return _embedded(list_number(dtype), by_chunk(lambda chunk: encode_varints(chunk)[0].data, numbers))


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
    listing = SavedTensorSlices()
    listing.meta.versions.producer = VERSION
    for name in names:
        info = tensors.info[name]
        protos = map(slices.to_proto, plan[name])
        listing.meta.tensor.add(name=name, shape=shape_proto(info.shape), type=info.type.enum, slice=protos)
    table = TableWriter(file)
    table.add(b"", listing.SerializeToString())
    # In a block of its own, the listing survives damage to any tensor.
    table.end_block()
    for name, array in tensors.stream(names):
        info = tensors.info[name]
        for key, extents in sorted((slice_key(encode_name(name), extents), extents) for extents in plan[name]):
            head = SavedSlice(name=name, slice=slices.to_proto(extents)).SerializeToString()
            values = _tensor_proto(array[slices.box_of(extents, info.shape)] if extents else array, info.type)
            table.add(key, *_embedded(SLICE_FIELD, [head, *_embedded(TENSOR_FIELD, values)]))
    table.finish()
