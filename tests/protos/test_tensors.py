import numpy as np
import pytest

import tfwire
from tfwire import to_numpy, to_shape, to_shape_proto, to_tensor_proto
from tfwire.protos import DataType, TensorProto, TensorShapeProto, dtypes


def proto(dtype, shape, **values):
    return TensorProto(dtype=dtype, tensor_shape=to_shape_proto(shape), **values)


def test_the_table_has_every_dtype():
    assert set(dtypes.BY_NUMBER) == set(DataType.values()) - {0}


@pytest.mark.parametrize("dtype", [dtype for dtype in dtypes.DTYPES if dtype.itemsize], ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_round_trip(dtype, shape):
    array = (np.arange(np.prod(shape, dtype=int)) % 2).reshape(shape).astype(dtype.numpy).T
    tensor = to_tensor_proto(array, dtype.name)
    back = to_numpy(tensor)
    assert (tensor.dtype, back.dtype, back.shape, back.tobytes()) == (
        dtype.number,
        array.dtype,
        array.shape,
        array.tobytes(),
    )
    assert back.flags.writeable and dtype.itemsize == array.itemsize


@pytest.mark.parametrize(
    ("tensor", "expected"),
    [
        (proto("DT_FLOAT", [3], float_val=[1, 2]), [1, 2, 2]),
        (proto("DT_FLOAT_REF", [1], float_val=[1, 2]), [1]),
        (proto("DT_INT64", [2]), [0, 0]),
        (proto("DT_INT32", [], int_val=[5], tensor_content=b"\7\0\0\0"), 7),
        (proto("DT_HALF", [2], half_val=[15360]), [1, 1]),
        (proto("DT_BFLOAT16", [], half_val=[16256]), 1),
        (proto("DT_COMPLEX64", [3], scomplex_val=[1, 2, 3, 4]), [1 + 2j, 3 + 4j, 3 + 4j]),
        (proto("DT_FLOAT8_E5M2", [2], float8_val=b"\x3c"), [1, 1]),
        (proto("DT_INT4", [2], int_val=[-1, 7]), [-1, 7]),
        (proto("DT_INT4", [2], tensor_content=b"\x0f\xff"), [-1, -1]),
        (proto("DT_UINT64", [], uint64_val=[2**64 - 1]), 2**64 - 1),
        (proto("DT_STRING", [3], string_val=[b"a", b"b\0"]), [b"a", b"b\0", b"b\0"]),
        (proto("DT_STRING", [2]), [b"", b""]),
        (proto("DT_STRING", [3], tensor_content=b"\x01\x00\x80\x01a" + b"z" * 128), [b"a", b"", b"z" * 128]),
    ],
)
def test_rules(tensor, expected):
    assert to_numpy(tensor).tolist() == expected


def test_big_endian_arrays_and_text():
    assert to_tensor_proto(np.array([1], ">i2")).tensor_content == b"\1\0"
    assert to_tensor_proto(["é", b"\0"]).string_val == ["é".encode(), b"\0"]


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (proto("DT_FLOAT", [2**20, 2**20], float_val=[1]), "limit for repeated values"),
        (proto("DT_FLOAT", [0, 2**62, 2**62]), "past the limit"),
        (proto("DT_FLOAT", [1] * 65), "rank 65"),
        (proto("DT_FLOAT", [None]), "known shape"),
        (proto("DT_FLOAT", [2], tensor_content=b"1234"), "has 4 bytes"),
        (proto("DT_STRING", [2], tensor_content=b"\x05\x00abc"), "does not hold 2 strings"),
        (proto("DT_VARIANT", []), "no NumPy form"),
        (proto(0, []), "unknown dtype"),
    ],
)
def test_refused_messages(tensor, message):
    with pytest.raises(tfwire.TfwireError, match=message):
        to_numpy(tensor)


@pytest.mark.parametrize("array", [[None], np.array(["2020"], "M8[Y]")])
def test_refused_arrays(array):
    with pytest.raises(tfwire.TfwireError):
        to_tensor_proto(array)


def test_shapes():
    for shape in (None, (), (2, None, 0)):
        assert to_shape(to_shape_proto(shape)) == shape
    assert to_shape(TensorShapeProto(dim=[{"size": -1, "name": "batch"}, {"size": 3}])) == (None, 3)
