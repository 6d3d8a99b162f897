"""Arrow without pandas: values go to and from it by way of buffers.

`pa.array`, `pa.scalar`, `to_numpy` and any Python value passed to a compute function import pandas where it is
installed, which takes longer than reading most logs.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow.compute import (
    CastOptions,
    DictionaryEncodeOptions,
    ReplaceSubstringOptions,
    SetLookupOptions,
    SortOptions,
    call_function,
)


def call(function: str, *arguments: Any, options: Any = None) -> Any:
    return call_function(function, arguments, options)


def cast(array: pa.Array, type_: pa.DataType) -> pa.Array:
    return call("cast", array, options=CastOptions.safe(type_))


def _bitmap(flags: NDArray[np.bool_] | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def numpy_dtype(type_: pa.DataType) -> np.dtype[Any]:
    if type_ == pa.bool_():
        return np.dtype(bool)
    kind = "f" if pa.types.is_floating(type_) else "u" if pa.types.is_unsigned_integer(type_) else "i"
    return np.dtype(f"{kind}{type_.byte_width}")


def from_numpy(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    """A flat array of numbers or booleans, null where `valid` is false. Numbers share their memory."""
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_bitmap(valid), data])


def to_numpy(array: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """A read-only view of numbers or booleans. What stands in for a null is not defined."""
    if isinstance(array, pa.ChunkedArray):
        array = combine(array)
    if array.type == pa.bool_():
        return to_numpy(cast(array, pa.uint8())).view(bool)
    return np.frombuffer(array.buffers()[1] or b"", numpy_dtype(array.type), array.offset + len(array))[array.offset :]


def combine(column: pa.ChunkedArray) -> pa.Array:
    """A column as one array, copied only if it has several chunks."""
    if column.num_chunks > 1:
        return column.combine_chunks()
    return column.chunk(0) if column.num_chunks else pa.nulls(0, column.type)


def offsets_of(sizes: NDArray[Any]) -> NDArray[np.int64]:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def from_offsets(data: Any, offsets: NDArray[np.int64], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    """A large_binary view of a buffer of bytes."""
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def to_offsets(array: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The bytes that a large_binary or large_string array holds, and the offsets into them."""
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets or bytes(8), np.int64)[array.offset : array.offset + len(array) + 1]
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def binary(items: Sequence[bytes | None]) -> pa.Array:
    """A large_binary array."""
    valid = np.array([item is not None for item in items], bool) if None in items else None
    present = [item or b"" for item in items]
    return from_offsets(b"".join(present), offsets_of(np.fromiter(map(len, present), np.int64, len(items))), valid)


def strings(items: Sequence[str | None]) -> pa.Array:
    """A string array. The surrogates of an undecodable file name are spelled out."""
    encoded = [None if item is None else item.encode(errors="backslashreplace") for item in items]
    return cast(binary(encoded).view(pa.large_string()), pa.string())


def dictionary(codes: NDArray[Any], names: pa.Array) -> pa.DictionaryArray:
    """A dictionary array with int32 indices, which the caller knows to be in range."""
    return pa.DictionaryArray.from_arrays(from_numpy(codes.astype(np.int32, copy=False)), names, safe=False)


def lists(values: pa.Array, sizes: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    """A list array whose rows take `sizes` of the values, in turn."""
    offsets = cast(from_numpy(offsets_of(sizes)), pa.int32())
    return pa.Array.from_buffers(
        pa.list_(values.type), len(sizes), [_bitmap(valid), offsets.buffers()[1]], children=[values]
    )


def from_python(items: Sequence[Any], type_: pa.DataType) -> pa.Array:
    """As `pa.array`, for numbers, booleans, text, bytes and lists of these. None is null."""
    if type_ == pa.string():
        return strings(items)
    if type_ == pa.large_binary():
        return binary(items)
    valid = np.fromiter((item is not None for item in items), bool, len(items))
    present = [item for item in items if item is not None]
    if pa.types.is_list(type_):
        sizes = np.zeros(len(items), np.int64)
        sizes[valid] = list(map(len, present))
        if type_.value_type == pa.string():
            values = strings(list(chain.from_iterable(present)))
        else:
            values = from_numpy(np.concatenate(present or [[]], dtype=numpy_dtype(type_.value_type), casting="unsafe"))
        return lists(values, sizes, valid)
    numbers = np.zeros(len(items), numpy_dtype(type_))
    numbers[valid] = present
    return from_numpy(numbers, valid)


def take(array: pa.Array | pa.Table, rows: NDArray[Any] | pa.Array) -> Any:
    return call("take", array, from_numpy(rows) if isinstance(rows, np.ndarray) else rows)


def encode(array: pa.Array | pa.ChunkedArray, nulls: Literal["mask", "encode"] = "mask") -> Any:
    """As a dictionary array, whose values come in order of appearance."""
    return call("dictionary_encode", array, options=DictionaryEncodeOptions(nulls))


def decode(array: pa.DictionaryArray) -> pa.Array:
    return take(array.dictionary, array.indices)


def replace(texts: pa.Array, old: str, new: str) -> pa.Array:
    return call("replace_substring", texts, options=ReplaceSubstringOptions(old, new))


def distinct(numbers: NDArray[Any]) -> NDArray[Any]:
    """In order of appearance; several times quicker than `np.unique`."""
    return to_numpy(call("unique", from_numpy(numbers)))


def is_valid(array: pa.Array) -> NDArray[np.bool_]:
    return to_numpy(call("is_valid", array))


def sort_order(array: pa.Array) -> NDArray[np.int64]:
    return to_numpy(call("array_sort_indices", array)).view(np.int64)


def sorted_by(table: pa.Table, *names: str) -> pa.Table:
    return take(table, call("sort_indices", table, options=SortOptions([(name, "ascending") for name in names])))


def places_in(array: pa.Array, known: pa.Array) -> NDArray[np.int32]:
    """Where each value is among the known ones, or their number if it is not there."""
    found = call("index_in", array, options=SetLookupOptions(known))
    return np.where(is_valid(found), to_numpy(found), np.int32(len(known)))
