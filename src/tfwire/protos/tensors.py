"""TensorProto to and from NumPy, and shapes to and from tuples."""

import math
import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfwire.errors import LimitError, TfwireError
from tfwire.protos import TensorProto, TensorShapeProto, dtypes
from tfwire.protos.dtypes import DType

# NumPy's limit.
MAX_RANK = 64
MAX_ELEMENTS = 2**48
# How much a message may describe beyond the values that it holds.
MAX_PADDING_BYTES = 2**28

# Lists of integers are parsed at this width, then narrowed.
_FIELD_TYPES = {
    "float_val": np.float32,
    "double_val": np.float64,
    "scomplex_val": np.float32,
    "dcomplex_val": np.float64,
    "int_val": np.int32,
    "int64_val": np.int64,
    "uint32_val": np.uint32,
    "uint64_val": np.uint64,
    "bool_val": np.bool_,
    "half_val": np.int32,
}


def to_shape(shape: TensorShapeProto) -> tuple[int | None, ...] | None:
    """A shape as a tuple, with None for an unknown dimension. An unknown rank gives None."""
    return None if shape.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in shape.dim)


def to_shape_proto(shape: Iterable[int | None] | None) -> TensorShapeProto:
    """The reverse of `to_shape`."""
    if shape is None:
        return TensorShapeProto(unknown_rank=True)
    return TensorShapeProto(dim=[TensorShapeProto.Dim(size=-1 if size is None else size) for size in shape])


def known_shape(shape: TensorShapeProto) -> tuple[int, ...]:
    """The shape of a stored tensor, which must be fully known and within the limits."""
    sizes = tuple([dim.size for dim in shape.dim])
    if len(sizes) > MAX_RANK:
        raise LimitError(f"a tensor of rank {len(sizes)} is past the limit of {MAX_RANK}")
    if shape.unknown_rank or (sizes and min(sizes) < 0):
        raise TfwireError(f"a stored tensor needs a known shape, not {to_shape(shape)}")
    # NumPy refuses huge axes even in an empty array.
    if math.prod(filter(None, sizes)) > MAX_ELEMENTS:
        raise LimitError(f"a tensor of shape {sizes} is past the limit of {MAX_ELEMENTS:,} elements")
    return sizes


