import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfwire.wire.ordered import encode_signed, encode_string, encode_unsigned, slice_key


@pytest.mark.parametrize(
    ("value", "encoded"),
    {-1: "7f", 0: "80", 63: "bf", 64: "c040", 8191: "dfff", 8192: "e02000", 2**55: "ff8080" + "00" * 6}.items(),
)
def test_signed_numbers_as_tensorflow_writes_them(value, encoded):
    assert encode_signed(value).hex() == encoded


def test_keys_as_tensorflow_writes_them():
    assert slice_key(b"s", ()).hex(" ") == "00 73 00 01 00"
    assert slice_key(b"w", ((0, -1),)).hex(" ") == "00 77 00 01 01 01 80 7f"
    assert encode_string(b"\x00a\xff").hex(" ") == "00 ff 61 ff 00 00 01"


@pytest.mark.parametrize(
    ("encode", "values"),
    [
        (encode_signed, st.integers(-(2**63), 2**63 - 1)),
        (encode_unsigned, st.integers(0, 2**64 - 1)),
        (encode_string, st.lists(st.sampled_from([0, 1, 97, 254, 255])).map(bytes)),
    ],
)
@given(data=st.data())
def test_encodings_sort_as_their_values(encode, values, data):
    distinct = data.draw(st.lists(values, unique=True))
    assert sorted(distinct, key=encode) == sorted(distinct)
    assert len(set(map(encode, distinct))) == len(distinct)
