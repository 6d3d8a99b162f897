"""The one table of TensorFlow's element types."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from tfwire.errors import TfwireError

if TYPE_CHECKING:
    import numpy as np

    from tfwire.protos import DataType


class DType(NamedTuple):
    number: int
    # TensorFlow's Python name, which is also NumPy's for all but strings and the quantised types.
    name: str
    # The name in NumPy or ml_dtypes; empty where there is no array form.
    numpy_name: str
    # Zero where elements have no fixed size.
    itemsize: int
    # The typed list of TensorProto that holds the values.
    field: str

    @property
    def enum(self) -> DataType.ValueType:
        return self.number  # type: ignore[return-value]

    @property
    def is_float(self) -> bool:
        return "float" in self.numpy_name

    @property
    def numpy(self) -> np.dtype[Any]:
        import numpy as np

        if not self.numpy_name:
            raise TfwireError(f"a {self.name} tensor has no NumPy form")
        if self.numpy_name in np.sctypeDict:
            return np.dtype(self.numpy_name)
        # Slow to import, so only when one of its types appears.
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, self.numpy_name)
        return np.dtype(scalar)


def _same(number: int, name: str, itemsize: int, field: str) -> DType:
    return DType(number, name, name, itemsize, field)


DTYPES = (
    _same(1, "float32", 4, "float_val"),
    _same(2, "float64", 8, "double_val"),
    _same(3, "int32", 4, "int_val"),
    _same(4, "uint8", 1, "int_val"),
    _same(5, "int16", 2, "int_val"),
    _same(6, "int8", 1, "int_val"),
    DType(7, "string", "object", 0, "string_val"),
    _same(8, "complex64", 8, "scomplex_val"),
    _same(9, "int64", 8, "int64_val"),
    _same(10, "bool", 1, "bool_val"),
    DType(11, "qint8", "int8", 1, "int_val"),
    DType(12, "quint8", "uint8", 1, "int_val"),
    DType(13, "qint32", "int32", 4, "int_val"),
    _same(14, "bfloat16", 2, "half_val"),
    DType(15, "qint16", "int16", 2, "int_val"),
    DType(16, "quint16", "uint16", 2, "int_val"),
    _same(17, "uint16", 2, "int_val"),
    _same(18, "complex128", 16, "dcomplex_val"),
    _same(19, "float16", 2, "half_val"),
    DType(20, "resource", "", 0, "resource_handle_val"),
    DType(21, "variant", "", 0, "variant_val"),
    _same(22, "uint32", 4, "uint32_val"),
    _same(23, "uint64", 8, "uint64_val"),
    _same(24, "float8_e5m2", 1, "float8_val"),
    _same(25, "float8_e4m3fn", 1, "float8_val"),
    _same(26, "float8_e4m3fnuz", 1, "float8_val"),
    _same(27, "float8_e4m3b11fnuz", 1, "float8_val"),
    _same(28, "float8_e5m2fnuz", 1, "float8_val"),
    _same(29, "int4", 1, "int_val"),
    _same(30, "uint4", 1, "int_val"),
    _same(31, "int2", 1, "int_val"),
    _same(32, "uint2", 1, "int_val"),
    _same(33, "float4_e2m1fn", 1, "float8_val"),
)
BY_NAME = {dtype.name: dtype for dtype in DTYPES}
# A reference type holds the same values as its plain type.
BY_NUMBER = {dtype.number + offset: dtype for dtype in DTYPES for offset in (0, 100)}
STRING = BY_NAME["string"]


def from_number(number: int) -> DType:
    if number not in BY_NUMBER:
        raise TfwireError(f"unknown dtype number {number}")
    return BY_NUMBER[number]


def from_numpy(dtype: np.dtype[Any]) -> DType:
    """The TensorFlow type for a NumPy dtype of either byte order."""
    if dtype.kind in "OSUT":
        return STRING
    if dtype.name not in BY_NAME:
        raise TfwireError(f"TensorFlow has no type for NumPy's {dtype}")
    return BY_NAME[dtype.name]
