"""Sorted tables. The input is tried as a file, and as a block under a right checksum, which a fuzzer cannot guess."""

import io
from contextlib import suppress

import pyarrow as pa

from tfwire.errors import TfwireError
from tfwire.wire.crc import masked_crc32c
from tfwire.wire.magic import TABLE_MAGIC
from tfwire.wire.table import PLAIN, SNAPPY, Handle, Table, TableWriter, block_entries, unpack_block


def table_of(entries):
    file = io.BytesIO()
    writer = TableWriter(file)
    for key, value in entries:
        writer.add(key, value)
    writer.finish()
    return file.getvalue()


def opened(data):
    return Table(lambda offset, size: data[offset : offset + size], len(data))


def sealed(block):
    """A block, which ends in its compression byte, with its checksum."""
    return block + masked_crc32c(block).to_bytes(4, "little")


def seeds():
    for count in (0, 1, 40):
        data = table_of((b"layer/%03d" % index, bytes(index * 5)) for index in range(count))
        yield data
        for handle in opened(data).handles:
            block = data[handle.offset : handle.offset + handle.size]
            yield block + bytes([PLAIN])
            yield pa.compress(block, "snappy", asbytes=True) + bytes([SNAPPY])


def _check_file(data):
    table = opened(data)
    entries = list(table.items())
    assert [key for key, _ in entries] == sorted({key for key, _ in entries})
    for key, value in entries[:: len(entries) // 4 + 1]:
        assert table.get(key) == value


def check(data):
    with suppress(TfwireError):
        _check_file(data)
    if not data:
        return
    with suppress(TfwireError):
        block = unpack_block(memoryview(sealed(data)), 0)
        entries = [(key, block[span]) for key, span in block_entries(block).items()]
        assert list(opened(table_of(entries)).items()) == entries
    # The input as the index of a table with one good block.
    good = table_of([(b"a", b"1"), (b"b", b"2")])
    end = opened(good).metaindex.offset
    footer = Handle(0, 0).encode() + Handle(end, len(data) - 1).encode()
    _check_file(good[:end] + sealed(data) + footer.ljust(40, b"\0") + TABLE_MAGIC)