def to_array(value: Any, widen: bool = False) -> NDArray[Any]:
    """An array or tensor of any framework as a NumPy array.

    With `widen`, torch's bfloat16 and float8 become float32, which saves the slow import of ml_dtypes.
    """
    # A caller that holds one of its tensors has imported torch.
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return np.asarray(value)
    tensor = value.detach().cpu()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    name = str(tensor.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat", "float8")):
        return np.asarray(tensor.numpy(force=True))
    if widen:
        return np.asarray(tensor.float().numpy())
    import ml_dtypes

    bits = tensor.view(torch.int16 if name == "bfloat16" else torch.uint8)
    return np.asarray(bits.numpy().view(getattr(ml_dtypes, name)))


def from_raw(data: bytes | memoryview | NDArray[np.uint8], dtype: DType) -> NDArray[Any]:
    """A flat view of little-endian element bytes."""
    return np.frombuffer(data, dtype.numpy)


def to_raw(array: NDArray[Any]) -> NDArray[np.uint8]:
    """The row-major, little-endian bytes of a numeric array; a view where it is laid out so already."""
    if array.dtype.byteorder == ">":
        array = array.astype(array.dtype.newbyteorder("<"))
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def to_strings(array: NDArray[Any]) -> list[bytes]:
    """The elements of a string array in row-major order, with text as UTF-8."""
    items = array.reshape(-1).tolist()
    kinds = set(map(type, items))
    if wrong := [kind.__name__ for kind in kinds if not issubclass(kind, bytes | str)]:
        raise TfwireError(f"a string tensor holds bytes or str, not {min(wrong)}")
    return items if kinds == {bytes} else [item.encode() if isinstance(item, str) else bytes(item) for item in items]


def _object_array(items: Sequence[bytes]) -> NDArray[Any]:
    return np.fromiter(items, object, len(items))


def _split_strings(content: bytes, count: int) -> NDArray[Any]:
    """All lengths come first, as varints, then all bytes."""
    ends = np.flatnonzero(np.frombuffer(content, np.uint8) < 0x80)[:count] + 1
    bounds = [0, *ends.tolist()]
    sizes = [
        sum((byte & 0x7F) << 7 * index for index, byte in enumerate(content[start : min(stop, start + 10)]))
        for start, stop in pairwise(bounds)
    ]
    if len(sizes) != count or bounds[-1] + sum(sizes) != len(content):
        raise TfwireError(f"tensor_content of {len(content)} bytes does not hold {count} strings")
    stops = (bounds[-1] + np.cumsum(sizes, dtype=np.int64)).tolist()
    return _object_array([content[stop - size : stop] for stop, size in zip(stops, sizes, strict=True)])


def typed_values(tensor: TensorProto, dtype: DType) -> NDArray[Any]:
    """The values in the typed list for `dtype`, flat and without padding."""
    return from_list(getattr(tensor, dtype.field), dtype)


def from_list(values: Any, dtype: DType) -> NDArray[Any]:
    """What the numbers or bytes of a typed list stand for."""
    target = dtype.numpy
    if dtype is dtypes.STRING:
        return _object_array(values)
    if dtype.field == "float8_val":
        return from_raw(values, dtype).copy()
    array: NDArray[Any] = np.array(values, _FIELD_TYPES[dtype.field])
    if dtype.field == "half_val":
        return array.astype(np.uint16).view(target)
    if target.kind == "c":
        return array[: len(array) // 2 * 2].view(target)
    return array.astype(target, copy=False)


def string_bytes(tensor: TensorProto) -> int:
    """The size of all strings that a message describes, with the last one repeated to fill its shape."""
    if tensor.tensor_content or not tensor.string_val:
        return len(tensor.tensor_content)
    repeats = max(0, math.prod(known_shape(tensor.tensor_shape)) - len(tensor.string_val))
    return sum(map(len, tensor.string_val)) + repeats * len(tensor.string_val[-1])


def to_numpy(tensor: TensorProto) -> NDArray[Any]:
    """The values of a TensorProto as a new array. Strings give an object array of bytes.

    >>> to_numpy(TensorProto(dtype="DT_INT32", tensor_shape=to_shape_proto([3]), int_val=[1, 2])).tolist()
    [1, 2, 2]
    """
    dtype, shape = dtypes.from_number(tensor.dtype), known_shape(tensor.tensor_shape)
    count, itemsize = math.prod(shape), dtype.numpy.itemsize
    if content := tensor.tensor_content:
        if dtype is dtypes.STRING:
            return _split_strings(content, count).reshape(shape)
        if len(content) != count * itemsize:
            raise TfwireError(
                f"tensor_content has {len(content)} bytes, but {dtype.name}{list(shape)} needs {count * itemsize}"
            )
        return from_raw(content, dtype).reshape(shape).copy()
    values = typed_values(tensor, dtype)[:count]
    if len(values) == count:
        return values.reshape(shape)
    # Repeats of a string share their memory here, but not once they are written or shown.
    repeated_size = itemsize + (len(values[-1]) if dtype is dtypes.STRING and len(values) else 0)
    if (count - len(values)) * repeated_size > MAX_PADDING_BYTES:
        raise LimitError(
            f"a message with {len(values)} values describes {dtype.name}{list(shape)}; "
            f"the limit for repeated values is {MAX_PADDING_BYTES:,} bytes"
        )
    padded = np.empty(count, values.dtype)
    padded[: len(values)] = values
    padded[len(values) :] = values[-1:] if len(values) else b"" if dtype is dtypes.STRING else 0
    return padded.reshape(shape)


def to_tensor_proto(array: ArrayLike, dtype: str | None = None) -> TensorProto:
    """An array as a TensorProto. `dtype` is a TensorFlow name to cast to, such as "qint8" or "bfloat16"."""
    values = np.asarray(array)
    if values.dtype.kind in "SU" and not isinstance(array, np.ndarray):
        # NumPy's fixed-width strings drop trailing zero bytes.
        values = np.asarray(array, object)
    if dtype is not None and dtype not in dtypes.BY_NAME:
        raise TfwireError(f"unknown dtype {dtype!r}; choose from {', '.join(dtypes.BY_NAME)}")
    target = dtypes.from_numpy(values.dtype) if dtype is None else dtypes.BY_NAME[dtype]
    tensor = TensorProto(dtype=target.enum, tensor_shape=to_shape_proto(values.shape))
    if target is dtypes.STRING:
        tensor.string_val.extend(to_strings(values))
    else:
        tensor.tensor_content = to_raw(values.astype(target.numpy, copy=False)).tobytes()
    return tensor
