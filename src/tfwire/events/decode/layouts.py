"""Which kinds each tensor could be, going by its dtype and shape, and its number if it holds just one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.events.kinds import Kind
from tfwire.events.plugins import PR_CURVE_ROWS
from tfwire.protos import TensorProto, TensorShapeProto, dtypes
from tfwire.protos.tensors import from_list
from tfwire.wire.scan import I32, I64, LEN, Fields, key_of
from tfwire.wire.spans import ABSENT, Spans

# A tensor repeats its last value to fill its shape. Logs hold many tensors, so each may add only this many elements.
MAX_REPEATS = 4096

DTYPE, _SHAPE, CONTENT = (key_of(TensorProto, name) for name in ("dtype", "tensor_shape", "tensor_content"))
_DIM, _UNKNOWN_RANK = (key_of(TensorShapeProto, name) for name in ("dim", "unknown_rank"))
_SIZE = key_of(TensorShapeProto.Dim, "size")
_REAL = {number: dtype for number, dtype in dtypes.BY_NUMBER.items() if dtype.itemsize and "complex" not in dtype.name}
_STRING = [number for number, dtype in dtypes.BY_NUMBER.items() if dtype is dtypes.STRING]
_FLOATS: dict[int, np.dtype[Any]] = {I32: np.dtype("<f4"), I64: np.dtype("<f8")}


class Layouts(NamedTuple):
    # Bit k is set where the tensor has the layout of Kind(k).
    fits: NDArray[np.uint8]
    scalar: NDArray[np.float64]
    # Each tensor's number of elements, as a float so that it cannot overflow. It is NaN if a dimension is unknown.
    elements: NDArray[np.float64]


def _first_listed(tensors: Fields, dtype: dtypes.DType, these: Any) -> tuple[NDArray[Any], Any]:
    """The first value of the typed list, which is zero if there is none, and whether the list is well formed."""
    key = key_of(TensorProto, dtype.field)
    if key & 7 == LEN:
        listed = tensors.last(key)[these]
        return from_list(listed.fixed(np.uint8) * (listed.sizes > 0), dtype), True
    rows, spans = tensors.numbers(key)
    filled = np.flatnonzero(spans.sizes)[::-1]
    starts, ends = np.full((2, tensors.count), ABSENT)
    starts[rows[filled]], ends[rows[filled]] = spans.starts[filled], spans.ends[filled]
    first = spans.cut(starts, ends)[these]
    if stored := _FLOATS.get(key & 7):
        return first.fixed(stored), first.sizes % stored.itemsize == 0
    return from_list(first.varint(), dtype), True


def _scalars(tensors: Fields, numbers: NDArray[np.int32], single: Any) -> tuple[NDArray[np.float64], Any]:
    values, readable = np.zeros(tensors.count), np.zeros(tensors.count, bool)
    content = tensors.last(CONTENT)
    sizes = content.sizes
    for number in np.flatnonzero(np.bincount(numbers[single])).tolist():
        dtype = _REAL[number]
        chosen = single & (numbers == number)
        for raw in (True, False):
            where = chosen & ((sizes > 0) == raw)
            if not where.any():
                continue
            these = slice(None) if where.all() else np.flatnonzero(where)
            if raw:
                values[these], readable[these] = content[these].fixed(dtype.numpy), sizes[these] == dtype.itemsize
            else:
                values[these], readable[these] = _first_listed(tensors, dtype, these)
    return values, readable


def _one_of(numbers: NDArray[np.int32], wanted: Any) -> NDArray[np.bool_]:
    table = np.zeros(256, bool)
    table[list(wanted)] = True
    return table.take(numbers, mode="clip")


def read_layouts(tensors: Fields, stored: Spans) -> Layouts:
    """`stored` holds the message around each tensor, whose size bounds what the tensor may claim."""
    numbers = tensors.last(DTYPE).varint().astype(np.int32)
    real, string = _one_of(numbers, _REAL), _one_of(numbers, _STRING)
    shapes = tensors.child(_SHAPE)
    if shapes.has(_UNKNOWN_RANK):
        known = shapes.last(_UNKNOWN_RANK).varint() == 0
        real, string = real & known, string & known
    owners, dims = shapes.children(_DIM)
    elements = np.ones(tensors.count)
    layouts = {Kind.TEXT: string}
    single = real
    if len(owners):
        sizes = dims.last(_SIZE).varint()
        rank, (first, last) = np.bincount(owners, minlength=tensors.count), np.zeros((2, tensors.count), np.int64)
        first[owners[::-1]], last[owners] = sizes[::-1], sizes
        with np.errstate(over="ignore"):
            np.multiply.at(elements, owners, np.where(sizes < 0, np.nan, sizes))
        modest = elements <= stored.sizes + MAX_REPEATS
        real, string, single = real & modest, string & modest, real & (elements == 1)
        layouts = {
            Kind.TEXT: string & (rank <= 2),
            Kind.HISTOGRAMS: real & (rank == 2) & (last == 3),
            Kind.IMAGES: string & (rank == 1) & (first >= 2),
            Kind.AUDIO: string & (rank == 2) & (last == 2),
            Kind.PR_CURVES: real & (rank == 2) & (first == len(PR_CURVE_ROWS)),
        }
    scalar, layouts[Kind.SCALARS] = _scalars(tensors, numbers, single)
    fits = np.full(tensors.count, 1 << Kind.HPARAMS | 1 << Kind.TENSORS, np.uint8)
    for kind, flags in layouts.items():
        fits |= flags.view(np.uint8) << np.uint8(kind)
    return Layouts(fits, scalar, elements)
