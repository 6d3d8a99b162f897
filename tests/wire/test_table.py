import struct

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzz.table import opened, sealed, table_of
from tfwire.errors import DamagedFileError, LimitError
from tfwire.wire.magic import TABLE_MAGIC
from tfwire.wire.table import BLOCK_SIZE, Handle, Table, block_entries, unpack_block
from tfwire.wire.varint import encode_varint

RESTARTS = struct.pack("<II", 0, 1)


def entry(shared, tail, value=b""):
    return encode_varint(shared) + encode_varint(len(tail)) + encode_varint(len(value)) + tail + value


def with_index(blocks, index):
    index = b"".join(entry(0, key, handle.encode()) for key, handle in index) + RESTARTS
    footer = Handle(0, 0).encode() + Handle(len(blocks), len(index)).encode()
    return blocks + sealed(index + b"\0") + footer.ljust(40, b"\0") + TABLE_MAGIC


@given(st.dictionaries(st.binary(max_size=200), st.sampled_from([0, 1, 130, 20_000, BLOCK_SIZE, 2 * BLOCK_SIZE])))
def test_what_is_written_is_found(sizes):
    entries = [(key, (key + b".") * (size // (len(key) + 1))) for key, size in sorted(sizes.items())]
    table = opened(table_of(entries))
    assert [(key, bytes(value)) for key, value in table.items()] == entries
    for key, value in entries:
        assert bytes(table.get(key)) == value
        assert (table.get(key + b"\0") is None) == (key + b"\0" not in sizes)


def test_keys_share_prefixes_between_restart_points():
    keys = [b"a long prefix that all keys have/%05d" % index for index in range(50_000)]
    data = table_of((key, b"value") for key in keys)
    assert len(data) < 15 * len(keys)
    assert len(opened(data).handles) > 1
    assert [key for key, _ in opened(data).items()] == keys


def test_snappy():
    block = entry(0, b"key", bytes(5000)) + RESTARTS
    assert unpack_block(memoryview(sealed(pa.compress(block, "snappy", asbytes=True) + b"\1")), 0) == block


@pytest.mark.parametrize(
    ("stored", "error", "message"),
    [
        (RESTARTS + b"\0" + bytes(4), DamagedFileError, "at byte 7 has checksum"),
        (sealed(RESTARTS + b"\2"), DamagedFileError, "unknown compression 2"),
        (sealed(b"\x09garbage\1"), DamagedFileError, "not valid Snappy"),
        (sealed(encode_varint(2**30) + bytes(100) + b"\1"), LimitError, "decompressed"),
    ],
)
def test_bad_blocks(stored, error, message):
    with pytest.raises(error, match=message):
        unpack_block(memoryview(stored), 7)


@pytest.mark.parametrize(
    "block",
    [
        b"",
        bytes(3),
        bytes(100_000),
        struct.pack("<I", 5),
        entry(0, b"b") + entry(0, b"a") + RESTARTS,
        entry(0, b"a") + entry(1, b"") + RESTARTS,
        entry(2, b"a") + RESTARTS,
        entry(0, b"a", b"value")[:-1] + RESTARTS,
    ],
    ids=range(8),
)
def test_bad_entries(block):
    with pytest.raises(DamagedFileError):
        block_entries(memoryview(block))


def test_shared_prefixes_cannot_multiply_a_block():
    block = entry(0, bytes(100_000)) + b"".join(entry(100_000 + index, b"a") for index in range(20_000)) + RESTARTS
    with pytest.raises(LimitError, match="keys"):
        block_entries(memoryview(block))


def test_an_index_that_contradicts_its_blocks():
    block = sealed(entry(0, b"m") + RESTARTS + b"\0")
    handle = Handle(0, len(block) - 5)
    assert [key for key, _ in opened(with_index(block, [(b"n", handle)])).items()] == [b"m"]
    for index in ([(b"m", handle), (b"n", handle)], [(b"n", Handle(0, 2**40))], [(b"a", handle)]):
        with pytest.raises(DamagedFileError):
            list(opened(with_index(block, index)).items())


def test_a_block_past_the_limit_is_not_read():
    footer = (Handle(0, 0).encode() + Handle(0, 2**32).encode()).ljust(40, b"\0") + TABLE_MAGIC
    with pytest.raises(LimitError, match="block"):
        Table(lambda offset, size: footer, 2**33)
