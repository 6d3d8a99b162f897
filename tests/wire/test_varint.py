import numpy as np
import pytest
from google.protobuf.internal.encoder import _VarintBytes
from hypothesis import given
from hypothesis import strategies as st

from tfwire.errors import DamagedFileError
from tfwire.wire.varint import decode_varint, decode_varints, encode_varint, encode_varints

numbers = st.integers(0, 64).flatmap(lambda bits: st.integers(0, 2**bits - 1))


@given(st.lists(numbers))
def test_both_directions_agree_with_protobuf(values):
    encoded = [_VarintBytes(value) for value in values]
    assert list(map(encode_varint, values)) == encoded
    assert [decode_varint(b"x" + item, 1) for item in encoded] == [
        (value, len(item) + 1) for value, item in zip(values, encoded, strict=True)
    ]
    data, sizes = encode_varints(np.array(values, np.uint64))
    assert (data.tobytes(), sizes.tolist()) == (b"".join(encoded), list(map(len, encoded)))
    decoded, used = decode_varints(data.tobytes() + b"\x01\xff", len(values))
    assert (decoded.tolist(), used) == (values, len(data))


def test_a_long_list_with_negative_numbers():
    values = np.random.default_rng(0).integers(-(2**40), 2**62, 100_000) >> np.arange(100_000) % 62
    assert np.array_equal(decode_varints(encode_varints(values)[0])[0].view(np.int64), values)


@pytest.mark.parametrize(
    ("data", "count"), [(b"\x01\x80", None), (b"\x01", 2), (b"\x01", 2**60), (b"\xff" * 10 + b"\x01", None)]
)
def test_a_bad_list_is_refused(data, count):
    with pytest.raises(DamagedFileError):
        decode_varints(data, count)


@pytest.mark.parametrize("bits", [7, 14, 21, 28, 29])
def test_lists_at_the_edge_of_each_size(bits):
    numbers = [edge - less for edge in (1 << 7, 1 << 14, 1 << 21, 1 << 28, 1 << 29) for less in (1, 0)]
    numbers = [0, *(number for number in numbers if number < 1 << bits)] * 40_000
    data, sizes = encode_varints(np.array(numbers))
    assert data.tobytes() == b"".join(map(encode_varint, numbers)) and sizes.sum() == len(data)
    assert decode_varints(data)[0].tolist() == numbers
