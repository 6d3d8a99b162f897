"""Giving the lists of a feature the type that a schema asks for."""

import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Array, arrow
from tfwire.datasets.types import ELEMENTS, ENCODING, Shape, kind_of, shape_of, type_name
from tfwire.units import plural

# The most that the encoded tensors of one feature may unpack to, in the records that are read together.
MOST_TENSOR_BYTES = 2**31 - 1
_STORED = {pa.large_binary(): "bytes", pa.float32(): "floats", pa.int64(): "integers"}


class MisfitError(Exception):
    """A row does not fit. The caller knows its file and its feature."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row, self.cause = row, cause


def offsets(lists: pa.Array) -> NDArray[np.int32]:
    """Where each list starts and ends in `flat(lists)`."""
    bounds = arrow.to_numpy(lists.offsets)
    return bounds - bounds[0] if bounds[0] else bounds


def flat(lists: pa.Array) -> pa.Array:
    """The values of lists whose nulls are empty, as ours are."""
    bounds = arrow.to_numpy(lists.offsets)
    return lists.values[int(bounds[0]) : int(bounds[-1])]


def _refuse(wrong: NDArray[np.bool_], cause: Callable[[int], str]) -> None:
    if wrong.any():
        raise MisfitError(row := int(wrong.argmax()), cause(row))


@contextmanager
def _blaming_rows(bounds: NDArray[Any]) -> Iterator[None]:
    """Turn a misfit of a value into one of the list that holds it."""
    try:
        yield
    except MisfitError as misfit:
        raise MisfitError(int(bounds.searchsorted(misfit.row, "right")) - 1, misfit.cause) from None


def _casts(values: pa.Array, element: pa.DataType) -> bool:
    try:
        arrow.cast(values, element)
    except pa.ArrowInvalid:
        return False
    return True


def _elements(values: pa.Array, element: pa.DataType) -> pa.Array:
    if values.type == element:
        return values
    if not len(values):
        return pa.nulls(0, element)
    if values.type != ELEMENTS[kind_of(element)]:
        raise MisfitError(0, f"holds {_STORED[values.type]}")
    if element == pa.uint64():
        # TensorFlow stores these with the bits of an int64.
        return values.view(element)
    if element == pa.float16():
        return arrow.from_numpy(arrow.to_numpy(values).astype(np.float16))
    if element == pa.bool_():
        numbers = arrow.to_numpy(values)
        _refuse(numbers.view(np.uint64) > 1, lambda row: f"holds {numbers[row]}")
    try:
        return arrow.cast(values, element)
    except pa.ArrowInvalid:
        row = bisect_left(range(len(values)), True, key=lambda last: not _casts(values[: last + 1], element))
        raise MisfitError(row, f"holds {repr(values[row].as_py())[:60]}") from None


def tensor_elements(stored: list[bytes], field: pa.Field, room: int = MOST_TENSOR_BYTES) -> NDArray[Any]:
    """The elements of one record's tensors, which TFDS stored as bytes."""
    shape, element = shape_of(field.type)
    dtype = arrow.numpy_dtype(element).newbyteorder("<")
    # A fixed number of steps is not part of the shape of a tensor.
    size = prod(filter(None, shape)) * dtype.itemsize // (1 if None in shape else max(1, len(stored)))
    if size * len(stored) > room:
        raise MisfitError(0, f"unpacks to more than the limit of {MOST_TENSOR_BYTES:,} bytes")
    data = bytearray()
    for tensor in stored:
        if field.metadata[ENCODING] == b"zlib":
            try:
                tensor = zlib.decompressobj().decompress(tensor, size + 1)
            except zlib.error:
                raise MisfitError(0, "holds a tensor that is not in ZLIB's format") from None
        if len(tensor) != size:
            raise MisfitError(0, f"holds a tensor that does not have {size:,} bytes")
        data += tensor
    return np.frombuffer(data, dtype)


def _unpacked(lists: pa.Array, field: pa.Field) -> pa.Array:
    """Lists of encoded tensors as lists of their elements."""
    rows, room = [], MOST_TENSOR_BYTES
    for row, stored in enumerate(lists.to_pylist()):
        try:
            rows.append(tensor_elements(stored or [], field, room))
            room -= rows[-1].nbytes
        except MisfitError as misfit:
            raise MisfitError(row, misfit.cause) from None
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return arrow.lists(arrow.from_numpy(np.concatenate(rows)), lengths, arrow.is_valid(lists))


def _nested(values: pa.Array, shape: Shape, varying: Array | None) -> pa.Array:
    """Wrap flat values in lists. `varying` has the lengths of the one level whose size is not fixed."""
    for size in reversed(shape):
        if size is not None:
            values = pa.FixedSizeListArray.from_arrays(values, size)
        elif varying is not None:
            values = arrow.lists(values, varying)
    return values


def _shaped(lists: pa.Array, shape: Shape, element: pa.DataType, has_steps: bool) -> pa.Array:
    bounds, valid = offsets(lists), arrow.is_valid(lists) if lists.null_count else None
    lengths = np.diff(bounds)
    if has_steps and not shape:
        _refuse(arrow.is_valid(lists), lambda _: "is a feature list, with a value for each step")
    # The steps of a feature list take the first size, and each step takes the others.
    own = shape[:1] if has_steps else shape
    size = prod(filter(None, own))
    wrong = lengths % size != 0 if None in own else lengths != size
    if own.count(None) > 1:
        wrong[:] = True
    _refuse(
        wrong if valid is None else wrong & valid,
        lambda row: f"has {plural(int(lengths[row]), 'step' if has_steps else 'value')}",
    )
    with _blaming_rows(bounds):
        values = _shaped(flat(lists), shape[1:], element, False) if has_steps else _elements(flat(lists), element)
    varying = None
    if None in own:
        varying = ((lengths if valid is None else lengths[valid]) // size).repeat(prod(own[: own.index(None)]))  # type: ignore[arg-type]
    values = _nested(values, own, varying)
    return values if valid is None else arrow.take(values, arrow.from_numpy(valid.cumsum() - 1, valid))


def fit(lists: pa.Array, has_steps: bool, field: pa.Field) -> pa.Array:
    """A column of `decode_examples` with the type of the field."""
    if lists.null_count and not field.nullable:
        _refuse(~arrow.is_valid(lists), lambda _: "is absent")
    if lists.type == field.type:
        return lists
    if lists.null_count == len(lists):
        return pa.nulls(len(lists), field.type)
    try:
        if ENCODING in (field.metadata or ()) and lists.type.value_type == pa.large_binary():
            lists = _unpacked(lists, field)
        column = _shaped(lists, *shape_of(field.type), has_steps)
    except MisfitError as misfit:
        raise MisfitError(misfit.row, f"{misfit.cause}, which does not fit {type_name(field.type)}") from None
    # The field may ask for large lists, or name the values of its lists in another way.
    return column if column.type == field.type else arrow.cast(column, field.type)
